"""The options of the `forward` output, named as in fluentd's out_forward."""

from typing import Annotated, Literal

from msgspec import Meta

from sidecar.plugin import Duration, Secret, Section, Size, seconds, size_in_bytes


class ServerOptions(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 24224
    name: str | None = None
    """The name in its certificate, where that is not `host`."""
    weight: Annotated[int, Meta(ge=0)] = 60
    standby: bool = False
    shared_key: Secret | None = None
    username: str = ""
    password: Secret | None = None


class ForwardOptions(Section, frozen=True):
    servers: tuple[ServerOptions, ...]
    require_ack_response: bool = True
    connect_timeout: Duration = "5s"
    send_timeout: Duration = "60s"
    ack_response_timeout: Duration = "60s"
    recover_wait: Duration = "10s"
    keepalive: bool = True
    keepalive_timeout: Duration | None = None

    compress: Literal["text", "gzip"] = "text"
    time_as_integer: bool = False
    chunk_limit_size: Size = "5MiB"
    """Fluent Bit hangs up on frames over 6,144,000 bytes."""

    shared_key: Secret | None = None
    self_hostname: str | None = None
    transport: Literal["tcp", "tls"] = "tcp"
    tls_cert_path: str | None = None
    tls_client_cert_path: str | None = None
    tls_client_private_key_path: str | None = None
    tls_client_private_key_passphrase: Secret | None = None
    tls_insecure_mode: bool = False
    tls_verify_hostname: bool = True

    def __post_init__(self) -> None:
        if not any(server.weight and not server.standby for server in self.servers):
            raise ValueError("servers needs one that is not a standby and whose weight is not 0")
        for server in self.servers:
            key = self.shared_key if server.shared_key is None else server.shared_key
            if key is not None and not key:
                raise ValueError("shared_key is empty")
            if key is None and (server.username or server.password):
                raise ValueError("a username and password need a shared_key")
        tls_files = self.tls_cert_path or self.tls_client_cert_path
        if self.transport != "tls" and (tls_files or self.tls_insecure_mode or not self.tls_verify_hostname):
            raise ValueError("the tls_ options need `transport: tls`")
        if not self.tls_client_cert_path and (
            self.tls_client_private_key_path or self.tls_client_private_key_passphrase
        ):
            raise ValueError("a private key needs tls_client_cert_path")
        for name in ("connect_timeout", "send_timeout", "ack_response_timeout"):
            if not seconds(getattr(self, name)):
                raise ValueError(f"{name} must be above zero")
        if not size_in_bytes(self.chunk_limit_size):
            raise ValueError("chunk_limit_size must be above zero")
