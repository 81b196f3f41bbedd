"""TLS for an output's connections."""

from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.config.section import Secret

if TYPE_CHECKING:
    from ssl import SSLContext


def client_tls(
    base_dir: Path,
    *,
    verify: bool = True,
    ca_file: str | None = None,
    certificate: str | None = None,
    key: str | None = None,
    passphrase: Secret | None = None,
) -> SSLContext:
    """Checks the server's name and certificate against `ca_file`, or else the system's authorities."""
    import ssl

    try:
        context = ssl.create_default_context(cafile=ca_file and base_dir / ca_file)
        if certificate:
            # Without a passphrase, even an empty one, OpenSSL would prompt on the terminal.
            password = passphrase.reveal() if passphrase else ""
            context.load_cert_chain(base_dir / certificate, key and base_dir / key, password)
    except OSError as error:
        files = ", ".join(str(base_dir / name) for name in (ca_file, certificate, key) if name)
        raise OSError(f"cannot load the TLS files {files}: {error}") from error
    # Older private authorities, such as fluent-ca-generate's, lack extensions that strict checking demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
