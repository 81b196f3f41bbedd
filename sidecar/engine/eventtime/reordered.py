"""Runs a machine over events put in time order. A late record has the time around it run again."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from sidecar.engine.context import Context
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.intake import LONGEST_DELAY
from sidecar.engine.eventtime.ledger import Archive, Sent
from sidecar.engine.eventtime.machines import Machine
from sidecar.engine.eventtime.sliced import SLICE, Parcels, Sliced, slice_of
from sidecar.engine.periods import earliest
from sidecar.language.plan import Stream

MOST_RERUN = 1_000_000
"""Events. Running more again for one late record would hold up everything else for many seconds."""


class Reordered(Sliced):
    saved = (*Sliced.saved, "machine", "waiting", "queue", "events", "sizes")

    def __init__(self, context: Context, streams: list[Stream], new_machine: Callable[[], Machine]) -> None:
        self._new_machine, self.machine = new_machine, new_machine()
        self._reach = slice_of(self.machine.reach) + 2
        super().__init__(context, streams, self._reach * SLICE)
        self.waiting: dict[int, Parcels] = {}
        self.queue: list[int] = []
        self.events = Archive(context, "events")
        self.sizes: dict[int, int] = {}

    def hold(self, number: int, parcels: Parcels) -> None:
        if number not in self.waiting:
            heappush(self.queue, number)
        self.waiting.setdefault(number, {}).update(parcels)

    def next_slice(self) -> int | None:
        return _next_slice(self.machine, self.queue[0] if self.queue else None)

    def run_slice(self, number: int) -> list[Emission]:
        parcels = self.waiting.pop(heappop(self.queue)) if number in self.waiting else {}
        if parcels and not self.context.settings.bounded:
            self._store(number, parcels)
        return self.ledger.publish(number, _run(self.machine, number, parcels), self.ends_window)

    def refuses(self, number: int) -> str | None:
        near = sum(size for other, size in self.sizes.items() if abs(other - number) <= self._reach)
        return f"revising its rows would take more than {MOST_RERUN:,} records" if near > MOST_RERUN else None

    def revise(self, late: dict[int, Parcels], frontier: int) -> list[Emission]:
        for number, parcels in late.items():
            self._store(number, self.events.get(number, {}) | parcels)
        emissions = []
        for start, stop in self._affected(sorted(late)):
            machine = self._new_machine()
            made = dict(self._rerun(machine, start - self._reach, min(stop, frontier)))
            for number in sorted(scope for scope in {*made, *self.ledger.sent} if start <= scope < stop):
                emissions += self.ledger.publish(number, made.get(number, []), self.ends_window)
            if stop > frontier:
                self.machine = machine
        return emissions

    def forget(self, number: int) -> None:
        self.events.drop(number)
        self.sizes.pop(number, None)
        self.ledger.expired.add(number - self._reach, number + self._reach + 1)

    def delay(self) -> int:
        return super().delay() + self.machine.slack

    def horizon(self) -> int:
        return self.machine.reach + LONGEST_DELAY

    def discard(self) -> None:
        super().discard()
        self.events.clear()

    def _store(self, number: int, parcels: Parcels) -> None:
        self.events.put(number, parcels)
        self.sizes[number] = sum(map(len, parcels.values()))

    def _rerun(self, machine: Machine, start: int, stop: int) -> Iterator[tuple[int, list[Sent]]]:
        queue = sorted(number for number in self.sizes if start <= number < stop)
        while (number := _next_slice(machine, queue[0] if queue else None)) is not None and number < stop:
            parcels = self.events.get(heappop(queue)) if queue and queue[0] == number else {}
            yield number, _run(machine, number, parcels)

    def _affected(self, numbers: list[int]) -> Iterator[tuple[int, int]]:
        start = last = numbers[0]
        for number in numbers:
            if number > last + 2 * self._reach:
                yield start, last + self._reach
                start = number
            last = number
        yield start, last + self._reach


def _next_slice(machine: Machine, with_events: int | None) -> int | None:
    time = machine.next_time()
    return earliest(with_events, None if time is None else slice_of(time))


def _run(machine: Machine, number: int, parcels: Parcels) -> list[Sent]:
    events = [(side, event) for (side, _), parcel in parcels.items() for event in parcel]
    events.sort(key=lambda sided: sided[1][1])
    return list(machine.run(events, (number + 1) * SLICE))
