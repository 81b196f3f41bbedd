"""Opens an input's listening sockets, or takes them from those that systemd passed."""

import errno
import logging
import socket
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sidecar.config.inputs import ForwardInput
from sidecar.inputs.policy import InputError, Policy

type Address = Path | tuple[str, int]

_log = logging.getLogger("sidecar")


def address_of(options: ForwardInput, base_dir: Path) -> Address:
    return (options.bind, options.port) if options.path is None else (base_dir / options.path).absolute()


def policies_of(inputs: Iterable[ForwardInput], base_dir: Path) -> dict[Address, Policy]:
    """Reads the TLS files, and opens no socket. Raises InputError."""
    policies: dict[Address, Policy] = {}
    for options in inputs:
        if (address := address_of(options, base_dir)) in policies:
            raise InputError(f"two inputs listen on {options.address}")
        policies[address] = Policy(options, base_dir)
    return policies


@dataclass
class Sockets:
    stream: socket.socket
    heartbeats: socket.socket | None = None
    """UDP on the same port, for senders as old as fluentd v0.12."""
    created: Path | None = None
    outlive_us: bool = False
    """systemd holds them too, and keeps waiting connections for the next process."""

    def close(self) -> None:
        self.stream.close()
        if self.heartbeats:
            self.heartbeats.close()
        if self.created:
            self.created.unlink(missing_ok=True)


def open_sockets(options: ForwardInput, address: Address, inherited: Sequence[socket.socket]) -> Sockets:
    try:
        sockets = (
            _open_unix(address, inherited) if isinstance(address, Path) else _open_ip(*address, inherited)
        )
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {options.address}: {getattr(error, 'strerror', '') or error}"
        ) from None
    for each in filter(None, [sockets.stream, sockets.heartbeats]):
        each.setblocking(False)
    return sockets


def _open_unix(path: Path, inherited: Sequence[socket.socket]) -> Sockets:
    for given in inherited:
        if given.family == socket.AF_UNIX and given.type == socket.SOCK_STREAM:
            name = given.getsockname()
            if isinstance(name, str) and Path(name).resolve() == path.resolve():
                return Sockets(given.dup(), outlive_us=True)
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()  # Left by a process that was killed.
    return Sockets(_bound(socket.AF_UNIX, socket.SOCK_STREAM, str(path)), created=path)


def _open_ip(host: str, port: int, inherited: Sequence[socket.socket]) -> Sockets:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    family, *_, address = min(found, key=lambda each: each[0])  # IPv4 first: Python's logger has no other.
    given = _inherit(inherited, socket.SOCK_STREAM, str(address[0]), port)
    stream = given or _bound(family, socket.SOCK_STREAM, address)
    address = stream.getsockname()
    heartbeats = _inherit(inherited, socket.SOCK_DGRAM, str(address[0]), port)
    try:
        heartbeats = heartbeats or _bound(stream.family, socket.SOCK_DGRAM, address)
    except OSError as error:
        _log.warning("no UDP heartbeats will be answered on port %s: %s", address[1], error.strerror)
    return Sockets(stream, heartbeats, outlive_us=given is not None)


def _inherit(inherited: Sequence[socket.socket], kind: int, host: str, port: int) -> socket.socket | None:
    """The socket unit decides the address, so the port is enough to match."""
    matches = [
        given
        for given in inherited
        if given.family != socket.AF_UNIX and given.type == kind and given.getsockname()[1] == port
    ]
    return max(matches, key=lambda given: given.getsockname()[0] == host).dup() if matches else None


def _bound(family: int, kind: int, address: str | tuple[object, ...]) -> socket.socket:
    with ExitStack() as on_failure:
        bound = on_failure.enter_context(socket.socket(family, kind))
        if kind == socket.SOCK_STREAM:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
        if isinstance(address, str):
            Path(address).chmod(0o660)
        if kind == socket.SOCK_STREAM:
            bound.listen(socket.SOMAXCONN)
        on_failure.pop_all()
    return bound
