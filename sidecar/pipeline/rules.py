"""The part of a config that decides what becomes of a record."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from sidecar.config.schema import Config, Query, Route, Target
from sidecar.config.section import size_in_bytes

type Place = tuple[str | int, ...]
"""Keys and indexes from the top of the config."""

_MAY_REACH_FLUENTD = ("forward", "http")


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """Plain data without secrets: checkpoints store it."""

    routes: tuple[Route, ...] = ()
    targets: dict[str, Target] = {}
    queries: dict[str, Query] = {}
    tables: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    relays: tuple[str, ...] = ()
    """The outputs whose rows could come back in."""
    has_pool: bool = False
    distinct_tags: int = 100_000
    query_memory: int = 2**30


def rules_of(config: Config) -> Rules:
    return Rules(
        routes=config.routes,
        targets=config.targets,
        queries=config.queries,
        tables=tuple(config.tables),
        outputs=tuple(config.outputs),
        relays=tuple(name for name, output in config.outputs.items() if output["type"] in _MAY_REACH_FLUENTD),
        has_pool=config.api is not None,
        distinct_tags=config.limits.distinct_tags,
        query_memory=size_in_bytes(config.limits.query_memory),
    )


def place_name(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")


@dataclass(frozen=True, slots=True)
class Fault:
    place: Place
    message: str
    """Names the place."""
    in_text: tuple[int, int] | None = None
    """The line and column within a query's text."""

    @classmethod
    def at(cls, place: Place, cause: object) -> Fault:
        return cls(place, f"{place_name(place)}: {cause}" if place else str(cause))


class RuleError(ValueError):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = list(faults)
        super().__init__("\n".join(fault.message for fault in self.faults))
