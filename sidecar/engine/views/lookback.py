"""Lets `prev` and its kin read the events of a window."""

from collections.abc import Callable, Iterable
from typing import Any

from sortedcontainers import SortedList

from sidecar.engine.context import Event
from sidecar.engine.views.base import Update, Window


class Lookback(Window):
    """Lists the events of the window that it wraps, as `(*place, event)`: `prev(0, x)` reads the first."""

    saved = ("inner", "events")

    def __init__(self, inner: Window, place: Callable[[Event], tuple[Any, ...]], batches: bool) -> None:
        self.inner, self.removes, self._place, self._batches = inner, inner.removes, place, batches
        self.due, self.is_blank, self.horizon = inner.due, inner.is_blank, inner.horizon  # type: ignore[method-assign]
        self.events: SortedList[tuple[Any, ...]] = SortedList()

    def insert(self, event: Event) -> Update | None:
        update = self.inner.insert(event)
        return self._follow(update) if update else None

    def expire(self, now: int) -> Iterable[Update]:
        return map(self._follow, self.inner.expire(now))

    def flush(self, now: int) -> Iterable[Update]:
        return map(self._follow, self.inner.flush(now))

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
