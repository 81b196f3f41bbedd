"""The `inputs:` section."""

from typing import Literal

from sidecar.config.section import Section


class ForwardInput(Section, frozen=True):
    type: Literal["forward"] = "forward"
    bind: str = "127.0.0.1"
    port: int = 24225
