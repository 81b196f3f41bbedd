"""Windows that hold events back and release them together, as the batch before them leaves."""

from collections.abc import Callable, Hashable, Iterable

from sidecar.engine.context import Event
from sidecar.engine.views.base import Update, Window
from sidecar.engine.views.triggers import BatchClock, BatchGrid
from sidecar.language.plan import View


class BatchWindow(Window):
    saved = ("pending", "released", "clock", "grid")
    removes = True

    def __init__(
        self,
        view: View,
        now: int,
        timestamp: Callable[[Event], int | None] | None,
        on_late: Callable[[Event], None],
    ) -> None:
        self._view, self._timestamp, self._on_late = view, timestamp, on_late
        self.pending: dict[Hashable, Event] = {}
        self.released: list[Event] = []
        self.clock, self.grid = BatchClock(view, now), BatchGrid(view)

    def admits(self, event: Event) -> bool:
        if not self._timestamp:
            return True
        if (time := self._timestamp(event)) is None:
            return False
        if self.grid.end is not None and time < self.grid.start_of(self.grid.end):
            self._on_late(event)
            return False
        return True

    def insert(self, event: Event) -> Update | None:
        if self._timestamp and not self.admits(event):
            return None
        ended = self.release_before(event)
        return self.hold(event) or ended

    def release_before(self, event: Event) -> Update | None:
        """An event at or past the boundary ends the batch without joining it."""
        if not self._timestamp or (time := self._timestamp(event)) is None:
            return None
        if (end := self.grid.end) is not None and time < end:
            return None
        self.grid.end = self.grid.end_of(time)
        return None if end is None else self._release(event[1])

    def hold(self, event: Event) -> Update | None:
        self.pending[event[0]] = event
        if self.clock.due is None:
            self.clock.start(event[1])
        return self._release(event[1]) if len(self.pending) == self._view.size else None

    def remove(self, event: Event) -> None:
        self.pending.pop(event[0], None)

    def due(self) -> int | None:
        return self.clock.due

    def expire(self, now: int) -> Iterable[Update]:
        update = self._release(now)
        return (update,) if update else ()

    def flush(self, now: int) -> Iterable[Update]:
        return self.expire(now) if self.pending else ()

    def horizon(self) -> int | None:
        return self.clock.horizon()

    def _release(self, now: int) -> Update | None:
        entering, leaving = list(self.pending.values()), self.released
        self.pending, self.released = {}, entering
        self.clock.flushed(now, busy=bool(entering or leaving))
        return (entering, leaving) if entering or leaving or self._view.forced else None
