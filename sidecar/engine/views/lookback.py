"""Lets `prev` and its kin read the events of a window."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from sortedcontainers import SortedList

from sidecar.engine.context import Event
from sidecar.engine.views.base import Update, Window


class Lookback(Window):
    """Follows the updates of the window that it wraps."""

    saved: ClassVar[tuple[str, ...]] = ("inner", "events")

    def __init__(self, inner: Window) -> None:
        self.inner, self.removes = inner, inner.removes
        self.due, self.is_blank, self.horizon = inner.due, inner.is_blank, inner.horizon  # type: ignore[method-assign]

    def insert(self, event: Event) -> Update | None:
        update = self.inner.insert(event)
        return self._follow(update) if update else None

    def expire(self, now: int) -> Iterable[Update]:
        return map(self._follow, self.inner.expire(now))

    def flush(self, now: int) -> Iterable[Update]:
        return map(self._follow, self.inner.flush(now))

    def _follow(self, update: Update) -> Update:
        raise NotImplementedError


class QueueLookback(Lookback):
    """For a window whose events leave in the order in which they came. It numbers them as they come."""

    saved = (*Lookback.saved, "oldest")

    def __init__(self, inner: Window) -> None:
        super().__init__(inner)
        self.events: dict[int, Event] = {}
        self.oldest = 0

    def look_back(self, how: str, event: Event, index: int | None) -> Any:
        events = self.events
        if event[0] is None or index is None or not events:
            return None
        if how == "prev":
            return events.get(self.oldest + len(events) - 1 - index)
        if how == "prevtail":
            return events.get(self.oldest + index)
        return len(events) if how == "prevcount" else reversed(events.values())

    def _follow(self, update: Update) -> Update:
        events = self.events
        for event in update[0]:
            events[self.oldest + len(events)] = event
        for _ in update[1]:
            del events[self.oldest]
            self.oldest += 1
        return update


class SortedLookback(Lookback):
    """For any window. It lists `(*place, event)`, and `prev(0, x)` reads the first."""

    def __init__(self, inner: Window, place: Callable[[Event], tuple[Any, ...]], batches: bool) -> None:
        super().__init__(inner)
        self._place, self._batches = place, batches
        self.events: SortedList[tuple[Any, ...]] = SortedList()

    def look_back(self, how: str, event: Event, index: int | None) -> Any:
        events = self.events
        if event[0] is None or index is None or index < 0 or not events:
            return None
        if how in {"prevcount", "prevwindow"}:
            return len(events) if how == "prevcount" else (entry[-1] for entry in events)
        if how == "prev" and self._batches:
            index += events.bisect_left(self._place(event))
        return events[index if how == "prev" else ~index][-1] if index < len(events) else None

    def _follow(self, update: Update) -> Update:
        events, place = self.events, self._place
        for event in update[0]:
            events.add((*place(event), event))
        for event in update[1]:
            events.remove((*place(event), event))
        return update
