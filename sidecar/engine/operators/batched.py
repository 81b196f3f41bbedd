"""Batch windows whose rows are about groups. They keep accumulators, not records."""

from collections.abc import Hashable

from sidecar.engine.codegen.grouping import Groups
from sidecar.engine.context import Context, Line
from sidecar.engine.emission import Emission
from sidecar.engine.folder import Folder
from sidecar.engine.operators.base import Operator, emitted
from sidecar.engine.sources.reader import Reader
from sidecar.engine.views.triggers import BatchClock
from sidecar.language.plan import Selection, Stream
from sidecar.records.batch import Batch


class Batched(Operator):
    """`time_batch`, `length_batch` and `time_length_batch`."""

    saved = ("groups", "count", "previous", "previous_count", "clock")

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        view = stream.views[0]
        self._size = view.size
        self._always_speaks = view.forced and not selection.keys and not selection.where
        self.folder = Folder(context, selection, stream)
        if self._size:
            self._reader, self._fold_events = Reader(context, stream), self.folder.event_folder()
        else:
            self._fold_rows = self.folder.row_folder()
        self.groups: Groups = {}
        self.previous: list[Hashable] = []
        """The last batch's groups. Each gets one row over nothing if it has gone."""
        self.count = self.previous_count = 0
        self.clock = BatchClock(view, context.now)

    @property
    def timing_matters(self) -> bool:
        return bool(self._size) or self.clock.due is None

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        if not self._size:
            self.counted(self._fold_rows(batch, self.groups), now)
            return []
        events, start, lines = list(filter(None, self._reader.read(batch, now))), 0, []
        while taken := events[start : start + self._size - self.count]:
            start += len(taken)
            self._fold_events(taken, self.groups)
            self.counted(len(taken), now)
            if self.count == self._size:
                lines += self._flush(now)
        return emitted(lines, now)

    def due(self) -> int | None:
        return self.clock.due

    def fire(self, now: int) -> list[Emission]:
        return emitted(self._flush(now), now)

    def finish(self, now: int) -> list[Emission]:
        return self.fire(self.clock.due or now) if self.count else []

    def horizon(self) -> int | None:
        return self.clock.horizon()

    def counted(self, count: int, now: int) -> None:
        if count:
            self.count += count
            self.clock.start(now)

    def _flush(self, now: int) -> list[Line]:
        lines = self.folder.lines(self.groups, [()] if self._always_speaks else self.previous)
        self.clock.flushed(now, busy=bool(self.count or self.previous_count))
        self.previous, self.groups = list(self.groups), {}
        self.previous_count, self.count = self.count, 0
        return lines
