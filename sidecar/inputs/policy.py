"""An input's options, ready for use: who may connect, and how much they may send."""

import ipaddress
import ssl
from pathlib import Path

from sidecar.config.inputs import ForwardInput, ServerTls
from sidecar.config.section import seconds, size_in_bytes
from sidecar.forward.handshake import ServerHandshake, default_hostname


class InputError(OSError):
    """An input cannot be opened. The message names it and says why."""


class Policy:
    def __init__(self, options: ForwardInput, base_dir: Path) -> None:
        self.options = options
        self.largest_frame = size_in_bytes(options.chunk_size_limit)
        self.largest_inflated = size_in_bytes(options.decompression_size_limit)
        self.most_buffered = size_in_bytes(options.buffer_size_limit)
        self.frame_timeout = seconds(options.frame_timeout)
        self._networks = [ipaddress.ip_network(text, strict=False) for text in options.allowed_networks or ()]
        try:
            self.tls = _server_tls(options.tls, base_dir) if options.tls else None
        except OSError as error:
            raise InputError(f"input {options.address}: cannot load its TLS files: {error}") from None

    def allows(self, host: str) -> bool:
        return not self._networks or any(ipaddress.ip_address(host) in network for network in self._networks)

    def handshake(self) -> ServerHandshake | None:
        options = self.options
        if options.shared_key is None:
            return None
        passwords = {user.username.encode(): user.password.reveal().encode() for user in options.users}
        hostname = options.self_hostname or default_hostname("input")
        return ServerHandshake(hostname.encode(), options.shared_key.reveal().encode(), passwords)


def _server_tls(options: ServerTls, base_dir: Path) -> ssl.SSLContext:
    for name in filter(None, [options.cert_path, options.private_key_path, options.ca_path]):
        (base_dir / name).open("rb").close()  # The ssl module's own error would not name the file.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A sender that closes with a session ticket unread resets the connection, losing its last records.
    context.num_tickets = 0
    context.load_cert_chain(
        base_dir / options.cert_path,
        base_dir / options.private_key_path if options.private_key_path else None,
        options.private_key_passphrase.reveal() if options.private_key_passphrase else "",
    )
    if options.ca_path:
        context.load_verify_locations(base_dir / options.ca_path)
        context.verify_mode = ssl.CERT_REQUIRED
    return context
