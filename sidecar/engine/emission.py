"""What comes out of the engine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from sidecar.records.batch import Batch
from sidecar.records.projection import Projection
from sidecar.values import Record


@dataclass(slots=True)
class Emission:
    time: int
    rows: list[Record]
    keys: list[str] | None = None
    """For rows that may be revised. A revision has the same key as the row that it replaces."""
    revises: bool = False
    retracts: bool = False
    ends_window: bool = False
    query: str = ""
    into: str | None = None

    @property
    def event_time(self) -> int:
        """A window's row, fed to another window, falls in the one that it ends."""
        return self.time - self.ends_window

    @staticmethod
    def batches(emissions: Iterable[Emission], projection: Projection, tag: str = "") -> Iterator[Batch]:
        """The rows as input for another query or stage."""
        for traits, run in groupby(
            emissions, lambda e: (e.keys is not None, e.revises, e.retracts, e.ends_window)
        ):
            alike = list(run)
            times = [emission.event_time for emission in alike for _ in emission.rows]
            batch = projection.batch((row for emission in alike for row in emission.rows), times, tag)
            keyed, batch.revises, batch.retracts, batch.ends_window = traits
            batch.keys = [key for emission in alike for key in emission.keys or ()] if keyed else None
            yield batch


@dataclass(frozen=True, slots=True)
class Rejection:
    """A record for the dead-letter file."""

    query: str
    tag: str
    time: int
    record: Record
    reason: str


@dataclass(slots=True)
class QueryStats:
    """What became of a query's records since this process loaded it."""

    received: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    """Records skipped, by the field that they lacked."""
    mismatched: int = 0
    """Values that became NULL because they were of the wrong type, or a computation failed."""
    filtered: int = 0
    late: int = 0
    """Records that came after their window was sent, and revised it."""
    dropped: dict[str, int] = field(default_factory=dict)
    """By reason."""
    rows: int = 0
    state_bytes: int = 0
    next_due: int | None = None
