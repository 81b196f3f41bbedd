"""Operators that go through event time in order, a second at a time, and go back for late records."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import ClassVar

from sidecar.engine.context import Context, Event
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.intake import Intake
from sidecar.engine.eventtime.ledger import Ledger
from sidecar.engine.eventtime.splitting import at_window_ends, split
from sidecar.engine.operators.base import Operator
from sidecar.engine.periods import earliest
from sidecar.engine.sources.reader import Reader
from sidecar.language.plan import Stream
from sidecar.records.batch import Batch

SLICE = 1000

type Parcels = dict[tuple[int, Hashable], list[Event]]
"""A slice's events, by side and by what they came as: a batch, or the key of a row that may be revised."""


def slice_of(time: int) -> int:
    return time // SLICE


class Sliced(Operator):
    saved: ClassVar[tuple[str, ...]] = (
        "intakes",
        "readers",
        "ledger",
        "frontier",
        "late",
        "backlog",
        "ends_window",
    )

    def __init__(self, context: Context, streams: list[Stream], reach: int) -> None:
        self.context = context
        self.intakes = tuple(Intake(context, stream) for stream in streams)
        self.readers = tuple(Reader(context, stream, event_time=True) for stream in streams)
        self.ledger = Ledger(context, longer_by=reach)
        self.frontier: int | None = None
        """The slices before this one have been sent."""
        self.late: dict[int, Parcels] = {}
        self.backlog: tuple[int, int] | None = None
        """While old records pour in: the newest slice they have reached, and until when to wait for more."""
        self.ends_window = False

    @abstractmethod
    def hold(self, number: int, parcels: Parcels) -> None:
        """Take events for a slice that has not been sent."""

    @abstractmethod
    def next_slice(self) -> int | None:
        """The first slice in which there is something to do."""

    @abstractmethod
    def run_slice(self, number: int) -> list[Emission]: ...

    @abstractmethod
    def revise(self, late: dict[int, Parcels], frontier: int) -> list[Emission]: ...

    @abstractmethod
    def forget(self, number: int) -> None:
        """A slice's retention has ended."""

    def refuses(self, number: int) -> str | None:
        """Why a late record cannot be taken for this slice, other than retention."""
        return None

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        for side, (intake, reader) in enumerate(zip(self.intakes, self.readers, strict=True)):
            if reader.stream.target == target:
                accepted = at_window_ends(intake.accept(batch, now))
                self.ends_window = accepted.ends_window
                for number, part in split(accepted, slice_of):
                    self._take(side, number, part, now)
        return []

    def due(self) -> int | None:
        number, due = self.next_slice(), None
        if number is not None:
            due = (number + 1) * SLICE + self._wait()
            if self.backlog and number * SLICE + self._wait() >= self.backlog[0] * SLICE:
                due = max(due, self.backlog[1])
        return earliest(due, self.ledger.revision_due() if self.late else None, self.ledger.expiry_due())

    def fire(self, now: int) -> list[Emission]:
        emissions = self._revise(now) if self.ledger.revision_due() <= now else []
        until = slice_of(now - self._wait())
        if self.backlog and now < self.backlog[1]:
            until = min(until, -((self._wait() - self.backlog[0] * SLICE) // SLICE))
        emissions += self._run(until)
        if not self.late:
            for number in self.ledger.expire(now):
                self.forget(number)
        return emissions

    def finish(self, now: int) -> list[Emission]:
        return self._revise(now) + self._run(None)

    def delay(self) -> int:
        return self._wait() + SLICE

    def discard(self) -> None:
        self.ledger.rows.clear()

    def _wait(self) -> int:
        return max(intake.delay() for intake in self.intakes)

    def _take(self, side: int, number: int, batch: Batch, now: int) -> None:
        if self.frontier is None or number >= self.frontier:
            if (number + 1) * SLICE + self._wait() <= now:
                newest = max(number, self.backlog[0]) if self.backlog and now < self.backlog[1] else number
                self.backlog = newest, now + max(self._wait(), SLICE)
            self.hold(number, self._parcels(side, batch, now))
        elif self.ledger.expired.touches(number, number + 1):
            self.intakes[side].reject_expired(batch)
        elif number not in self.late and (why := self.refuses(number)):
            self.intakes[side].reject(batch, "too_late", why)
        else:
            self.context.stats.late += len(batch.rows)
            self.late.setdefault(number, {}).update(self._parcels(side, batch, now))

    def _parcels(self, side: int, batch: Batch, now: int) -> Parcels:
        reader = self.readers[side]
        if batch.keys is None:
            events = reader.read(batch, now)
            return {(side, events[0][0]): events} if events else {}
        parcels: Parcels = {}
        for index, key in enumerate(batch.keys):
            events = [] if batch.retracts else reader.read(batch.take(range(index, index + 1)), now)
            parcels[side, key] = [(f"{key}/{place}", *event[1:]) for place, event in enumerate(events)]
        return parcels

    def _revise(self, now: int) -> list[Emission]:
        if not self.late or self.frontier is None:
            return []
        late, self.late, self.ledger.revised_at = self.late, {}, now
        return self.revise(late, self.frontier)

    def _run(self, until: int | None) -> list[Emission]:
        emissions = []
        while (number := self.next_slice()) is not None and (until is None or number < until):
            self.frontier = number + 1
            emissions += self.run_slice(number)
        return emissions
