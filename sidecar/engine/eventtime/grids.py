"""Where tumbling, hopping and cumulative windows lie. Each is a run of panes; both are numbered."""

from datetime import UTC, datetime, timedelta
from math import gcd

from sidecar.functions.timestamps import to_datetime, to_milliseconds
from sidecar.functions.zones import find_zone
from sidecar.language.plan import EventWindow

_HOUR = 3_600_000
_MILLISECOND = timedelta(milliseconds=1)


class _Clock:
    """Between epoch time and the wall-clock time that windows are aligned to."""

    def __init__(self, window: EventWindow, step: int) -> None:
        zone, self._offset = find_zone(window.zone) if window.zone else UTC, window.offset
        # Summer time does not move windows that divide an hour, and a repeated hour must not merge them.
        self._zone = zone if zone.utcoffset(None) is None and _HOUR % step else None
        if not self._zone:
            self._offset -= (zone.utcoffset(datetime(2026, 1, 1)) or timedelta()) // _MILLISECOND

    @property
    def varies(self) -> bool:
        return self._zone is not None

    def local(self, time: int) -> int:
        if self._zone:
            time = to_milliseconds(to_datetime(time).astimezone(self._zone).replace(tzinfo=UTC))
        return time - self._offset

    def epoch(self, local: int) -> int:
        local += self._offset
        return to_milliseconds(to_datetime(local).replace(tzinfo=self._zone)) if self._zone else local


class HoppingGrid:
    """Window n ends at n hops."""

    def __init__(self, window: EventWindow) -> None:
        self._pane = gcd(window.size, window.hop)
        self._size, self._hop = window.size // self._pane, window.hop // self._pane
        self._clock = _Clock(window, window.hop)

    def pane(self, time: int) -> int:
        return self._clock.local(time) // self._pane

    def windows(self, pane: int) -> range:
        return range(pane // self._hop + 1, (pane + self._size) // self._hop + 1)

    def panes(self, window: int) -> range:
        return range(window * self._hop - self._size, window * self._hop)

    def bounds(self, window: int) -> tuple[int, int]:
        panes = self.panes(window)
        return self._clock.epoch(panes.start * self._pane), self._clock.epoch(panes.stop * self._pane)


class CumulativeGrid:
    """Window n runs from the start of its cycle to the end of pane n."""

    def __init__(self, window: EventWindow) -> None:
        self._size, self._hop = window.size, window.hop
        self._clock = _Clock(window, window.size)
        # Numbers are left free for the day on which the clocks go back.
        self._slots = -(-(window.size + 2 * _HOUR * self._clock.varies) // window.hop)

    def pane(self, time: int) -> int:
        cycle = self._clock.local(time) // self._size
        return cycle * self._slots + (time - self._start(cycle)) // self._hop

    def windows(self, pane: int) -> range:
        cycle = pane // self._slots
        return range(pane, cycle * self._slots - (self._start(cycle) - self._start(cycle + 1)) // self._hop)

    def panes(self, window: int) -> range:
        return range(window - window % self._slots, window + 1)

    def bounds(self, window: int) -> tuple[int, int]:
        cycle, step = divmod(window, self._slots)
        start = self._start(cycle)
        return start, min(start + (step + 1) * self._hop, self._start(cycle + 1))

    def _start(self, cycle: int) -> int:
        return self._clock.epoch(cycle * self._size)
