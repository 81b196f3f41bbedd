"""MATCH_RECOGNIZE: each partition's attempts move through the pattern's states, one row at a time."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import takewhile
from typing import Any

from sidecar.engine.codegen.code import Bindings
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Grouping, Mode
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context, Event
from sidecar.engine.patterns.matches import Matching, Tags, Timers, extended, tag_bindings
from sidecar.engine.periods import earliest, shift
from sidecar.engine.sources.base import Arrival, Windowed, only_events
from sidecar.engine.views.base import Update
from sidecar.engine.views.build import key_reader
from sidecar.language.pattern_tree import RECENT, Measure, RowMatches, Tagged, Total
from sidecar.language.plan import leaves_in

type _Attempt = tuple[int, Event, Tags]
"""A state, the first row, and the rows so far. A partition lists its attempts in order of preference."""
type _Match = tuple[Tags, Event]
"""The rows, and the last of them."""


class RecognizeSource(Matching):
    saved = ("rows", "attempts", "held", "recent", "timers", "work", "weigh_at", "serial", "priors")
    removes = retains = False

    def __init__(self, context: Context, matches: RowMatches) -> None:
        super().__init__(context, matches)
        self._plan, self._written, self._states = matches, matches.written, matches.states
        self.rows = Windowed(context, matches.streams[0])
        self.readers = self.rows.readers
        self.attempts: dict[Hashable, list[_Attempt]] = {}
        self.held: dict[Hashable, dict[int, list[_Match]]] = {}
        """The matches that wait for the end of their interval or batch, by their first row."""
        self.recent: dict[Hashable, deque[Event]] = {}
        self.timers = Timers(lambda key, first: first in self.held.get(key, ()))
        self._reads = [
            leaf for leaf in leaves_in(tuple(matches.conditions.values())) if isinstance(leaf, Tagged)
        ]
        self._reach = max((-int(leaf.pick) for leaf in self._reads if leaf.slot == RECENT), default=0)
        self._batches = any(view.batches for view in matches.streams[0].views)
        self._key = key_reader(context, matches.partition, self.rows.bindings)
        self._takes = {slot: self._compile_take(slot) for slot in range(matches.slots)}
        self._outlook = self._compile_outlook()
        self._event = self._compile_event(self._write_measures)
        self._blank = (None,) * matches.slots

    def push(self, target: str, arrivals: Iterable[Arrival], now: int) -> Iterator[Update]:
        events = self._within_budget(only_events(arrivals))
        return self._updates(filter(None, map(self.rows.window.insert, events)))

    def due(self) -> int | None:
        return earliest(self.timers.due(), self.rows.due())

    def expire(self, now: int) -> Iterator[Update]:
        yield from self._release_due(now)
        if (due := self.rows.due()) is not None and due <= now:
            yield from self._updates(self.rows.expire(now))

    def flush(self, now: int) -> Iterator[Update]:
        yield from self._updates(self.rows.flush(now))
        yield from self._release_due(2**63)

    def _release_due(self, now: int) -> Iterator[Update]:
        if events := [event for key, first in self.timers.take(now) for event in self._release(key, first)]:
            yield events, ()

    def _updates(self, updates: Iterable[Update]) -> Iterator[Update]:
        for entering, leaving in updates:
            for event in leaving:
                self._forget(event)
            for event in entering:
                if not (leaving and not self._batches and event in leaving) and (
                    events := self._advance(event)
                ):
                    yield events, ()
            if self._batches:
                yield from self._release_due(self._context.now)

    def _advance(self, event: Event) -> list[Event]:
        key, states, takes = self._key(event), self._states, self._takes
        recent = self.recent.get(key) or deque() if self._reach else None
        moved: list[_Attempt] = []
        complete = False
        for state, first, tags in (*self.attempts.pop(key, ()), (0, event, self._blank)):
            for onward in states[state].onward:
                if longer := takes[states[onward].slot](tags, event, recent):
                    moved.append((onward, first, longer))
                    complete = complete or states[onward].accepts is not None
        if recent is not None:
            self.recent[key] = recent
            recent.append(event)
            if len(recent) > self._reach:
                recent.popleft()
        self.work += len(moved)
        events = self._accept(key, moved, event) if complete else []
        if len(moved) > 1 and self._outlook:
            # Of attempts that will fare alike from here on, only the preferred can ever be reported.
            firsts: dict[Hashable, _Attempt] = {}
            for attempt in moved:
                firsts.setdefault(self._outlook(*attempt), attempt)
            moved = list(firsts.values())
        if moved:
            self.attempts[key] = moved
        if self._written.or_terminated and key in self.held:
            going = {first[0] for state, first, _ in moved if states[state].onward}
            for start in sorted(self.held[key].keys() - going):
                events += self._release(key, start)
        return events

    def _accept(self, key: Hashable, moved: list[_Attempt], event: Event) -> list[Event]:
        """Report or hold the matches among `moved`, and take out of it the attempts that they rule out."""
        written, states, now = self._written, self._states, self._context.now
        events, reported, start = [], None, None
        for attempt in tuple(moved):
            state, first, tags = attempt
            if states[state].accepts is None or (first[0] == start and not written.all_matches):
                continue
            start, due = first[0], shift(first[1], written.interval) if written.interval else now
            if due > now or self._batches:
                self._hold(key, first, (tags, event), due)
                if not written.all_matches:
                    moved[:] = self._preferred(moved, attempt)
            else:
                self.serial += 1
                events.append(self._event(tags, event, self.serial, self.priors))
                reported = start
            if written.skip == "past last row" and not written.all_matches:
                break
        if reported is not None:
            moved[:] = self._unskipped(moved, reported, event[0])
        return events

    def _hold(self, key: Hashable, first: Event, match: _Match, due: int) -> None:
        held = self.held.setdefault(key, {})
        if first[0] not in held:
            self.timers.add(due, key, first[0])
        if self._written.all_matches:
            held.setdefault(first[0], []).append(match)
            return
        while self._written.skip == "past last row" and held and next(reversed(held)) > first[0]:
            held.popitem()
        held[first[0]] = [match]

    def _preferred(self, moved: list[_Attempt], match: _Attempt) -> list[_Attempt]:
        """The attempts that could replace a held match, or be reported beside it."""
        place = next(index for index, attempt in enumerate(moved) if attempt is match)
        state, overlaps = self._states[match[0]], self._written.skip != "past last row"
        later = [attempt for attempt in moved[place:] if overlaps and attempt[1][0] != match[1][0]]
        return [*moved[: place + bool(state.accepts)], *later]

    def _release(self, key: Hashable, first: int) -> list[Event]:
        matches = self.held[key].pop(first)
        if not self.held[key]:
            del self.held[key]
        self._keep(key, self._unskipped(self.attempts.get(key, []), first, matches[-1][1][0]))
        self.serial += len(matches)
        numbered = enumerate(matches, self.serial - len(matches) + 1)
        return [self._event(*match, serial, self.priors) for serial, match in numbered]

    def _unskipped(self, attempts: list[_Attempt], first: int, last: int) -> list[_Attempt]:
        resume = {"past last row": last + 1, "to next row": first + 1, "to current row": 0}[
            self._written.skip
        ]
        return [attempt for attempt in attempts if attempt[1][0] >= resume]

    def _forget(self, event: Event) -> None:
        """A row has left the window, and takes with it whatever it is part of."""
        key, gone = self._key(event), event[0]
        if (attempts := self.attempts.get(key)) and attempts[0][1][0] <= gone:
            self._keep(key, [attempt for attempt in attempts if attempt[1][0] > gone])
        if held := self.held.get(key):
            for first in list(takewhile(lambda first: first <= gone, held)):
                if held[first][-1][1][0] >= gone:
                    del held[first]
            if not held:
                del self.held[key]

    def _keep(self, key: Hashable, attempts: list[_Attempt]) -> None:
        if attempts:
            self.attempts[key] = attempts
        else:
            self.attempts.pop(key, None)

    def _compile_take(self, slot: int) -> Callable[..., Tags | None]:
        plan, writer = self._plan, Writer(self._context, "take_row", "tags, e, recent")
        if condition := plan.conditions.get(slot):
            compiler = Compiler(writer, self.rows.bindings | tag_bindings(self._context, condition))
            writer.line(f"if not {compiler.test(condition)}: return None")
        own = f"{writer.constant(extended)}(tags[{slot}], e)" if slot in plan.groups else "e"
        writer.line(
            f"return {''.join(f'{own}, ' if i == slot else f'tags[{i}], ' for i in range(plan.slots))}"
        )
        return writer.compile()

    def _compile_outlook(self) -> Callable[..., Hashable] | None:
        """All that an attempt's future depends on."""
        written, reads = self._written, tuple(leaf for leaf in self._reads if leaf.slot != RECENT)
        if written.all_matches:
            return None
        writer = Writer(self._context, "outlook", "state, first, tags")
        compiler = Compiler(writer, tag_bindings(self._context, reads))
        parts = ["state", *(compiler.group_key(compiler.value(leaf)) for leaf in reads)]
        for leaf in reads:
            if (
                isinstance(leaf.pick, int) and leaf.pick > 0
            ):  # Which row comes to have this index is still open.
                parts.append(
                    f"tags[{leaf.slot}] and tags[{leaf.slot}][1] <= {leaf.pick} and tags[{leaf.slot}][1]"
                )
        start_matters = written.interval or self.rows.removes or written.skip != "past last row"
        writer.line(f"return {', '.join(parts)}, {'first[0]' if start_matters else ''}")
        return writer.compile()

    def _write_measures(self, writer: Writer) -> Bindings:
        plan = self._plan
        measures = tuple(plan.measures.values())
        compiler = Compiler(writer, self.rows.bindings | tag_bindings(self._context, measures))
        totals = [leaf for leaf in leaves_in(measures) if isinstance(leaf, Total)]
        writer.line("last = e")
        for slot in sorted({total.slot for total in totals}):
            own = [total for total in totals if total.slot == slot]
            grouping, held = (
                Grouping((), (), [total.aggregate for total in own], Mode.FOLDED),
                f"tags[{slot}]",
            )
            rows = f"{held}[0][:{held}[1]]" if slot in plan.groups else f"[{held}]"
            writer.line("groups = {}")
            with writer.block(f"for e in {rows} if {held} else ()"):
                grouping.write_add(compiler, "e[0]")
            writer.line(f"totals{slot} = groups.get(()) or {grouping.new_group(writer)}")
            results = grouping.result_bindings(writer, f"totals{slot}")
            compiler.bindings |= {total: results[total.aggregate] for total in own}
        writer.line("e = last")
        values: dict[Any, Any] = {
            Measure(plan.id, name): compiler.value(expr) for name, expr in plan.measures.items()
        }
        return values
