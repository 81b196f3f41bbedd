"""What the parts of one running stage share."""

import json
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from sidecar import counters
from sidecar.config.schema import FieldType
from sidecar.engine.emission import QueryStats, Rejection
from sidecar.engine.tables import Tables
from sidecar.language.plan import Settings, Stream
from sidecar.records.projection import Projection
from sidecar.values import Record

type Shelf = MutableMapping[str, bytes]
"""Cold state, such as retained windows. A key is written once and never changed."""
type Declared = Mapping[str, Mapping[str, FieldType]]
type Event = tuple[Any, ...]
"""An identity, a time, and then the values that the query reads."""
type Line = tuple[Any, tuple[Any, ...], Record]
"""A row on its way out: its group's key or its event's identity, what it sorts by, and the row."""

_LONGEST_SHOWN = 60


@dataclass
class Surroundings:
    """What the engine gives every query."""

    shelf: Shelf = field(default_factory=dict)
    declared: Declared = field(default_factory=dict)
    projections: dict[str, Projection] = field(default_factory=dict)
    tables: Tables = field(default_factory=Tables)
    rejections: list[Rejection] = field(default_factory=list)
    first_mismatches: dict[str, str] = field(default_factory=dict)
    """By query. They quote records, so they are not among the stats, which the API shows."""


@dataclass(slots=True)
class Context:
    query: str
    identity: str
    """Unique to this stage of this text under this name."""
    settings: Settings
    around: Surroundings
    stats: QueryStats
    internal: dict[str, Projection]
    """The projections of the streams between this query's stages."""
    delays: dict[str, list[Callable[[], int]]]
    """For each of those streams, the `delay` of every stage that feeds it."""
    now: int
    window_start: int = 0
    window_end: int = 0
    streams: dict[int, Stream] = field(default_factory=dict)
    lookups: dict[int, Callable[..., Any]] = field(default_factory=dict)
    lookbacks: dict[int, Callable[..., Any]] = field(default_factory=dict)
    listing: list[str] | None = None
    """Collects the generated code, for `explain`."""

    def projection(self, target: str) -> Projection:
        return self.internal.get(target) or self.around.projections[target]

    def mismatch(self, cause: str, *values: Any) -> None:
        """Count a value that becomes NULL. `cause` has a `{}` for each of `values`."""
        self.stats.mismatched += 1
        if self.query not in self.around.first_mismatches:
            shown = (json.dumps(value, ensure_ascii=False, default=str)[:_LONGEST_SHOWN] for value in values)
            self.around.first_mismatches[self.query] = cause.format(*shown)

    def drop(self, reason: str, amount: int, why: str) -> None:
        self.stats.dropped[reason] = self.stats.dropped.get(reason, 0) + amount
        counters.drop(reason, amount, f"query {self.query}: {why}", query=self.query)

    def reject(self, reason: str, why: str, tag: str, timed: list[tuple[int, Record]]) -> None:
        self.drop(reason, len(timed), why)
        self.around.rejections += [Rejection(self.query, tag, time, record, why) for time, record in timed]
