"""The `api:` section."""

import ipaddress

from sidecar.config.inputs import Network
from sidecar.config.section import Port, Secret, Section, Size


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Api(Section, frozen=True):
    bind: str = "127.0.0.1"
    port: Port = 26578
    rpc_port: Port = 26571
    token: Secret | None = None
    allowed_networks: tuple[Network, ...] = ()
    """Clients here need no token. Norikra's cannot send one."""
    allowed_hosts: tuple[str, ...] = ()
    """Names by which clients reach this machine, besides its own and `localhost`."""
    request_size_limit: Size = "288MiB"

    def __post_init__(self) -> None:
        if self.token is not None and not self.token:
            raise ValueError("token is empty")
        if not (is_loopback(self.bind) or self.token or self.allowed_networks):
            raise ValueError(f"bind {self.bind} is beyond loopback, so it needs a token or allowed_networks")
        if self.port and self.port == self.rpc_port:
            raise ValueError("port and rpc_port must differ")
