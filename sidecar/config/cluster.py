"""The `cluster:` section."""

from typing import Annotated

from msgspec import Meta

from sidecar.config.section import Section


class Cluster(Section, frozen=True):
    shards: Annotated[int, Meta(ge=1, le=1024)]
    address: str | None = None
    """The head of a running Ray cluster, as `host:port`. Without it, a private Ray is started."""

    def __post_init__(self) -> None:
        if self.address is not None:
            host, _, port = self.address.rpartition(":")
            if not (host and port.isdecimal()) or "/" in host:
                raise ValueError(f'address is the host and port of Ray\'s head, not "{self.address}"')
