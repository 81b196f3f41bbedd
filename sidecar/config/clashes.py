"""Outputs that would write over each other, or send records back to this process."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sidecar.config.api import is_loopback
from sidecar.config.inputs import ForwardInput
from sidecar.config.schema import Config
from sidecar.outputs.contract import Output
from sidecar.pipeline.rules import Fault


def clashes(config: Config, outputs: Mapping[str, Output[Any]]) -> Iterator[Fault]:
    writers: dict[Path, str] = {}
    for name, output in outputs.items():
        place = ("outputs", name)
        keeps_tags = any(name in route.outputs and not route.output_tag for route in config.routes)
        for destination in output.destinations():
            if isinstance(destination, tuple):
                if keeps_tags and any(_listens(each, *destination) for each in config.inputs):
                    cause = (
                        f"port {destination[1]} is this sidecar's input, so records would circulate forever"
                    )
                    yield Fault.at(place, cause)
            elif (
                not destination.is_relative_to("/dev")
                and writers.setdefault(path := destination.resolve(), name) != name
            ):
                cause = f"{writers[path]} writes this file too, so a crash would repeat rows; use one output"
                yield Fault.at(place, cause)


def _listens(own: ForwardInput, host: str, port: int) -> bool:
    if own.path is not None or own.port != port:
        return False
    address = "127.0.0.1" if host == "localhost" else host
    return own.bind in (host, address) or (own.bind in ("0.0.0.0", "::") and is_loopback(host))
