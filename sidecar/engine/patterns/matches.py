"""What both kinds of pattern share: how a match holds its events, and how it becomes an event itself."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from sidecar.engine.codegen.code import Bindings, Code, stream_bindings
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context, Event
from sidecar.engine.sources.base import Source
from sidecar.engine.sources.reader import prior_leaves, write_values
from sidecar.engine.state import Stateful, weigh
from sidecar.language.pattern_tree import RECENT, Matches, Tagged
from sidecar.language.plan import leaves_in

type Group = tuple[list[Event], int]
"""The first so many events of a list. Attempts that began alike share the list."""
type Tags = tuple[Any, ...]
"""For each slot: None, an event, or a `Group`."""

_WORK_BETWEEN_WEIGHINGS = 50_000


def extended(group: Group | None, event: Event) -> Group:
    if group is None:
        return [event], 1
    events, count = group
    if len(events) == count:
        events.append(event)
    elif events[count][0] != event[0]:
        events = [*events[:count], event]
    return events, count + 1


def tag_bindings(context: Context, exprs: object, tags: str = "tags") -> Bindings:
    """Code for what the expressions read from a match."""
    bindings: Bindings = {}
    for leaf in leaves_in(exprs):
        if not isinstance(leaf, Tagged):
            continue
        held, pick = f"{tags}[{leaf.slot}]", leaf.pick
        read = stream_bindings(context.streams[leaf.field.source], "")[leaf.field].text if leaf.field else ""
        if isinstance(pick, str):
            text = {
                "only": f"{held} and {held}{read}",
                "all": f"{held} and [each{read} for each in {held}[0][:{held}[1]]]",
                "count": f"{held}[1] if {held} else 0",
            }[pick]
        elif leaf.slot == RECENT:
            text = f"recent[{pick}]{read} if len(recent) >= {-pick} else None"
        else:
            index = pick if pick >= 0 else f"{held}[1] - 1"
            text = f"{held}[0][{index}]{read} if {held} and {held}[1] > {max(pick, 0)} else None"
        bindings[leaf] = Code(f"({text})")
    return bindings


class Timers(Stateful):
    """Entries are `(time, order, *details)`. One that is no longer wanted stays until a sweep."""

    saved = ("heap", "order", "sweep_at")

    def __init__(self, wanted: Callable[..., bool]) -> None:
        self._wanted = wanted
        self.heap: list[tuple[Any, ...]] = []
        self.order = self.sweep_at = 0

    def add(self, time: int, *details: object) -> None:
        if len(self.heap) > self.sweep_at:
            self.heap = [entry for entry in self.heap if self._wanted(*entry[2:])]
            heapq.heapify(self.heap)
            self.sweep_at = 2 * len(self.heap) + 100
        self.order += 1
        heapq.heappush(self.heap, (time, self.order, *details))

    def due(self) -> int | None:
        return self.heap[0][0] if self.heap else None

    def take(self, now: int) -> Iterator[tuple[Any, ...]]:
        while self.heap and self.heap[0][0] <= now:
            if self._wanted(*(details := heapq.heappop(self.heap)[2:])):
                yield details


class Matching(Source):
    """A source whose events are matches."""

    work: int = 0
    """Counts the attempts made, which can multiply within one batch."""

    def __init__(self, context: Context, matches: Matches) -> None:
        self._context, self._matches = context, matches
        context.streams[matches.id] = matches
        self.bindings = stream_bindings(matches, "e")
        self.serial = self.weigh_at = 0
        self.priors: list[deque[Any]] = [deque() for _ in prior_leaves(matches)]

    def horizon(self) -> int | None:
        return None

    def _compile_event(self, prepare: Callable[[Writer], Bindings]) -> Callable[..., Event]:
        writer = Writer(self._context, "match_to_event", "tags, e, serial, priors")
        values = write_values(Compiler(writer, prepare(writer)), self._matches)
        writer.line(f"return (serial, context.now, {values})")
        return writer.compile()

    def _within_budget[T](self, items: Iterator[T]) -> Iterator[T]:
        """The query's budget is checked between batches, which is too late for attempts that double."""
        for item in items:
            if self.work > self.weigh_at:
                if weigh(self) > self._context.settings.memory:
                    why = "its pattern has more waiting attempts than its memory budget holds"
                    self._context.drop("over_budget", 1 + sum(1 for _ in items), why)
                    return
                self.weigh_at = self.work + _WORK_BETWEEN_WEIGHINGS
            yield item
