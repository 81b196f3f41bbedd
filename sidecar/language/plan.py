"""A checked query. Dialects end here: what differs between them has become a field of the plan."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sidecar.config.schema import Dialect
from sidecar.functions.table import Function
from sidecar.language.tree import Expr, JoinKind, Node, Ordering, OutputRate, Period, node, walk
from sidecar.records.batch import Path

INTERNAL = "#"
"""Starts the name of a stream that runs between two stages of one query."""
FILE = "dfs:"
"""Starts the name of a target or table that is a file."""
BOX = "$"
"""The only column of a row that stands for a bare value, as Jaql's may."""


@dataclass(frozen=True)
class Settings:
    lateness: int | None = None
    retention: int = 3_600_000
    zero_rows: int | None = None
    memory: int = 2**30
    tables: frozenset[str] = frozenset()
    bounded: bool = False
    """The input ends, as files do, so a query may aggregate or sort all of it."""


class Leaf(Expr):
    """A value that is read from a record as it arrives."""

    source: int


@node
class Field(Leaf):
    source: int
    path: Path


@node
class Meta(Leaf):
    source: int
    what: Literal["time", "tag"]


@node
class Prior(Leaf):
    source: int
    back: int
    expr: Expr


@node
class Previous(Expr):
    """`expr`, read from another event of the window."""

    source: int
    how: str
    index: Expr
    expr: Expr


@node
class Folded(Expr):
    """A constant array or map."""

    json: bytes


@node
class Invoke(Expr):
    function: Function
    args: tuple[Expr, ...]


@node
class Aggregate(Expr):
    name: str
    args: tuple[Expr, ...]
    parameters: Any = None
    distinct: bool = False
    filter: Expr | None = None


@node
class LookupRef(Expr):
    """The value of a subquery, given the values that it reads from the query around it."""

    index: int
    outer: tuple[Expr, ...]


@dataclass(frozen=True)
class View:
    name: str
    keys: tuple[Expr, ...] = ()
    size: int = 0
    period: Period = Period(0, 0)  # noqa: RUF009
    reference: int | None = None
    order: tuple[Ordering, ...] = ()
    forced: bool = False
    eager: bool = False

    @property
    def batches(self) -> bool:
        return self.name.endswith("_batch")


@dataclass
class Expansion:
    """Repeats a record for each item of an array, or for each matching record of a table."""

    source: int
    outer: bool
    items: Expr | None = None
    table: str | None = None
    keys: tuple[tuple[Expr, Expr], ...] = ()
    """Pairs that must be equal: an expression over the table's record, and one over the stream's."""
    condition: Expr | None = None


@dataclass
class Stream:
    id: int
    target: str
    skips_missing: bool
    filter: Expr | None = None
    views: tuple[View, ...] = ()
    retains_union: bool = False
    unidirectional: bool = False
    looks_back: bool = False
    """The query reads other events of the window, with `prev` and its kin."""
    timestamp: Expr | None = None
    expansions: list[Expansion] = field(default_factory=list)
    where: Expr | None = None
    """Tested after the expansions, where `filter` is tested before."""
    reads: dict[Leaf, bool] = field(default_factory=dict)
    """What each event carries, and whether a record may lack it."""

    @property
    def streams(self) -> list[Stream]:
        return [self]


@dataclass(frozen=True)
class JoinStep:
    """How one side joins the sides before it."""

    kind: JoinKind
    condition: Expr | None


@dataclass(frozen=True)
class Interval:
    """In event time: the least and most that a join's second side may be later than its first."""

    least: int
    most: int
    slack: int
    """How much further a match can lie, since DATEDIFF counts boundaries."""

    @property
    def reach(self) -> int:
        return abs(self.least) + abs(self.most) + 2 * self.slack


@dataclass
class Join:
    streams: list[Stream]
    steps: list[JoinStep]
    """One for each side after the first."""
    within: Interval | None = None


type SourcePlan = Stream | Join


@dataclass
class Lookup:
    """A subquery: aggregates over the events of a window that match the outer event."""

    stream: Stream
    keys: tuple[tuple[Expr, Expr], ...]
    """Pairs that must be equal: an expression over the subquery's event, and one over the outer event."""
    local: Expr | None
    residual: Expr | None
    result: Expr
    outer: tuple[Expr, ...]


@dataclass(frozen=True)
class EventWindow:
    kind: Literal["hopping", "cumulative", "sliding", "session", "whole"]
    size: int = 0
    hop: int = 0
    """For a session, its timeout; `size` is then its longest duration."""
    offset: int = 0
    zone: str | None = None


@dataclass(frozen=True)
class Lag:
    """An earlier record's value, in event time."""

    expr: Expr
    back: int
    default: Expr
    partition: tuple[Expr, ...]
    within: int
    when: Expr | None


@dataclass
class Selection:
    source: SourcePlan
    columns: tuple[tuple[str | None, Expr], ...]
    """A column with no name is a map, spread into the row."""
    where: Expr | None = None
    keys: tuple[Expr, ...] = ()
    grouping_sets: tuple[tuple[int, ...], ...] = ()
    """Indexes into `keys`. Empty unless the query groups in several ways at once."""
    having: Expr | None = None
    order: tuple[Ordering, ...] = ()
    distinct: bool = False
    limit: int | None = None
    offset: int = 0
    per_event: bool = True
    """A row for each event, rather than for each group."""
    output: OutputRate | None = None
    leaving: bool = False
    """Reports the events that leave the window instead of those that enter."""
    lookups: list[Lookup] = field(default_factory=list)
    event_time: bool = False
    window: EventWindow | None = None
    lags: list[Lag] = field(default_factory=list)

    @property
    def is_timed(self) -> bool:
        """Its rows depend on the records' times."""
        reads = (leaf for stream in self.streams for leaf in stream.reads)
        windowed = self.window is not None and self.window.kind != "whole"
        return (
            windowed
            or bool(self.lags)
            or any(isinstance(leaf, Meta) and leaf.what == "time" for leaf in reads)
        )

    @property
    def results(self) -> tuple[Node | None, ...]:
        return (*(expr for _, expr in self.columns), self.having, *self.order)

    @property
    def aggregates(self) -> list[Aggregate]:
        return aggregates_in(self.results)

    @property
    def streams(self) -> list[Stream]:
        inputs = (stream for side in self.source.streams for stream in side.streams)
        return [*inputs, *(lookup.stream for lookup in self.lookups)]


@dataclass
class Stage:
    selection: Selection
    into: str | None = None
    """An internal stream, or an INTO name. Otherwise the rows are the query's results."""


@dataclass
class Plan:
    text: str
    dialect: Dialect
    settings: Settings
    stages: list[Stage]
    """Each stage comes after those that feed it."""
    table_plans: dict[str, Plan] = field(default_factory=dict)
    """Over bounded input: plans that run first, each giving a table that this one joins."""

    @cached_property
    def streams(self) -> list[Stream]:
        return [stream for stage in self.stages for stream in stage.selection.streams]

    @cached_property
    def targets(self) -> frozenset[str]:
        return frozenset(stream.target for stream in self.streams if not stream.target.startswith(INTERNAL))

    @cached_property
    def tables(self) -> frozenset[str]:
        return frozenset(item.table for stream in self.streams for item in stream.expansions if item.table)

    @cached_property
    def intos(self) -> frozenset[str]:
        return frozenset(
            stage.into for stage in self.stages if stage.into and not stage.into.startswith(INTERNAL)
        )

    @cached_property
    def has_default_output(self) -> bool:
        return any(stage.into is None for stage in self.stages)

    @cached_property
    def fingerprint(self) -> str:
        """Saved state belongs to this. It depends on the text, not the plan, so that it outlasts releases."""
        return hashlib.sha256(f"{self.dialect}\0{self.text.strip()}".encode(errors="replace")).hexdigest()[
            :32
        ]


def aggregates_in(root: object) -> list[Aggregate]:
    return list(dict.fromkeys(found for found in walk(root) if isinstance(found, Aggregate)))


def leaves_in(root: object) -> list[Leaf]:
    found = walk(root, lambda candidate: isinstance(candidate, Leaf))
    return list(dict.fromkeys(leaf for leaf in found if isinstance(leaf, Leaf)))


def sources_in(root: object) -> set[int]:
    return {leaf.source for leaf in leaves_in(root)}
