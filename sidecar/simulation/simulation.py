"""A pipeline under a clock that recorded events move.

An event's time is also its arrival time, though the clock never runs backwards. The rows are those of
feeding each event alone: events are fed together only where that cannot show.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import accumulate
from operator import or_

from sidecar import counters
from sidecar.pipeline.effects import Effects, Result
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import Rules
from sidecar.records.projection import WHOLE, Projection
from sidecar.simulation.block import Block
from sidecar.simulation.lanes import Lane, lanes_of, sources_of
from sidecar.values import Record

type Tables = Mapping[str, list[Record]]


class Simulation:
    def __init__(
        self, rules: Rules, start: int | None = None, until: int | None = None, tables: Tables | None = None
    ) -> None:
        """The clock starts at `start` or the first event. Without `until`, the end closes open windows."""
        self.pipeline = Pipeline(delivers=False)
        self._flow, self._engine = self.pipeline.flow, self.pipeline.engine
        self._rules, self._until, self._tables = rules, until, tables or {}
        self._started = False
        if start is not None:
            self._start(start)

    def _start(self, now: int) -> None:
        self._started = True
        self.pipeline.apply(self._rules, now)
        for name, records in self._tables.items():
            self.pipeline.load_table(name, records)

    def layout(self) -> Projection | None:
        """The fields that are needed of the next events, or None for all."""
        wiring = self.pipeline.wiring
        if not self._started or any(route.target and route.target.fields for route in wiring.router.routes):
            return None
        needed = _union(*filter(None, map(self._engine.projection, wiring.readers)))
        return None if WHOLE in needed.paths else needed

    def run(self, blocks: Iterable[Block]) -> Iterator[Effects]:
        for block in blocks:
            yield from self._play(block)
            yield self._flow.take_effects()
        if self._started and self._until is not None:
            yield from self._wait(self._until)
            yield self._flow.take_effects()
        elif self._started:
            yield self.pipeline.finish()

    def _play(self, block: Block) -> Iterator[Effects]:
        if block.read_in_full and self._first_opening(block):
            block = block.read_in_full()  # new queries will read other fields
        if self._until is not None and max(block.times, default=0) > self._until:
            in_time = [position for position, time in enumerate(block.times) if time <= self._until]
            counters.drop("after_until", len(block.times) - len(in_time), "they come after the run's end")
            block = block.only(in_time)
        if block.times and not self._started:
            self._start(block.times[0])
        while opening := self._first_opening(block):
            position, target = opening
            yield from self._feed(block.only(range(position)))
            block = block.only(range(position, len(block.times)))
            yield from self._wait(max(self._flow.now, block.times[0]))
            self.pipeline.admission.open([target], self._flow.now)
        yield from self._feed(block)

    def _first_opening(self, block: Block) -> tuple[int, str] | None:
        """The first event whose target starts a template, and that target."""
        if not self.pipeline.wiring.templates:
            return None
        sources = sources_of(block, self.pipeline.wiring.router)
        firsts = [(positions[0], target) for (_, target), positions in sources.items() if target]
        unopened = set(self.pipeline.admission.unopened({target for _, target in firsts}))
        return min((first for first in firsts if first[1] in unopened), default=None)

    def _wait(self, until: int) -> Iterator[Effects]:
        """A long silence can make many rows, so they are handed over as they come."""
        while (due := self._engine.next_due()) is not None and due <= until:
            yield self.pipeline.advance(due)
        self._flow.run_timers(until)

    def _feed(self, block: Block) -> Iterator[Effects]:
        if not block.times:
            return
        flow, engine = self._flow, self._engine
        clock = block.times
        lanes = lanes_of(block, sources_of(block, flow.wiring.router), self.pipeline)
        late: list[int] = []
        if clock[0] < flow.now or clock != sorted(clock):
            clock = list(accumulate(clock, max, initial=flow.now))[1:]
            if any(lane.times for lane in lanes):
                late = [position for position, time in enumerate(block.times) if time < clock[position]]
        late.append(len(clock))
        lanes_at = _lanes_at(lanes, len(clock))
        may_interleave = self._are_independent(lanes)
        position = next_look = 0
        while position < len(clock):
            own, end = lanes_at[position], position + 1
            if own and (due := engine.next_due()) is not None and due <= clock[position]:
                yield from self._wait(clock[position])
            if own and position >= next_look and not self._timing_matters(own[0].target):
                next_late = late[bisect_left(late, position)]  # its lateness must show, so it goes alone
                end = max(end, min(next_late, self._stretch_end(lanes, clock, position)))
                next_look = position + len(lanes)  # looking costs a step for each lane
            if end == position + 1:
                self._feed_before(end, own, clock[position], prompt=False)
            elif may_interleave:
                self._feed_before(end, lanes, clock[end - 1])
            else:
                for after in range(position + 1, end + 1):
                    if after == end or lanes_at[after] != lanes_at[after - 1]:
                        self._feed_before(after, lanes_at[after - 1], clock[after - 1])
            position = end
        yield from self._wait(clock[-1])

    def _feed_before(self, end: int, lanes: Sequence[Lane], now: int, prompt: bool = True) -> None:
        for lane in lanes:
            if lane.has_before(end):
                self._flow.run_timers(now)
                self._flow.feed(lane.target, lane.take_before(end, prompt), now)

    def _stretch_end(self, lanes: list[Lane], clock: list[int], position: int) -> int:
        """Stop short of the next timer, and of the first event whose own arrival time matters."""
        due = self._engine.next_due()
        end = position if due is None else bisect_left(clock, due, position)
        for lane in lanes:
            if lane.has_before(end) and self._timing_matters(lane.target):
                end = lane.positions[lane.taken]
        return end

    def _timing_matters(self, target: str) -> bool:
        """It also does to an idle query, whose next record sets a timer."""
        engine, readers = self._engine, self._flow.wiring.readers[target]
        return engine.timing_matters(target) or any(engine.queries[name].due is None for name in readers)

    def _are_independent(self, lanes: list[Lane]) -> bool:
        """Whether no query sees two lanes, so that their order among themselves cannot show."""
        readers = [name for lane in lanes for name in self._flow.wiring.readers[lane.target]]
        return len(readers) == len(set(readers))


@lru_cache(maxsize=1)
def _union(*projections: Projection) -> Projection:
    return reduce(or_, projections, Projection())


def _lanes_at(lanes: list[Lane], count: int) -> list[tuple[Lane, ...]]:
    if all(len(lane.rows) == count for lane in lanes):
        return [tuple(lanes)] * count
    lanes_at: list[tuple[Lane, ...]] = [()] * count
    for lane in lanes:
        alone = (lane,)
        for position in lane.positions:
            lanes_at[position] += alone
    return lanes_at


def simulate(
    rules: Rules,
    events: Iterable[tuple[int, str, Record]],
    start: int | None = None,
    until: int | None = None,
    tables: Tables | None = None,
) -> list[Result]:
    """Every result of running `(time, tag, record)` events. Times are epoch milliseconds."""
    run = Simulation(rules, start, until, tables).run([Block.of(events)])
    return [result for effects in run for result in effects.results]
