"""A SELECT with no window: each record that passes becomes a row at once, with the record's own time."""

from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.row_loop import RowLoop
from sidecar.engine.context import Context
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.intake import Intake
from sidecar.engine.eventtime.ledger import Ledger, Sent
from sidecar.engine.eventtime.splitting import at_window_ends, split
from sidecar.engine.operators.base import Operator
from sidecar.language.plan import Selection, Stream
from sidecar.records.batch import Batch, ListedTimes
from sidecar.values import Record

_SECOND = 1000


class Mapping(Operator):
    saved = ("intake", "ledger")

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        def write(compiler: Compiler) -> None:
            compiler.writer.line(f"made.append((time, i, {compiler.row(selection.columns)}))")

        self._context, self._restamps = context, stream.timestamp is not None
        self.intake, self.ledger = Intake(context, stream), Ledger(context)
        self._loop = RowLoop(context, stream, "made", write, indexed=True, timed=True)

    @property
    def timing_matters(self) -> bool:
        return self._restamps

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        if not batch.times:
            batch = replace(batch, times=ListedTimes([now] * len(batch.rows)))
        batch = at_window_ends(self.intake.accept(batch, now))
        if batch.keys is None or self._context.settings.bounded:
            runs = groupby(self._made(batch), itemgetter(0))
            return [
                Emission(time, [row for _, _, row in run], ends_window=batch.ends_window)
                for time, run in runs
            ]
        parts = split(batch, lambda time: time // _SECOND)
        return [emission for second, part in parts for emission in self._follow(second, part)]

    def due(self) -> int | None:
        return self.ledger.expiry_due()

    def fire(self, now: int) -> list[Emission]:
        for second in self.ledger.expire(now):
            self.ledger.expired.add(second, second + 1)
        return []

    def delay(self) -> int:
        return self.intake.delay()

    def horizon(self) -> int:
        return 0

    def discard(self) -> None:
        self.ledger.rows.clear()

    def _made(self, batch: Batch) -> list[tuple[int, int, Record]]:
        made: list[tuple[int, int, Record]] = []
        self._loop(batch, made)
        return made

    def _follow(self, second: int, batch: Batch) -> list[Emission]:
        """Rows that may be revised: what was made of each is replaced when it is."""
        if self.ledger.expired.touches(second, second + 1):
            self.intake.reject_expired(batch)
            return []
        keys, rows = batch.keys or (), list[Sent]()
        for index, run in groupby([] if batch.retracts else self._made(batch), itemgetter(1)):
            for place, (time, _, row) in enumerate(run):
                row.pop("_revision", None)
                rows.append((time, f"{keys[index]}/{place}", row))
        replaced = set(keys)
        return self.ledger.publish(
            second, rows, batch.ends_window, lambda key: str(key).rpartition("/")[0] in replaced
        )
