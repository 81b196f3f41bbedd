"""Windows that events enter one by one."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar

from sidecar.aggregates.state import Heap
from sidecar.engine.context import Event
from sidecar.engine.periods import longest, shift
from sidecar.engine.views.base import Update, Window
from sidecar.language.tree import Period

type Reader = Callable[[Event], Any]


class _Queue(Window):
    saved = ("events",)
    removes = True

    def __init__(self) -> None:
        self.events: OrderedDict[Hashable, Event] = OrderedDict()

    def remove(self, event: Event) -> None:
        self.events.pop(event[0], None)

    def is_blank(self) -> bool:
        return not self.events


class Length(_Queue):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def insert(self, event: Event) -> Update:
        events = self.events
        events[event[0]] = event
        return (event,), (events.popitem(last=False)[1],) if len(events) > self._size else ()


class FirstLength(_Queue):
    removes = False

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def admits(self, event: Event) -> bool:
        return len(self.events) < self._size

    def insert(self, event: Event) -> Update | None:
        if update := super().insert(event):
            self.events[event[0]] = event
        return update


class Time(_Queue):
    def __init__(self, period: Period) -> None:
        super().__init__()
        self._period = period

    def insert(self, event: Event) -> Update:
        self.events[event[0]] = event
        return (event,), ()

    def due(self) -> int | None:
        for oldest in self.events.values():
            return shift(oldest[1], self._period)
        return None

    def expire(self, now: int) -> Iterable[Update]:
        leaving, last = [], None
        for event in self.events.values():
            if event[1] != last and shift(last := event[1], self._period) > now:
                break
            leaving.append(event)
        for event in leaving:
            del self.events[event[0]]
        return (((), leaving),)

    def horizon(self) -> int | None:
        return longest(self._period)


class TimeAccum(Time):
    def due(self) -> int | None:
        return shift(next(reversed(self.events.values()))[1], self._period) if self.events else None

    def horizon(self) -> int | None:
        return None


class FirstTime(Window):
    saved = ("deadline",)

    def __init__(self, deadline: int) -> None:
        self.deadline = deadline

    def admits(self, event: Event) -> bool:
        return bool(event[1] < self.deadline)


class Unique(Window):
    saved = ("events",)
    removes = True

    def __init__(self, key: Reader) -> None:
        self._key = key
        self.events: dict[Hashable, Event] = {}

    def insert(self, event: Event) -> Update | None:
        older = self.events.get(key := self._key(event))
        self.events[key] = event
        return (event,), (older,) if older else ()

    def remove(self, event: Event) -> None:
        held = self.events.get(key := self._key(event))
        if held and held[0] == event[0]:
            del self.events[key]

    def is_blank(self) -> bool:
        return not self.events


class FirstUnique(Unique):
    removes = False

    def admits(self, event: Event) -> bool:
        return self._key(event) not in self.events

    def insert(self, event: Event) -> Update | None:
        return ((event,), ()) if self.events.setdefault(self._key(event), event) is event else None


class _Ranked(Window):
    saved: ClassVar[tuple[str, ...]] = ("heap",)
    removes = True
    heap: Heap

    def remove(self, event: Event) -> None:
        if event[0] in self.heap.live:
            self.heap.remove(event[0])

    def is_blank(self) -> bool:
        return not self.heap.live


class ExtTimed(_Ranked):
    """Evicts by each event's own timestamp, so that one from the future cannot hold the others in."""

    saved = ("heap", "ordered", "newest")

    def __init__(self, timestamp: Reader, period: Period) -> None:
        self._timestamp, self._period = timestamp, period
        self.ordered: OrderedDict[Hashable, tuple[int, Event]] = OrderedDict()
        self.newest: int | None = None
        self.heap = Heap(highest=False)
        """Only the events that came out of order."""

    def insert(self, event: Event) -> Update | None:
        if (time := self._timestamp(event)) is None:
            return None
        if time == self.newest and not self.heap.live:
            self.ordered[event[0]] = time, event
            return (event,), ()
        heap, ordered, leaving, cutoff = self.heap, self.ordered, [], shift(time, self._period, -1)
        if self.newest is None or time >= self.newest:
            ordered[event[0]], self.newest = (time, event), time
        else:
            heap.add(event[0], (time,), (time, event))
        while heap.live and (oldest := heap.best())[0] <= cutoff:
            heap.remove(oldest[1][0])
            leaving.append(oldest[1])
        while ordered and next(iter(ordered.values()))[0] <= cutoff:
            leaving.append(ordered.popitem(last=False)[1][1])
        return (event,), leaving

    def remove(self, event: Event) -> None:
        if not self.ordered.pop(event[0], None):
            super().remove(event)

    def is_blank(self) -> bool:
        return not self.ordered and super().is_blank()


class Sorted(_Ranked):
    """Keeps the events that sort first. With `unique`, it is `ext:rank`."""

    saved = ("heap", "unique")

    def __init__(self, size: int, rank: Reader, unique: Unique | None) -> None:
        self._size, self._rank, self.unique = size, rank, unique
        self.heap = Heap(highest=True)

    def insert(self, event: Event) -> Update:
        update = self.unique.insert(event) if self.unique else None
        leaving = update[1] if update else ()
        if leaving or len(self.heap.live) < self._size:
            self.heap.add(event[0], self._rank(event), event)
            for replaced in leaving:
                self.heap.remove(replaced[0])
            return (event,), leaving
        last = self.heap.add_and_take_best(event[0], self._rank(event), event)
        if self.unique:
            self.unique.remove(last)
        return (event,), (last,)

    def remove(self, event: Event) -> None:
        super().remove(event)
        if self.unique:
            self.unique.remove(event)
