"""The OUTPUT clause: holds rows back, thins them out, or takes snapshots."""

from collections.abc import Hashable

from sidecar.engine.context import Line
from sidecar.engine.periods import next_boundary, shift
from sidecar.engine.selector import Selector
from sidecar.engine.state import Stateful
from sidecar.language.crontab import Crontab
from sidecar.language.plan import Selection
from sidecar.language.tree import OutputRate, Period


class Rate(Stateful):
    saved = ("anchor", "due", "came", "went", "waiting", "latest", "spoken", "quiet", "muted")

    def __init__(self, selection: Selection, rate: OutputRate, selector: Selector, now: int) -> None:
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
        self._after, self._has_having = rate.after, bool(selection.having)
        self.muted = shift(now, rate.after) if isinstance(rate.after, Period) else rate.after or 0
        """For AFTER: until when, or for how many more events, rows are dropped."""

    def is_muted(self, now: int) -> bool:
        return self.muted > (now if isinstance(self._after, Period) else 0)

    def accept(self, lines: list[Line], came: int, went: int, now: int) -> list[Line]:
        """Take one update's rows, and give those to send now."""
        if self.is_muted(now):
            self.muted -= came if isinstance(self._after, int) else 0
            return []
        mode, released = self._mode, []
        if mode == "last":
            for line in lines:
                self.latest[line[0] if self._grouped else None] = line
        elif mode != "first":
            self.waiting += lines if mode != "snapshot" else ()
        elif self._grouped:
            released = [line for line in lines if self._may_speak(line[0], now)]
        elif not self.spoken and (lines or not self._has_having):
            released, self.spoken = lines, True
        if isinstance(self._every, int):
            self.came += came
            self.went += went
            return released + self.release(now) if max(self.came, self.went) >= self._every else released
        if self.anchor is None and (mode != "first" or self._grouped or self.spoken):
            self.anchor = now
            self._schedule(now)
        return released

    def release(self, now: int) -> list[Line]:
        """The period has ended."""
        lines, self.waiting = self.waiting or list(self.latest.values()), []
        lines += self._selector.take_changed()
        idle = not (lines or self.spoken)
        self.latest, self.spoken, self.came, self.went = {}, False, 0, 0
        if self._mode == "snapshot" or (self._repeats and idle):
            lines = self._selector.present()
        elif self._mode == "all" and self._grouped and self._per_event:
            lines += self._selector.latest_except({line[0] for line in lines})
        elif self._mode == "all" and self._grouped:
            lines = self._selector.present(empty_groups=True)
        self._schedule(now)
        return lines

    def _schedule(self, now: int) -> None:
        if self.anchor is not None and not isinstance(every := self._every, int):
            self.quiet = {key: until for key, until in self.quiet.items() if until > now}
            self.due = (
                every.after(now) if isinstance(every, Crontab) else next_boundary(self.anchor, every, now)
            )

    def _may_speak(self, key: Hashable, now: int) -> bool:
        if not isinstance(self._every, int):
            if self.quiet.get(key, now) > now:
                return False
            self.quiet[key] = shift(now, self._every) if isinstance(self._every, Period) else self.due or now
            return True
        remaining = self.quiet.pop(key, self._every)
        if remaining > 1:
            self.quiet[key] = remaining - 1
        return remaining == self._every
