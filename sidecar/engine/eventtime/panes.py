"""Tumbling, hopping and cumulative windows: a record is folded once, into a pane; windows merge panes."""

from collections.abc import Hashable
from heapq import heappop, heappush

from sidecar.engine.codegen.grouping import Groups
from sidecar.engine.context import Context
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.grids import CumulativeGrid, HoppingGrid
from sidecar.engine.eventtime.intake import LONGEST_DELAY, Intake
from sidecar.engine.eventtime.ledger import Archive, Ledger
from sidecar.engine.eventtime.merging import PaneMerger
from sidecar.engine.eventtime.splitting import split
from sidecar.engine.folder import Folder
from sidecar.engine.operators.base import Operator
from sidecar.engine.periods import earliest
from sidecar.language.plan import EventWindow, Selection, Stream
from sidecar.records.batch import Batch, ListedTimes
from sidecar.values import Record

type Pane = tuple[Groups, dict[str, tuple[int, Record]]]
"""Its groups, and the rows of other queries, which stay unfolded because they may be revised."""


class Panes(Operator):
    """A window is waiting for its end, overdue (it opened after its time had passed), or in the ledger."""

    saved = (
        "intake",
        "ledger",
        "panes",
        "cold",
        "waiting",
        "queue",
        "overdue",
        "stale",
        "seen",
        "quiet",
        "newest_sent",
    )

    def __init__(self, context: Context, selection: Selection, stream: Stream, window: EventWindow) -> None:
        self._context, self._stream, self._window = context, stream, window
        self._cumulative = window.kind == "cumulative"
        self.grid = CumulativeGrid(window) if self._cumulative else HoppingGrid(window)
        self.folder = Folder(context, selection, stream)
        self._fold = self.folder.row_folder()
        self.intake, self.ledger = Intake(context, stream), Ledger(context)
        self.panes: dict[int, Pane] = {}
        self.cold = Archive(context, "panes")
        self.waiting: dict[int, int] = {}
        """Each one's end."""
        self.queue: list[int] = []
        self.overdue: dict[int, int] = {}
        """When each closes, unless more comes for it first. The soonest is first."""
        self.stale: dict[int, None] = {}
        """Sent, and changed since."""
        self.seen: dict[Hashable, int] = {}
        """For zero rows: the end of each group's last window with records."""
        self.quiet = Archive(context, "quiet")
        self.newest_sent: int | None = None
        self._merger = PaneMerger(self._add_pane, self.folder.merge, self._cumulative)

    @property
    def timing_matters(self) -> bool:
        return bool(self._stream.timestamp or self.overdue or not self.queue)

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        for number, part in split(self.intake.accept(batch, now), self.grid.pane):
            if part.keys is not None:
                self._keep(number, part)
            elif pane := self.open_pane(number, len(part.rows)):
                self._fold(part, pane[0])
            elif pane is None:
                self.intake.reject_expired(part)
        return []

    def open_pane(self, number: int, records: int) -> Pane | tuple[()] | None:
        """The pane to add to; nothing if it lies between windows; None if it is too late to."""
        windows, now = self.grid.windows(number), self._context.now
        if not windows:
            self._context.stats.filtered += records
            return ()
        is_ahead = self.newest_sent is None or self.newest_sent < windows[0]
        if is_ahead and number in self.panes and windows[0] in self.waiting:
            return self.panes[number]
        if self.ledger.expired.touches(windows.start, windows.stop):
            return None
        if number not in self.panes:
            self.panes[number] = self.cold.get(number, ({}, {}))
            self.cold.drop(number)
        if windows[0] in self.ledger.sent:
            self._context.stats.late += records
        self._merger.changed(number)
        for window in windows:
            self._open(window, now)
        return self.panes[number]

    def due(self) -> int | None:
        return earliest(
            self.waiting[self.queue[0]] + self.delay() if self.queue else None,
            next(iter(self.overdue.values()), None),
            self.ledger.revision_due() if self.stale else None,
            self.ledger.expiry_due(),
        )

    def fire(self, now: int) -> list[Emission]:
        ready = [window for window, time in self.overdue.items() if time <= now]
        if self.stale and self.ledger.revision_due() <= now:
            ready, self.stale, self.ledger.revised_at = [*ready, *self.stale], {}, now
        emissions = self._send(ready, now - self.delay())
        for window in self.ledger.expire(now):
            self.stale.pop(window, None)
            self.ledger.expired.add(window, window + 1)
            self.quiet.drop(window)
            for number in self.grid.panes(window):
                if number in self.cold and self.ledger.expired.covers(
                    (own := self.grid.windows(number)).start, own.stop
                ):
                    self.cold.drop(number)
        return emissions

    def finish(self, now: int) -> list[Emission]:
        ready, self.stale = [*self.overdue, *self.stale], {}
        return self._send(ready, max(self.waiting.values(), default=now))

    def delay(self) -> int:
        return self.intake.delay()

    def horizon(self) -> int:
        return self._window.size + LONGEST_DELAY

    def discard(self) -> None:
        for archive in (self.cold, self.quiet, self.ledger.rows):
            archive.clear()

    def _keep(self, number: int, batch: Batch) -> None:
        assert batch.keys is not None and batch.times
        if (pane := self.open_pane(number, len(batch.rows))) is None:
            self.intake.reject_expired(batch)
        records = self._context.projection(self._stream.target).records(batch.rows)
        for key, time, record in zip(batch.keys, batch.times.millis(), records, strict=True):
            if pane and batch.retracts:
                pane[1].pop(key, None)
            elif pane:
                pane[1][key] = time, record

    def _open(self, window: int, now: int) -> None:
        if window in self.ledger.sent:
            self.stale[window] = None
        elif window not in self.waiting:
            end, delay = self.grid.bounds(window)[1], self.delay()
            if window in self.overdue or (end + delay <= now and not self._context.settings.bounded):
                latest = next(reversed(self.overdue.values()), now)
                self.overdue.pop(window, None)
                self.overdue[window] = max(latest, now + min(max(delay, 1000), LONGEST_DELAY))
            else:
                self.waiting[window] = end
                heappush(self.queue, window)

    def _send(self, ready: list[int], until: int) -> list[Emission]:
        """Send these windows, and those that end by `until`."""
        emissions = []
        for window in sorted(ready):
            self.overdue.pop(window, None)
            emissions += self._publish(window)
        while self.queue and self.waiting[self.queue[0]] <= until:
            del self.waiting[window := heappop(self.queue)]
            emissions += self._publish(window)
        for number in [number for number in self.panes if self._is_cold(number)]:
            pane = self.panes.pop(number)
            if not self._context.settings.bounded:
                self.cold.put(number, pane)
        return emissions

    def _is_cold(self, number: int) -> bool:
        windows = self.grid.windows(number)
        needed = windows[0] if self._cumulative else windows[-1]
        return not (needed in self.waiting or needed in self.overdue or windows[0] in self.stale)

    def _publish(self, window: int) -> list[Emission]:
        context = self._context
        groups = self._groups(window)
        self.newest_sent = window if self.newest_sent is None else max(window, self.newest_sent)
        context.window_start, context.window_end = _, end = self.grid.bounds(window)
        expected = self._expected(window, end, groups) if context.settings.zero_rows else ()
        rows = [(end, key, row) for key, _, row in self.folder.lines(groups, expected)]
        return self.ledger.publish(window, rows, ends_window=True)

    def _groups(self, window: int) -> Groups:
        numbers = self.grid.panes(window)
        if len(numbers) == 1 and (only := self.panes.get(numbers[0])) and not only[1]:
            return only[0]
        return self._merger.merged(numbers)

    def _add_pane(self, groups: Groups, number: int) -> None:
        if pane := self.panes.get(number) or self.cold.get(number):
            self.folder.merge(groups, pane[0])
            if kept := pane[1].values():
                rows = self._context.projection(self._stream.target).rows(row for _, row in kept)
                self._fold(Batch(rows, times=ListedTimes([time for time, _ in kept])), groups)

    def _expected(self, window: int, end: int, groups: Groups) -> list[Hashable]:
        """The groups that had records not long before this window. While there are any, windows go on."""
        lasting = self._context.settings.zero_rows or 0
        if window in self.ledger.sent:
            expected: list[Hashable] = self.quiet.get(window, [])
        else:
            self.seen = {key: last for key, last in self.seen.items() if last >= end - lasting}
            expected = [key for key, last in self.seen.items() if last < end and key not in groups]
            self.quiet.put(window, expected)
        self.seen |= {key: max(end, self.seen.get(key, end)) for key in groups}
        later = self.grid.pane(end) if self._cumulative else window + 1
        is_known = any(later in place for place in (self.ledger.sent, self.waiting, self.overdue))
        if self.seen and not is_known and not self.ledger.expired.touches(later, later + 1):
            its_end = self.grid.bounds(later)[1]
            if max(self.seen.values()) >= its_end - lasting:
                self.waiting[later] = its_end
                heappush(self.queue, later)
        return expected
