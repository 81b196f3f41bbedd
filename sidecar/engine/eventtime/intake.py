"""The door of every event-time operator: gives records their times, and learns how late they come."""

from collections.abc import Sequence
from dataclasses import replace

from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.row_loop import RowLoop
from sidecar.engine.context import Context
from sidecar.engine.state import Stateful
from sidecar.functions.timestamps import parse_timestamp
from sidecar.language.plan import INTERNAL, Stream, leaves_in
from sidecar.records.batch import Batch, ListedTimes

LEAST_DELAY = 1500
LONGEST_DELAY = 120_000
MEMORY = 180_000
"""A sender's lateness is remembered for between one and two of these."""
FURTHEST_AHEAD = 15 * 60_000


class Intake(Stateful):
    saved = ("worst", "worst_before", "era")

    def __init__(self, context: Context, stream: Stream) -> None:
        self._context, self._stream = context, stream
        self._inherits = stream.target.startswith(INTERNAL) and not stream.timestamp
        self.worst = self.worst_before = self.era = 0
        self._stamp = None
        if timestamp := stream.timestamp:

            def write(compiler: Compiler) -> None:
                parse = compiler.writer.constant(parse_timestamp)
                compiler.writer.line(f"times.append({parse}({compiler.value(timestamp).text}))")

            bare = Stream(stream.id, stream.target, False, reads=dict.fromkeys(leaves_in(timestamp), True))
            self._stamp = RowLoop(context, bare, "times", write)

    def delay(self) -> int:
        """How long to wait, after a time, for the records before it."""
        if self._inherits:
            return max(delay() for delay in self._context.delays[self._stream.target])
        if (fixed := self._context.settings.lateness) is not None:
            return fixed
        return min(LEAST_DELAY + max(self.worst, self.worst_before) * 11 // 10, LONGEST_DELAY)

    def accept(self, batch: Batch, now: int) -> Batch:
        """The batch with a time for each row, less the rows that have no usable one."""
        if self._stamp:
            batch = self._stamped(batch, now)
        if self._inherits or self._context.settings.bounded or not batch.rows:
            return batch
        assert batch.times
        oldest, newest = batch.times.span()
        if newest > now + FURTHEST_AHEAD and max(batch.times.millis()) > now + FURTHEST_AHEAD:
            ahead = [time > now + FURTHEST_AHEAD for time in batch.times.millis()]
            why = f"its time is more than {FURTHEST_AHEAD // 60_000} minutes ahead of this machine's clock"
            self.reject(batch.take([index for index, flag in enumerate(ahead) if flag]), "future", why)
            batch = batch.take([index for index, flag in enumerate(ahead) if not flag])
        if batch.rows and not batch.revises:
            self._learn(batch, now if batch.prompt else oldest, newest, now)
        return batch

    def reject(self, batch: Batch, reason: str, why: str) -> None:
        projection = self._context.projection(self._stream.target)
        times: Sequence[int] = batch.times.millis() if batch.times else [self._context.now] * len(batch.rows)
        timed = list(zip(times, projection.records(batch.rows), strict=True))
        self._context.reject(reason, why, batch.tag or self._stream.target, timed)

    def reject_expired(self, batch: Batch) -> None:
        seconds = self._context.settings.retention / 1000
        self.reject(batch, "too_late", f"its window was sent more than {seconds:g} s ago (retention)")

    def _stamped(self, batch: Batch, now: int) -> Batch:
        assert self._stamp
        times: list[int | None] = []
        self._stamp(batch, times)
        if None in times:
            unreadable = batch.take([index for index, time in enumerate(times) if time is None])
            self.reject(unreadable, "bad_timestamp", "TIMESTAMP BY found no time that it can read")
            batch = batch.take([index for index, time in enumerate(times) if time is not None])
        return replace(
            batch, times=ListedTimes([time for time in times if time is not None]), ends_window=False
        )

    def _learn(self, batch: Batch, oldest: int, newest: int, now: int) -> None:
        # Waiting would not have caught a record that is later than the longest delay, so it teaches nothing.
        limit = now - LONGEST_DELAY
        if oldest < limit:
            assert batch.times
            oldest = (
                min((time for time in batch.times.millis() if time >= limit), default=now)
                if newest >= limit
                else now
            )
        self.note_lateness(now - oldest, now)

    def note_lateness(self, lateness: int, now: int) -> None:
        if (era := now // MEMORY) != self.era:
            self.worst_before, self.worst, self.era = self.worst if era == self.era + 1 else 0, 0, era
        self.worst = max(self.worst, lateness)
