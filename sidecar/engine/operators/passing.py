"""A query with no window and no aggregate: each record that passes becomes a row at once."""

from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.row_loop import RowLoop
from sidecar.engine.context import Context
from sidecar.engine.emission import Emission
from sidecar.engine.operators.base import Operator
from sidecar.language.plan import Selection, Stream
from sidecar.records.batch import Batch
from sidecar.values import Record


class Passing(Operator):
    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        def write(compiler: Compiler) -> None:
            compiler.writer.line(f"rows.append({compiler.row(selection.columns)})")

        self._loop = RowLoop(context, stream, "rows", write, conditions=(selection.where, selection.having))

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        rows: list[Record] = []
        self._loop(batch, rows)
        return [Emission(now, rows)] if rows else []

    def horizon(self) -> int:
        return 0
