"""What a shard runs in place of a query's operators. They fold records, and never make a row."""

from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar

from sidecar.cluster.messages import Item, Lateness, Overdue, Partial, QueryId
from sidecar.engine.context import Context
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.panes import Panes
from sidecar.engine.eventtime.splitting import split
from sidecar.engine.operators.base import Operator
from sidecar.engine.operators.batched import Batched
from sidecar.engine.packing import pack
from sidecar.engine.periods import next_boundary
from sidecar.language.plan import View
from sidecar.records.batch import Batch
from sidecar.records.columns import Columns
from sidecar.records.projection import Projection
from sidecar.records.stored import pack_batch


def narrowed(batch: Batch, wide: Projection, narrow: Projection) -> bytes:
    """The batch, packed with only what `narrow` reads."""
    rows = batch.rows
    if not narrow.slots:
        rows = [narrow.row_type()] * len(rows)
    elif isinstance(rows, Columns):
        rows = Columns({path: values for path, values in rows.lists.items() if path[0] in narrow.slots})
    elif narrow.slots != wide.slots:
        columns = (map(attrgetter(wide.slots[name]), rows) for name in narrow.slots)
        rows = list(map(narrow.row_type, *columns, strict=True))
    shape = frozenset(known for known in batch.shape if known[0][0] in narrow.slots)
    return pack_batch(replace(batch, rows=rows, shape=shape, times=batch.times if narrow.times else None))


class Idle(Operator):
    """A stage that runs on the merger alone."""

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        return []


class Presum(Operator):
    """Holds each window's groups until its last instant, when nothing more can be on time for it."""

    saved: ClassVar[tuple[str, ...]] = ("held",)

    def __init__(self, place: tuple[QueryId, int], operator: Batched | Panes) -> None:
        self._place = place
        self._fold_rows = operator.folder.row_folder()
        self.held: dict[int, list[Any]] = {}
        """For each pane: when it is due at the merger, its count of records, and its groups."""

    def take(self, now: int, everything: bool) -> list[Item]:
        due = [pane for pane, (time, _, _) in self.held.items() if everything or time <= now]
        partials: list[Item] = []
        for pane in due:
            time, count, groups = self.held.pop(pane)
            if count:
                partials.append(Partial(min(time, now), *self._place, pane, count, pack(groups)))
        return partials

    def _hold(self, pane: int, end: int, now: int) -> list[Any]:
        return self.held.setdefault(pane, [max(end - 1, now), 0, {}])


class BatchPresum(Presum):
    """`time_batch`. Its grid starts at the first record on any shard, so the merger has to say where.

    Until it does, each millisecond is a window.
    """

    def __init__(self, place: tuple[QueryId, int], operator: Batched, view: View) -> None:
        super().__init__(place, operator)
        self._period = view.period
        self.anchor: int | None = None

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        end = now + 1 if self.anchor is None else next_boundary(self.anchor, self._period, now)
        held = self._hold(end, end, now)
        held[1] += self._fold_rows(batch, held[2])
        return []


class PanePresum(Presum):
    """Event time. Records for a pane that has ended leave with the next shipment."""

    saved = ("held", "intake", "noted")

    def __init__(
        self, place: tuple[QueryId, int], operator: Panes, context: Context, reads: Projection
    ) -> None:
        super().__init__(place, operator)
        self._context, self._reads, self._grid = context, reads, operator.grid
        self.intake = operator.intake
        self.noted: list[tuple[int, int, bytes | None]] = []
        """A time with either a new worst lateness, or a count of overdue rows and those rows."""

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        context, intake = self._context, self.intake
        before = intake.era, intake.worst
        batch = intake.accept(batch, now)
        if (intake.era, intake.worst) != before:
            self.noted.append((now, intake.worst, None))
        for pane, part in split(batch, self._grid.pane):
            if not (windows := self._grid.windows(pane)):
                context.stats.filtered += len(part.rows)
            elif now >= (end := self._grid.bounds(windows[0])[1]) + context.settings.retention:
                rows = narrowed(part, context.projection(target), self._reads)
                self.noted.append((now, len(part.rows), rows))
            else:
                held = self._hold(pane, end, now)
                held[1] += len(part.rows)
                self._fold_rows(part, held[2])
        return []

    def take(self, now: int, everything: bool) -> list[Item]:
        noted, self.noted = self.noted, []
        items: list[Item] = [
            Lateness(time, *self._place, number)
            if rows is None
            else Overdue(time, *self._place, number, rows)
            for time, number, rows in noted
        ]
        return items + super().take(now, everything)
