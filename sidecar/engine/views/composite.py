"""Windows made of other windows."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from sidecar.engine.context import Event
from sidecar.engine.periods import earliest
from sidecar.engine.views.base import Update, Window
from sidecar.engine.views.batch import BatchWindow


class _Several(Window):
    removes = True
    parts: tuple[Window, ...]

    def due(self) -> int | None:
        return earliest(*(part.due() for part in self.parts))

    def is_blank(self) -> bool:
        return all(part.is_blank() for part in self.parts)


def _expired(parts: Iterable[Window], now: int) -> list[Event]:
    due = [part for part in parts if (time := part.due()) is not None and time <= now]
    return [event for part in due for _, leaving in part.expire(now) for event in leaving]


class Intersection(_Several):
    """Holds what all of its windows hold. If one is a batch window, the others thin out its batch."""

    saved = ("parts",)

    def __init__(self, parts: tuple[Window, ...]) -> None:
        self.parts = parts
        self._batch = next((part for part in parts if isinstance(part, BatchWindow)), None)
        self._sliding = [part for part in parts if part is not self._batch]
        self._choosy = [part for part in self._sliding if not part.removes]

    def insert(self, event: Event) -> Update | None:
        batch = self._batch
        if batch and not batch.admits(event):
            return None
        ended = self._released(batch.release_before(event)) if batch else None
        for part in self._choosy:
            if not part.admits(event):
                return ended
        updates = [part.insert(event) for part in self._sliding]
        if leaving := [gone for update in updates if update for gone in update[1]]:
            leaving = self._evict(leaving)
        if None in updates:
            self._evict([event])
            return ended if batch else ((), leaving)
        if not batch:
            return (event,), leaving
        return (None if event in leaving else self._released(batch.hold(event))) or ended

    def expire(self, now: int) -> Iterable[Update]:
        leaving = self._evict(_expired(self._sliding, now))
        if not self._batch:
            return (((), leaving),)
        return (
            self.flush(now, self._batch.expire)
            if (due := self._batch.due()) is not None and due <= now
            else ()
        )

    def flush(self, now: int, release: Callable[[int], Iterable[Update]] | None = None) -> Iterable[Update]:
        return (
            list(filter(None, map(self._released, (release or self._batch.flush)(now))))
            if self._batch
            else ()
        )

    def horizon(self) -> int | None:
        return earliest(*(part.horizon() for part in self.parts))

    def _evict(self, events: Iterable[Event]) -> list[Event]:
        leaving = list({event[0]: event for event in events}.values())
        for event in leaving:
            for part in self.parts:
                part.remove(event)
        return leaving

    def _released(self, update: Update | None) -> Update | None:
        self._evict(update[0] if update else ())
        return update


class Union(_Several):
    """Holds what any of its windows holds."""

    saved = ("parts", "holders")

    def __init__(self, parts: tuple[Window, ...]) -> None:
        self.parts = parts
        self.holders: dict[Hashable, int] = {}

    def insert(self, event: Event) -> Update | None:
        updates = [update for part in self.parts if (update := part.insert(event))]
        if not updates:
            return None
        self.holders[event[0]] = len(updates)
        return (event,), self._let_go(gone for update in updates for gone in update[1])

    def expire(self, now: int) -> Iterable[Update]:
        leaving = self._let_go(_expired(self.parts, now))
        return (((), leaving),) if leaving else ()

    def _let_go(self, events: Iterable[Event]) -> list[Event]:
        leaving = []
        for event in events:
            self.holders[event[0]] -= 1
            if not self.holders[event[0]]:
                del self.holders[event[0]]
                leaving.append(event)
        return leaving


class PerKey(Window):
    """`std:groupwin`: a window of its own for each key."""

    saved = ("windows", "timers", "armed")

    def __init__(self, key: Callable[[Event], Hashable], make: Callable[[], Window]) -> None:
        self._key, self._make = key, make
        self._model = make()
        self.removes = self._model.removes
        self.windows: dict[Hashable, Window] = {}
        self.timers: list[tuple[int, int, Hashable]] = []
        self.armed: dict[Hashable, int] = {}
        """The time of each key's one live timer. It may be early: the window is asked again then."""
        self._order = 0

    def insert(self, event: Event) -> Update | None:
        window = self.windows.get(key := self._key(event))
        if window is None:
            window = self.windows[key] = self._make()
        update = window.insert(event)
        self._arm(key, window)
        return update

    def due(self) -> int | None:
        return self.timers[0][0] if self.timers else None

    def expire(self, now: int) -> Iterator[Update]:
        while self.timers and self.timers[0][0] <= now:
            time, _, key = heapq.heappop(self.timers)
            if self.armed.get(key) != time:
                continue
            del self.armed[key]
            window = self.windows[key]
            if (due := window.due()) is not None and due <= now:
                yield from window.expire(now)
            self._arm(key, window)
            if window.is_blank():
                del self.windows[key]

    def flush(self, now: int) -> Iterator[Update]:
        for window in self.windows.values():
            yield from window.flush(now)

    def horizon(self) -> int | None:
        return self._model.horizon()

    def look_back(self, how: str, event: Event, index: int | None) -> Any:
        window: Any = self.windows.get(self._key(event))
        return window.look_back(how, event, index) if window else None

    def save(self) -> dict[str, Any]:
        windows = {key: window.save() for key, window in self.windows.items()}
        return super().save() | {"windows": windows, "order": self._order}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self._order = state["order"]
        self.windows = {key: self._make() for key in state["windows"]}
        for key, window in self.windows.items():
            window.load(state["windows"][key])

    def _arm(self, key: Hashable, window: Window) -> None:
        if (due := window.due()) is not None and due < self.armed.get(key, due + 1):
            self.armed[key] = due
            self._order += 1
            heapq.heappush(self.timers, (due, self._order, key))
