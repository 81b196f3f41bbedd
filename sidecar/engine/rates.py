"""The OUTPUT clause: holds rows back, thins them out, or takes snapshots."""

from collections.abc import Hashable

from sidecar.engine.context import Line
from sidecar.engine.periods import next_boundary, shift
from sidecar.engine.selector import Selector
from sidecar.engine.state import Stateful
from sidecar.language.plan import Selection
from sidecar.language.tree import OutputRate, Period


class Rate(Stateful):
    saved = ("anchor", "due", "came", "went", "waiting", "latest", "spoken", "quiet")

    def __init__(self, selection: Selection, rate: OutputRate, selector: Selector) -> None:
        self._selector, self._mode, self._every = selector, rate.mode, rate.every
        self._grouped = bool(selection.keys)
        self._per_event = selection.per_event
        self._repeats = not (selection.per_event or selection.keys or selection.leaving)
        self.anchor: int | None = None
        self.due: int | None = None
        self.came = self.went = 0
        self.waiting: list[Line] = []
        self.latest: dict[Hashable, Line] = {}
        self.spoken = False
        self.quiet: dict[Hashable, int] = {}
        """For FIRST with groups: when, or after how many more rows, each may speak again."""

    def accept(self, lines: list[Line], came: int, went: int, now: int) -> list[Line]:
        """Take one update's rows, and give those to send now."""
        mode, released = self._mode, []
        if mode == "last":
            for line in lines:
                self.latest[line[0] if self._grouped else None] = line
        elif mode != "first":
            self.waiting += lines if mode != "snapshot" else ()
        elif self._grouped:
            released = [line for line in lines if self._may_speak(line[0], now)]
        elif lines and not self.spoken:
            released, self.spoken = lines, True
        if isinstance(self._every, int):
            self.came += came
            self.went += went
            return released + self.release(now) if max(self.came, self.went) >= self._every else released
        if self.due is None:
            self.anchor = now if self.anchor is None else self.anchor
            self.due = next_boundary(self.anchor, self._every, now)
        return released

    def release(self, now: int) -> list[Line]:
        """The period has ended."""
        lines, self.waiting = self.waiting or list(self.latest.values()), []
        self.latest, self.spoken, self.came, self.went = {}, False, 0, 0
        if self._mode == "snapshot" or (self._repeats and not lines and self._mode != "first"):
            lines = self._selector.present()
        elif self._mode == "all" and self._grouped and self._per_event:
            lines += self._selector.latest_except({line[0] for line in lines})
        elif self._mode == "all" and self._grouped:
            lines = self._selector.present(empty_groups=True)
        if isinstance(self._every, Period) and self.anchor is not None:
            self.quiet = {key: until for key, until in self.quiet.items() if until > now}
            self.due = next_boundary(self.anchor, self._every, now)
        return lines

    def _may_speak(self, key: Hashable, now: int) -> bool:
        if isinstance(self._every, Period):
            if self.quiet.get(key, now) > now:
                return False
            self.quiet[key] = shift(now, self._every)
            return True
        remaining = self.quiet.pop(key, self._every)
        if remaining > 1:
            self.quiet[key] = remaining - 1
        return remaining == self._every
