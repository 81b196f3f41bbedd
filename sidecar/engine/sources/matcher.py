"""Finds the rows of a join that hold a given event, through indexes on the equality conditions."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sidecar.engine.codegen.code import Bindings, stream_bindings
from sidecar.engine.codegen.expressions import compile_function
from sidecar.engine.context import Context, Event
from sidecar.engine.state import Stateful
from sidecar.language.clauses import split_equalities
from sidecar.language.plan import Join, JoinStep, Stream, sources_in
from sidecar.language.tree import Expr, conjuncts

type Row = tuple[Event, ...]
"""An event for each side so far. A side with no match has a blank one."""


@dataclass
class _Index:
    side: int
    key_of: Callable[[Event], Hashable]
    probe: Callable[[Any], Hashable]
    buckets: dict[Hashable, dict[Hashable, Event]] = field(default_factory=dict)

    def find(self, subject: Row | Event) -> Iterable[Event]:
        bucket = self.buckets.get(self.probe(subject))
        return bucket.values() if bucket else ()


@dataclass
class _Step:
    test: Callable[[Row], bool]
    keeps_left: bool
    keeps_right: bool
    forward: _Index
    """This side's events, by a row of the sides before it."""
    backward: _Index | None
    """An earlier side's events, by an event of this side."""


def row_bindings(streams: list[Stream], row: str) -> Bindings:
    sides = (stream_bindings(stream, f"{row}[{side}]") for side, stream in enumerate(streams))
    return {expr: code for bindings in sides for expr, code in bindings.items()}


class Matcher(Stateful):
    saved = ("members",)

    def __init__(self, context: Context, join: Join) -> None:
        self._context, self._streams = context, join.streams
        self.members: list[dict[Hashable, Event]] = [{} for _ in join.streams]
        self.blanks = tuple((None,) * (2 + len(stream.reads)) for stream in join.streams)
        self._steps = [self._step(side, step) for side, step in enumerate(join.steps, 1)]
        indexes = [index for step in self._steps for index in (step.forward, step.backward) if index]
        self._indexes = [
            [index for index in indexes if index.side == side] for side in range(len(join.streams))
        ]

    def add(self, side: int, event: Event) -> None:
        self.members[side][event[0]] = event
        for index in self._indexes[side]:
            if (key := index.key_of(event)) is not None:
                index.buckets.setdefault(key, {})[event[0]] = event

    def remove(self, side: int, event: Event) -> None:
        del self.members[side][event[0]]
        for index in self._indexes[side]:
            if bucket := index.buckets.get(key := index.key_of(event)):
                bucket.pop(event[0], None)
                if not bucket:
                    del index.buckets[key]

    def rows_with(self, side: int, event: Event, last: int | None = None) -> list[Row]:
        """The rows over the sides up to `last` that have `event` on `side`."""
        rows: list[Row] = [(event,)]
        if side:
            step = self._steps[side - 1]
            rows = [row for earlier in self._earlier(side, event) if step.test(row := (*earlier, event))]
            if not rows and step.keeps_right:
                rows = [(*self.blanks[:side], event)]
        for step in self._steps[side:last]:
            longer: list[Row] = []
            for start in rows:
                found = [row for other in step.forward.find(start) if step.test(row := (*start, other))]
                longer += found or ([(*start, self.blanks[len(start)])] if step.keeps_left else ())
            rows = longer
        return rows

    def load(self, state: dict[str, Any]) -> None:
        for side, events in enumerate(state["members"]):
            for event in events.values():
                self.add(side, event)

    def _earlier(self, side: int, event: Event) -> list[Row]:
        if index := self._steps[side - 1].backward:
            return [row for other in index.find(event) for row in self.rows_with(index.side, other, side - 1)]
        # Each row is found once, by the first side on which it has an event.
        return [
            row
            for first in range(side)
            if not first or self._steps[first - 1].keeps_right
            for other in self.members[first].values()
            for row in self.rows_with(first, other, side - 1)
            if row[:first] == self.blanks[:first]
        ]

    def _step(self, side: int, step: JoinStep) -> _Step:
        streams, condition = self._streams, step.condition
        rows, own = row_bindings(streams, "e"), stream_bindings(streams[side], "e")
        pairs, _ = split_equalities(conjuncts(condition), {streams[side].id})
        forward = _Index(
            side, self._key(own, [mine for mine, _ in pairs]), self._key(rows, [other for _, other in pairs])
        )
        ties = [[pair for pair in pairs if sources_in(pair[1]) == {stream.id}] for stream in streams[:side]]
        backward = None
        if best := max(ties, key=len):
            earlier = ties.index(best)
            key_of = self._key(stream_bindings(streams[earlier], "e"), [other for _, other in best])
            backward = _Index(earlier, key_of, self._key(own, [mine for mine, _ in best]))
        test = compile_function(
            self._context, rows, lambda c: c.test(condition) if condition else "True", "joins"
        )
        return _Step(test, step.kind in {"left", "full"}, step.kind in {"right", "full"}, forward, backward)

    def _key(self, bindings: Bindings, parts: list[Expr]) -> Callable[[Any], Hashable]:
        return compile_function(self._context, bindings, lambda compiler: compiler.joint_key(parts), "key")
