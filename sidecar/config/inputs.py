"""The `inputs:` section."""

import ipaddress
from typing import Annotated, Literal

from msgspec import Meta

from sidecar.config.section import Duration, Secret, Section, Size, seconds, size_in_bytes

type Network = Annotated[str, Meta(extra={"check": lambda text: ipaddress.ip_network(text, strict=False)})]


class ServerTls(Section, frozen=True):
    cert_path: str
    private_key_path: str | None = None
    private_key_passphrase: Secret | None = None
    ca_path: str | None = None
    """Clients must show a certificate that one of these authorities signed."""


class User(Section, frozen=True):
    username: str
    password: Secret


class ForwardInput(Section, frozen=True):
    type: Literal["forward"] = "forward"
    bind: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 24225
    path: str | None = None
    """A unix socket, instead of `bind` and `port`."""

    tls: ServerTls | None = None
    shared_key: Secret | None = None
    self_hostname: str | None = None
    users: tuple[User, ...] = ()
    allowed_networks: tuple[Network, ...] | None = None
    source_address_key: str | None = None

    chunk_size_limit: Size = "288MiB"
    """fluentd's file chunks are 256 MiB, and their frames a little more."""
    decompression_size_limit: Size = "512MiB"
    buffer_size_limit: Size = "256MiB"
    max_connections: Annotated[int, Meta(ge=1)] = 4096
    frame_timeout: Duration = "60s"

    def __post_init__(self) -> None:
        if self.shared_key is not None and not self.shared_key:
            raise ValueError("shared_key is empty")
        if self.users and self.shared_key is None:
            raise ValueError("users need a shared_key: they are checked in the same handshake")
        if self.allowed_networks == ():
            raise ValueError("allowed_networks is empty, which would refuse everyone")
        if self.path is not None:
            if (self.bind, self.port) != ("127.0.0.1", 24225):
                raise ValueError("an input has either a path, or a bind and a port")
            if self.allowed_networks or self.source_address_key:
                raise ValueError("a unix socket has no addresses for allowed_networks or source_address_key")
        for name in ("chunk_size_limit", "decompression_size_limit", "buffer_size_limit"):
            if not size_in_bytes(getattr(self, name)):
                raise ValueError(f"{name} must be above zero")
        if not seconds(self.frame_timeout):
            raise ValueError("frame_timeout must be above zero")

    @property
    def address(self) -> str:
        if self.path is not None:
            return self.path
        return f"[{self.bind}]:{self.port}" if ":" in self.bind else f"{self.bind}:{self.port}"
