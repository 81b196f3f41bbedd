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
        self.priors: list[deque[Any]] = [deque() for _ in prior_leaves(stream)]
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
        values = write_values(compiler, self.stream)
        if self._event_time:
            compiler.writer.line(f"events.append((serial + len(events), time, {values}))")
        else:
            compiler.writer.line(f"events[i] = (serial + i, now, {values})")


def prior_leaves(stream: Stream) -> list[Prior]:
    return [leaf for leaf in stream.reads if isinstance(leaf, Prior)]


def write_values(compiler: Compiler, stream: Stream) -> str:
    """Code for what an event carries. It needs `priors`: a deque for each of the stream's `prior_leaves`."""
    for index, leaf in enumerate(prior_leaves(stream)):
        queue = f"priors[{index}]"
        compiler.writer.line(f"{queue}.append({compiler.value(leaf.expr).text})")
        compiler.writer.line(f"prior{index} = {queue}.popleft() if len({queue}) > {leaf.back} else None")
        compiler.bindings[leaf] = Code(f"prior{index}", simple=True)
    return ", ".join(compiler.value(leaf).text for leaf in stream.reads)
