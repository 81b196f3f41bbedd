"""`ext_timed_batch`: batches end when Norikra's would, and a record that is out of order revises its own."""

from typing import Any

from sidecar.engine.codegen.code import stream_bindings
from sidecar.engine.codegen.lines import arrange
from sidecar.engine.context import Context, Event, Line
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.intake import FURTHEST_AHEAD, Intake
from sidecar.engine.eventtime.ledger import Archive, Ledger, Sent
from sidecar.engine.folder import Folder
from sidecar.engine.operators.base import Operator
from sidecar.engine.selector import Selector
from sidecar.engine.sources.reader import Reader
from sidecar.engine.views.build import timestamp_reader
from sidecar.engine.views.triggers import BatchGrid
from sidecar.language.plan import Selection, Stream
from sidecar.records.batch import Batch

type Contents = Any
"""A batch's groups or, if the rows are about events, its events by identity."""


class ExtBatches(Operator):
    saved = ("reader", "grid", "open", "previous", "ledger", "closed", "late")

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        self._context, self._selection = context, selection
        view, bindings = stream.views[0], stream_bindings(stream, "e")
        self.reader, self.grid = Reader(context, stream), BatchGrid(view)
        self._timestamp, self._intake = timestamp_reader(context, view, bindings), Intake(context, stream)
        if selection.per_event:
            self._selector = Selector(context, selection, bindings, removes=False, transient=True)
        else:
            self._folder = Folder(context, selection, stream)
            self._fold = self._folder.event_folder()
        self.open: Contents = {}
        self.previous: list[Any] = []
        self.ledger, self.closed = Ledger(context), Archive(context, "batches")
        self.late: dict[int, list[Event]] = {}

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        grid, emissions, run = self.grid, list[Emission](), list[Event]()
        start = None if grid.end is None else grid.start_of(grid.end)
        for index, event in enumerate(self.reader.read(batch, now)):
            if not event or (time := self._timestamp(event)) is None:
                continue
            if grid.end is None or start is None or time >= grid.end:
                if grid.end is not None and grid.end <= now + FURTHEST_AHEAD < min(
                    time, time - grid.end + now
                ):
                    why = "its timestamp is far ahead of both the open batch and this machine's clock"
                    self._intake.reject(batch.take([index]), "future", why)
                    continue
                self._add(self.open, run)
                emissions += self._close(now)
                grid.end, run = grid.end_of(time), []
                start = grid.start_of(grid.end)
            if time >= start:
                run.append(event)
            elif self.ledger.expired.touches(time, time + 1):
                self._intake.reject_expired(batch.take([index]))
            else:
                self._context.stats.late += 1
                self.late.setdefault(grid.end_of(time), []).append(event)
        self._add(self.open, run)
        return emissions

    def due(self) -> int | None:
        return self.ledger.revision_due() if self.late else self.ledger.expiry_due()

    def fire(self, now: int) -> list[Emission]:
        emissions = self._revise(now)
        for end in self.ledger.expire(now):
            self.closed.drop(end)
            self.ledger.expired.add(self.grid.start_of(end), end)
        return emissions

    def finish(self, now: int) -> list[Emission]:
        return self._revise(now) + (self._close(now) if self.open else [])

    def discard(self) -> None:
        self.closed.clear()
        self.ledger.rows.clear()

    def _add(self, contents: Contents, events: list[Event]) -> None:
        if self._selection.per_event:
            contents |= {event[0]: event for event in events}
        else:
            self._fold(events, contents)

    def _close(self, now: int) -> list[Emission]:
        if self.grid.end is None:
            return []
        contents, previous = self.open, self.previous
        self.open, self.previous = {}, [] if self._selection.per_event else list(contents)
        return self._publish(self.grid.end, now, contents, previous)

    def _revise(self, now: int) -> list[Emission]:
        late, self.late, emissions = self.late, {}, []
        for end, events in sorted(late.items()):
            time, contents, previous = self.closed.get(end, (now, {}, []))
            self._add(contents, events)
            emissions += self._publish(end, time, contents, previous)
            self.ledger.revised_at = now
        return emissions

    def _publish(self, end: int, time: int, contents: Contents, previous: list[Any]) -> list[Emission]:
        self.closed.put(end, (time, contents, previous))
        if not self._selection.per_event:
            return self.ledger.publish(
                end,
                [(time, key, row) for key, _, row in self._folder.lines(contents, previous)],
                False,
                marks_new=True,
            )
        lines: list[Line] = (
            [line for change in self._selector.process([(list(contents.values()), ())]) for line in change[0]]
            if contents
            else []
        )
        # Several rows can be about one group, so each is known by its place among them.
        places: dict[Any, int] = {}
        rows: list[Sent] = []
        for key, _, row in arrange(self._selection, lines):
            places[key] = places.get(key, 0) + 1
            rows.append((time, (key, places[key]), row))
        return self.ledger.publish(end, rows, False, marks_new=True)
