"""When a batch ends. Shared by the windows that keep events and the operators that keep only totals."""

from sidecar.engine.periods import longest, next_boundary, shift
from sidecar.engine.state import Stateful
from sidecar.language.plan import View


class BatchClock(Stateful):
    """The timer of `time_batch`, on a grid that never moves, or of `time_length_batch`, which restarts."""

    saved = ("anchor", "due")

    def __init__(self, view: View, now: int) -> None:
        self._view = view
        self._timed = view.name in {"time_batch", "time_length_batch"}
        self.anchor = view.reference
        self.due: int | None = None
        if view.eager:
            self.start(now)

    def start(self, now: int) -> None:
        if self.due is not None or not self._timed:
            return
        if self._view.size:
            self.due = shift(now, self._view.period)
        else:
            self.anchor = now if self.anchor is None else self.anchor
            self.due = next_boundary(self.anchor, self._view.period, now)

    def flushed(self, now: int, busy: bool) -> None:
        self.due = None
        if busy or self._view.forced:
            self.start(now)

    def horizon(self) -> int | None:
        return longest(self._view.period) if self._timed else None


class BatchGrid(Stateful):
    """The boundaries of `ext_timed_batch`, which lie on the events' own timestamps."""

    saved = ("anchor", "end")

    def __init__(self, view: View) -> None:
        self._period = view.period
        self.anchor = view.reference
        self.end: int | None = None
        """Of the open batch."""

    def end_of(self, time: int) -> int:
        self.anchor = time if self.anchor is None else self.anchor
        return next_boundary(self.anchor, self._period, time)

    def start_of(self, end: int) -> int:
        return shift(end, self._period, -1)
