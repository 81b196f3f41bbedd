"""The nodes of patterns and MATCH_RECOGNIZE: as they are written, and as they are planned."""

from dataclasses import dataclass, field
from typing import Literal

from sidecar.language.crontab import Crontab
from sidecar.language.plan import Aggregate, Field, Leaf, Stream
from sidecar.language.tree import Column, Expr, Node, Period, Source, node

type Skip = Literal["past last row", "to next row", "to current row"]


class Part(Node):
    """A part of a pattern. Planning binds its expressions and fills in its slots."""


@node
class Awaited(Part):
    tag: str | None
    target: str
    conditions: tuple[Expr, ...]
    slot: int | None = None


@node
class Interval(Part):
    duration: Expr
    """A `Period`, or an expression that gives seconds."""


@node
class At(Part):
    crontab: Crontab


@node
class FollowedBy(Part):
    first: Part
    then: Part
    most: int | None = None


@node
class OneOf(Part):
    parts: tuple[Part, ...]


@node
class EachOf(Part):
    parts: tuple[Part, ...]


@node
class Absent(Part):
    part: Part


@node
class Every(Part):
    part: Part
    distinct: tuple[Expr, ...] = ()
    forgets_after: Period | None = None


@node
class Repeat(Part):
    part: Part
    least: int
    most: int | None
    until: Part | None


@node
class Guard(Part):
    part: Part
    within: Expr | None = None
    most: int | None = None
    condition: Expr | None = None


@node
class Pattern(Node):
    root: Part


@node
class RowVariable(Node):
    name: str


@node
class RowSequence(Node):
    parts: tuple[Node, ...]


@node
class RowChoice(Node):
    parts: tuple[Node, ...]


@node
class RowRepeat(Node):
    part: Node
    least: int
    most: int | None
    greedy: bool


@node
class Recognize(Node):
    source: Source
    partition: tuple[Expr, ...]
    measures: tuple[Column, ...]
    all_matches: bool
    skip: Skip
    rows: Node
    interval: Period | None
    or_terminated: bool
    definitions: tuple[Column, ...]


@node
class Tagged(Leaf):
    """A value from the event, or the events, that a match holds in one slot."""

    source: int
    slot: int
    pick: int | Literal["only", "all", "count"]
    """An index counts from the end if it is negative."""
    field: Field | None


RECENT = -1
"""The slot of the partition's events before this one, for `prev`."""


@node
class Total(Leaf):
    """An aggregate over the events in one slot."""

    source: int
    slot: int
    aggregate: Aggregate


@node
class Measure(Leaf):
    source: int
    name: str


@dataclass
class Matches(Stream):
    """A stream whose events are matches. Windows, joins and `prev` treat it as they do any other."""

    inputs: dict[str, Stream] = field(default_factory=dict)
    slots: int = 0

    @property
    def streams(self) -> list[Stream]:
        return list(self.inputs.values())


@dataclass
class PatternMatches(Matches):
    root: Part = field(default_factory=Part)


@dataclass(frozen=True)
class RowState:
    """Where an attempt stands in a row pattern."""

    slot: int
    """Of the variable that a row must satisfy to get here."""
    onward: tuple[int, ...]
    """The states that the next row may lead to, the preferred first."""
    accepts: int | None
    """If the rows so far are a match: how many of `onward` are preferred to ending here."""


@dataclass(kw_only=True)
class RowMatches(Matches):
    written: Recognize
    states: list[RowState]
    """The first is the start."""
    groups: frozenset[int]
    """The slots that hold several events."""
    partition: tuple[Expr, ...] = ()
    conditions: dict[int, Expr] = field(default_factory=dict)
    measures: dict[str, Expr] = field(default_factory=dict)
