"""Over input that ends: aggregates, DISTINCT, ORDER BY and LIMIT across all of it."""

from dataclasses import replace

from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Groups
from sidecar.engine.codegen.lines import arrange
from sidecar.engine.codegen.row_loop import RowLoop
from sidecar.engine.context import Context, Line
from sidecar.engine.emission import Emission
from sidecar.engine.eventtime.intake import Intake
from sidecar.engine.folder import Folder
from sidecar.engine.operators.base import Operator, emitted
from sidecar.language.plan import Selection, Stream
from sidecar.records.batch import Batch


class WholeGroups(Operator):
    saved = ("groups",)

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        self._intake, self._folder = Intake(context, stream), Folder(context, selection, stream)
        self._fold = self._folder.row_folder()
        self._expected = [] if selection.keys else [()]
        self.groups: Groups = {}

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        self._fold(self._intake.accept(batch, now), self.groups)
        return []

    def finish(self, now: int) -> list[Emission]:
        return emitted(self._folder.lines(self.groups, self._expected), now)


class WholeRows(Operator):
    saved = ("lines",)

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        def write(compiler: Compiler) -> None:
            order = "".join(f"{compiler.value(item.expr).text}, " for item in selection.order)
            compiler.writer.line(f"lines.append((None, ({order}), {compiler.row(selection.columns)}))")

        self._selection, self._intake = selection, Intake(context, stream)
        self._loop = RowLoop(context, stream, "lines", write)
        limit = None if selection.limit is None else selection.limit + selection.offset
        self._thinning = replace(selection, limit=limit, offset=0)
        self._thinned = 0
        self.lines: list[Line] = []

    @property
    def satisfied(self) -> bool:
        """No further input can change the result."""
        limit = self._thinning.limit
        return limit is not None and not self._selection.order and self._thinned >= limit

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        self._loop(self._intake.accept(batch, now), self.lines)
        if (self._selection.distinct or self._thinning.limit is not None) and len(
            self.lines
        ) >= 2 * self._thinned:
            self.lines = arrange(self._thinning, self.lines)
            self._thinned = len(self.lines)
        return []

    def finish(self, now: int) -> list[Emission]:
        return emitted(arrange(self._selection, self.lines), now)
