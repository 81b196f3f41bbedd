"""`pattern [...]`: offers each event to the attempts that wait for it, and makes events of the matches."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sidecar.engine.codegen.code import stream_bindings
from sidecar.engine.codegen.expressions import Compiler, compile_function
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context
from sidecar.engine.patterns import steps
from sidecar.engine.patterns.matches import Matching, Tags, Timers, tag_bindings
from sidecar.engine.patterns.steps import Step
from sidecar.engine.periods import earliest, shift
from sidecar.engine.sources.base import Arrival, only_events, stream_window
from sidecar.engine.sources.reader import Reader
from sidecar.engine.views.base import Update
from sidecar.language import pattern_tree as nodes
from sidecar.language.clauses import split_equalities
from sidecar.language.pattern_tree import Part, PatternMatches
from sidecar.language.plan import Prior, Stream, sources_in
from sidecar.language.tree import Expr, Period, all_of, conjuncts, walk

_LONGEST_WAIT = 4e9


class PatternSource(Matching):
    saved = ("readers", "steps", "timers", "window", "found", "began", "work", "weigh_at", "serial", "priors")

    def __init__(self, context: Context, matches: PatternMatches) -> None:
        super().__init__(context, matches)
        self.readers = tuple(Reader(context, stream) for stream in matches.streams)
        self.window = stream_window(context, matches)
        self.removes, self.retains = self.window.removes, bool(matches.views)
        self.timers = Timers(lambda number, run: run in self.steps[number].runs)
        self.steps: tuple[Step, ...] = ()
        self.found: list[Tags] = []
        self.began = context.now
        self._awaited: list[tuple[nodes.Awaited, Step, bool]] = []
        root = self._build(matches.root)
        root.on_match, root.on_fail = lambda _, tags, __: self.found.append(tags), lambda _: None
        self._offer = {target: self._compile_offer(stream) for target, stream in matches.inputs.items()}
        reads = tuple(leaf.expr if isinstance(leaf, Prior) else leaf for leaf in matches.reads)
        self._event = self._compile_event(lambda _: tag_bindings(context, reads))
        root.start(0, (None,) * matches.slots)

    def set_timer(self, time: int, step: Step, run: int) -> None:
        self.timers.add(time, step.number, run)

    def push(self, target: str, arrivals: Iterable[Arrival], now: int) -> Iterator[Update]:
        return self._updates(self._offer[target](self._within_budget(only_events(arrivals)), self.found))

    def due(self) -> int | None:
        return earliest(self.timers.due(), self.window.due(), self.began if self.found else None)

    def expire(self, now: int) -> Iterator[Update]:
        if (due := self.window.due()) is not None and due <= now:
            yield from self.window.expire(now)
        for number, run in self._within_budget(self.timers.take(now)):
            self.steps[number].ring(run)
        yield from self._updates([None])

    def flush(self, now: int) -> Iterable[Update]:
        return self.window.flush(now)

    def _updates(self, pauses: Iterable[None]) -> Iterator[Update]:
        found, event, insert = self.found, self._event, self.window.insert
        for _ in pauses:
            for tags in found:
                self.serial += 1
                if update := insert(event(tags, None, self.serial, self.priors)):
                    yield update
            found.clear()

    def _build(self, part: Part) -> Step:
        step = self._step(part)
        step.number = len(self.steps)
        self.steps += (step,)
        return step

    def _step(self, part: Part) -> Step:
        match part:
            case nodes.Awaited():
                return self._awaiting(part, lasts=False)
            case nodes.Every(nodes.Awaited() as inner, ()):
                return self._awaiting(inner, lasts=True)
            case nodes.Every(inner):
                return steps.Every(self, self._build(inner), self._novelty(part) if part.distinct else None)
            case nodes.Interval(duration):
                return steps.Timer(self, self._deadline(duration, None))
            case nodes.At(crontab):
                return steps.Timer(self, lambda _: crontab.after(self._context.now))
            case nodes.Absent(inner):
                return steps.Absent(self, self._build(inner))
            case nodes.OneOf(parts):
                return steps.OneOf(self, *map(self._build, parts))
            case nodes.EachOf(parts):
                return steps.EachOf(self, list(map(self._build, parts)), list(map(_slots, parts)))
            case nodes.FollowedBy(first, then, most):
                return steps.FollowedBy(self, self._build(first), self._build(then), most, self._context.drop)
            case nodes.Repeat(inner, least, most, until):
                # Built first, so that an event which fits both ends the repeat and is not counted in it.
                ending = self._build(until) if until else None
                return steps.Repeat(self, self._build(inner), ending, (least, most), _slots(inner))
        assert isinstance(part, nodes.Guard)
        deadline = self._deadline(part.within, 1) if part.within else None
        test = part.condition
        condition = self._function(test, lambda c: c.convert(c.value(test), "boolean").text) if test else None
        return steps.Guard(self, self._build(part.part), deadline, part.most, condition)

    def _function(self, reads: object, write: Callable[[Compiler], str]) -> Callable[[Tags], Any]:
        return compile_function(self._context, tag_bindings(self._context, reads, "e"), write, "from_tags")

    def _awaiting(self, part: nodes.Awaited, lasts: bool) -> Step:
        theirs = tuple(other for _, other in _equalities(part, self._matches.inputs[part.target]))
        step = steps.Awaited(self, self._function(theirs, lambda compiler: compiler.joint_key(theirs)))
        self._awaited.append((part, step, lasts))
        return step

    def _deadline(self, duration: Expr, wait_for_null: int | None) -> Callable[[Tags], int | None]:
        context = self._context
        if isinstance(duration, Period):
            return lambda _: shift(context.now, duration)
        read = self._function(duration, lambda compiler: compiler.number(duration).text)

        def deadline(tags: Tags) -> int | None:
            seconds = read(tags)
            wait = wait_for_null if seconds is None else round(min(max(seconds, 0.001), _LONGEST_WAIT) * 1000)
            return wait and context.now + wait

        return deadline

    def _novelty(self, every: nodes.Every) -> Callable[[OrderedDict[Any, int], Tags], bool]:
        keys, period, context = every.distinct, every.forgets_after, self._context
        read = self._function(keys, lambda c: f"({', '.join(c.group_key(c.value(key)) for key in keys)})")

        def is_new(seen: OrderedDict[Any, int], tags: Tags) -> bool:
            while period and seen and next(iter(seen.values())) <= context.now:
                seen.popitem(last=False)
            if (key := read(tags)) in seen:
                return False
            seen[key] = shift(context.now, period) if period else 0
            return True

        return is_new

    def _compile_offer(self, stream: Stream) -> Callable[..., Iterator[None]]:
        """Every candidate is listed before any is woken, so that no attempt sees the event that began it."""
        writer = Writer(self._context, "offer", "events, found")
        compiler = Compiler(writer, stream_bindings(stream, "e"))
        awaited = [
            (part, writer.constant(step), lasts)
            for part, step, lasts in self._awaited
            if part.target == stream.target
        ]
        # When one event fits several parts, the most specific goes first, as in Esper.
        awaited.sort(key=lambda item: -len(_conditions(item[0])))
        with writer.block("for e in events"):
            for part, step, _ in awaited:
                key = (
                    compiler.joint_key(own for own, _ in pairs)
                    if (pairs := _equalities(part, stream))
                    else "()"
                )
                local = all_of([item for item in _conditions(part) if sources_in(item) <= {stream.id}])
                writer.line(
                    f"{step}_runs = {compiler.test(local) if local else True} and {step}.waiting.get({key})"
                )
                writer.line(f"{step}_runs = list({step}_runs.items()) if {step}_runs else ()")
            for part, step, lasts in awaited:
                rest = all_of([item for item in _conditions(part) if not sources_in(item) <= {stream.id}])
                test = compiler.extended(tag_bindings(self._context, rest)).test(rest) if rest else True
                tags = "".join(
                    "e, " if i == part.slot else f"tags[{i}], " for i in range(self._matches.slots)
                )
                with (
                    writer.block(f"for run, tags in {step}_runs"),
                    writer.block(f"if run in {step}.runs and {test}"),
                ):
                    writer.line("" if lasts else f"{step}.stop(run)")
                    writer.line(f"{step}.on_match(run, ({tags}), {not lasts})")
            writer.line("if found: yield")
        return writer.compile()


def _conditions(part: nodes.Awaited) -> list[Expr]:
    return conjuncts(all_of(part.conditions))


def _equalities(part: nodes.Awaited, stream: Stream) -> tuple[tuple[Expr, Expr], ...]:
    return split_equalities(_conditions(part), {stream.id})[0]


def _slots(part: Part) -> list[int]:
    awaited = (found for found in walk(part) if isinstance(found, nodes.Awaited))
    return sorted({found.slot for found in awaited if found.slot is not None})
