"""Sliding windows, joins and LAG, each written for events that come in time order."""

from abc import ABC, abstractmethod
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from itertools import groupby
from typing import Any

from sidecar.engine.codegen.code import Code, stream_bindings
from sidecar.engine.codegen.expressions import compile_function
from sidecar.engine.codegen.lines import arrange
from sidecar.engine.context import Context, Event
from sidecar.engine.eventtime.ledger import Sent
from sidecar.engine.selector import Selector
from sidecar.engine.sources.matcher import Matcher, row_bindings
from sidecar.engine.state import Stateful
from sidecar.language.plan import Interval, Join, Lag, Selection, Stream
from sidecar.language.tree import Constant, Op

type Sided = tuple[int, Event]


class Machine(Stateful, ABC):
    reach: int
    """No row depends on an event further back than this."""
    slack = 0
    """How far a row's time can lie before the instant at which it is made."""

    @abstractmethod
    def run(self, events: list[Sided], until: int) -> Iterator[Sent]:
        """Take events in time order, and go on to just before `until`."""

    def next_time(self) -> int | None:
        """When it next has something to do even if no event comes."""
        return None


class Sliding(Machine):
    saved = ("held", "selector")

    def __init__(self, context: Context, selection: Selection, stream: Stream, size: int) -> None:
        self._context, self._selection, self.reach = context, selection, size
        self.held: deque[Event] = deque()
        self.selector = Selector(
            context, selection, stream_bindings(stream, "e"), removes=True, in_order=True
        )

    def run(self, events: list[Sided], until: int) -> Iterator[Sent]:
        for time, run in groupby((event for _, event in events), lambda event: event[1]):
            yield from self._drain(time)
            yield from self._step(time, list(run))
        yield from self._drain(until)

    def next_time(self) -> int | None:
        return self.held[0][1] + self.reach if self.held else None

    def _drain(self, until: int) -> Iterator[Sent]:
        while (time := self.next_time()) is not None and time < until:
            yield from self._step(time, [])

    def _step(self, time: int, entering: list[Event]) -> Iterator[Sent]:
        held, groups, leaving = self.held, self.selector.groups, []
        while held and held[0][1] + self.reach <= time:
            leaving.append(held.popleft())
        held += entering
        self._context.window_start, self._context.window_end = time - self.reach, time
        for lines, _, _ in self.selector.process(((entering, leaving),)):
            filled = [line for line in lines if line[0] in groups and groups[line[0]][0]]
            yield from ((time, key, row) for key, _, row in arrange(self._selection, filled))


class IntervalJoin(Machine):
    saved = ("matcher", "held", "unmatched")

    def __init__(self, context: Context, selection: Selection, join: Join, within: Interval) -> None:
        self._context, self._within = context, within
        self._keeps_left = join.steps[0].kind == "left"
        self.reach, self.slack = within.reach, within.slack
        self._lives = max(within.most, 0) + within.slack, max(-within.least, 0) + within.slack
        self.matcher = Matcher(context, join)
        self._selector = Selector(context, selection, row_bindings(join.streams, "e[2]"), removes=False)
        self.held: list[deque[Event]] = [deque(), deque()]
        self.unmatched: OrderedDict[Hashable, Event] = OrderedDict()

    def run(self, events: list[Sided], until: int) -> Iterator[Sent]:
        for side, event in events:
            yield from self._drain(event[1])
            self.matcher.add(side, event)
            self.held[side].append(event)
            rows = [row for row in self.matcher.rows_with(side, event) if row[1][0] is not None]
            if side == 0 and self._keeps_left and not rows:
                self.unmatched[event[0]] = event
            for left, _ in rows if side else ():
                self.unmatched.pop(left[0], None)
            yield from self._rows(event[1], rows)
        yield from self._drain(until)

    def next_time(self) -> int | None:
        return next(iter(self.unmatched.values()))[1] + self._lives[0] if self.unmatched else None

    def _drain(self, until: int) -> Iterator[Sent]:
        while (time := self.next_time()) is not None and time < until:
            _, event = self.unmatched.popitem(last=False)
            yield from self._rows(time - self.slack, [(event, self.matcher.blanks[1])])
        for side, (held, life) in enumerate(zip(self.held, self._lives, strict=True)):
            while held and held[0][1] + life < until:
                self.matcher.remove(side, held.popleft())

    def _rows(self, time: int, rows: list[tuple[Event, ...]]) -> Iterator[Sent]:
        self._context.window_end = time
        if events := [((left[0], right[0]), time, (left, right)) for left, right in rows]:
            for lines, _, _ in self._selector.process(((events, ()),)):
                yield from ((time, key, row) for key, _, row in lines)


class Lagging(Machine):
    saved = ("histories",)

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        self.reach = max(lag.within for lag in selection.lags)
        bindings = stream_bindings(stream, "e")
        self._lags: list[tuple[Lag, Callable[[Event], Any]]] = []
        for lag in selection.lags:
            counts = lag.when or (Constant(True) if lag.back else Op("is not", (lag.expr, Constant(None))))
            parts = Op(
                "array", (Op("group key", (Op("array", lag.partition),)), counts, lag.expr, lag.default)
            )
            self._lags.append((lag, compile_function(context, bindings, parts, "lag")))
        self.histories: list[OrderedDict[Hashable, deque[tuple[int, Any]]]] = [
            OrderedDict() for _ in self._lags
        ]
        first = 2 + len(stream.reads)
        bindings |= {
            Op("lag", (Constant(i),)): Code(f"e[{first + i}]", simple=True) for i in range(len(self._lags))
        }
        self._selector = Selector(context, selection, bindings, removes=False)

    def run(self, events: list[Sided], until: int) -> Iterator[Sent]:
        for _, event in events:
            earlier = (self._earlier(index, event) for index in range(len(self._lags)))
            for lines, _, _ in self._selector.process(((((*event, *earlier),), ()),)):
                yield from ((event[1], key, row) for key, _, row in lines)

    def _earlier(self, index: int, event: Event) -> Any:
        (lag, read), histories = self._lags[index], self.histories[index]
        key, counts, value, default = read(event)
        oldest = event[1] - lag.within
        while histories and next(iter(histories.values()))[-1][0] < oldest:
            histories.popitem(last=False)
        history, depth = histories.get(key) or deque(), max(lag.back, 1)
        found = history[0][1] if len(history) == depth and history[0][0] >= oldest else default
        if counts is not True:
            return found
        history.append((event[1], value))
        if len(history) > depth:
            history.popleft()
        histories[key] = history
        histories.move_to_end(key)
        return found if lag.back else value
