"""The unit that the engine is fed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from sidecar.records.columns import Columns, Path
from sidecar.values import Kind

__all__ = ["Batch", "ListedTimes", "Path", "Rows", "Shape", "Times"]

type Rows = list[Any] | Columns
"""Structs laid out by the target's `Projection`, holding clean values or `MISSING`.

Or, if the shape gives the kind of all that is read, a column for each path that is not `Kind.ANY`.
"""

type Shape = frozenset[tuple[Path, Kind]]
"""Paths that every row of a batch holds, under exactly these keys, and what they hold.

Queries run a loop generated for the shape, without the checks that it makes needless.
`Kind.ANY` promises presence only, and may be null.
"""


class Times(Protocol):
    """The Forward times of a batch's rows, in epoch milliseconds.

    Most batches fall within one window, and `span` shows that without converting every time.
    """

    def span(self) -> tuple[int, int]:
        """Bounds on the times, each less than a second wider than it need be."""

    def millis(self) -> Sequence[int]: ...


@dataclass(frozen=True, slots=True)
class ListedTimes:
    times: Sequence[int]
    in_order: bool = False

    def span(self) -> tuple[int, int]:
        if self.in_order:
            return self.times[0], self.times[-1]
        return min(self.times), max(self.times)

    def millis(self) -> Sequence[int]:
        return self.times


@dataclass(slots=True)
class Batch:
    rows: Rows
    tag: str = ""
    shape: Shape = frozenset()
    times: Times | None = None
    """Present when the projection asks for times."""
    sender: str = ""
    keys: Sequence[str] | None = None
    """For rows of another query that may be revised: what identifies each one."""
    prompt: bool = False
    """Each row arrived at its own time, as in a replay, though they are fed together."""
    revises: bool = False
    retracts: bool = False
    ends_window: bool = False
    """The rows are a window's, so their times stand just before its end."""

    def take(self, indexes: Sequence[int]) -> Batch:
        def taken[T](items: Sequence[T]) -> list[T]:
            if isinstance(indexes, range):
                return list(items[indexes.start : indexes.stop])
            return [items[index] for index in indexes]

        times = self.times and ListedTimes(taken(self.times.millis()))
        rows: Rows
        if isinstance(self.rows, Columns):
            rows = Columns({path: taken(values) for path, values in self.rows.lists.items()})
        else:
            rows = taken(self.rows)
        return replace(self, rows=rows, times=times, keys=self.keys and taken(self.keys))
