"""Turns a batch's rows into events: plain tuples that hold just what one stream's query reads."""

from collections import deque
from typing import Any

from sidecar.engine.codegen.code import Code
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.row_loop import RowLoop
from sidecar.engine.context import Context, Event
from sidecar.engine.state import Stateful
from sidecar.language.plan import Prior, Stream
from sidecar.records.batch import Batch


class Reader(Stateful):
    saved = ("serial", "priors")

    def __init__(self, context: Context, stream: Stream, event_time: bool = False) -> None:
        self.stream, self._event_time = stream, event_time
        context.streams[stream.id] = stream
        self.serial = 0
        self._prior_leaves = [leaf for leaf in stream.reads if isinstance(leaf, Prior)]
        self.priors: list[deque[Any]] = [deque() for _ in self._prior_leaves]
        parameters = "events, serial, now, priors"
        self._loop = RowLoop(
            context, stream, parameters, self._write, indexed=not event_time, timed=event_time
        )

    def read(self, batch: Batch, now: int) -> list[Any]:
        """On the arrival clock, an item for each row, None if it is skipped. In event time, just events."""
        events: list[Event | None] = [] if self._event_time else [None] * len(batch.rows)
        self._loop(batch, events, self.serial, now, self.priors)
        self.serial += len(events)
        return events

    def _write(self, compiler: Compiler) -> None:
        writer = compiler.writer
        for index, leaf in enumerate(self._prior_leaves):
            writer.line(f"priors[{index}].append({compiler.value(leaf.expr).text})")
            writer.line(
                f"prior{index} = priors[{index}].popleft() if len(priors[{index}]) > {leaf.back} else None"
            )
            compiler.bindings[leaf] = Code(f"prior{index}", simple=True)
        values = ", ".join(compiler.value(leaf).text for leaf in self.stream.reads)
        if self._event_time:
            writer.line(f"events.append((serial + len(events), time, {values}))")
        else:
            writer.line(f"events[i] = (serial + i, now, {values})")
