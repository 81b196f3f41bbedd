"""The operators of a pattern. Each keeps the state of all its runs, under their numbers.

`start` begins a run and `stop` abandons one. A run reports to its parent through `on_match`, saying
whether it is over, or through `on_fail`. Once over, it has already let go of all it held.
A part that is started once for each run of its parent shares that run's number.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from itertools import product
from typing import Any, ClassVar, Protocol

from sidecar.engine.patterns.matches import Tags
from sidecar.engine.state import Stateful


class Surroundings(Protocol):
    work: int
    """The number of the latest run."""

    def set_timer(self, time: int, step: Step, run: int) -> None: ...


class Step(Stateful):
    saved: ClassVar[tuple[str, ...]] = ("runs",)
    on_match: Callable[[int, Tags, bool], None]
    on_fail: Callable[[int], None]
    number = 0

    def __init__(self, around: Surroundings, *parts: Step) -> None:
        self._around, self._parts = around, parts
        self.runs: dict[int, Any] = {}

    def start(self, run: int, tags: Tags) -> None:
        raise NotImplementedError

    def stop(self, run: int) -> None:
        if self.runs.pop(run, None) is not None:
            for part in self._parts:
                part.stop(run)

    def ring(self, run: int) -> None:
        """The run's timer is due."""
        self._fail(run)

    def _fail(self, run: int) -> None:
        self.stop(run)
        self.on_fail(run)

    def _follow(self, part: Step, matched: Callable[..., None], failed: Callable[[int], None]) -> None:
        part.on_match, part.on_fail = matched, failed


class Awaited(Step):
    """Runs wait under the values that an event must equal."""

    saved = ("runs", "waiting")

    def __init__(self, around: Surroundings, key: Callable[[Tags], Hashable]) -> None:
        super().__init__(around)
        self._key = key
        self.waiting: dict[Hashable, dict[int, Tags]] = {}

    def start(self, run: int, tags: Tags) -> None:
        # NULL equals nothing, so such a run need not be filed.
        if (key := self._key(tags)) is not None:
            self.runs[run] = key
            if key in self.waiting:
                self.waiting[key][run] = tags
            else:
                self.waiting[key] = {run: tags}

    def stop(self, run: int) -> None:
        if (key := self.runs.pop(run, None)) is not None:
            alike = self.waiting[key]
            del alike[run]
            if not alike:
                del self.waiting[key]


class Timer(Step):
    def __init__(self, around: Surroundings, when: Callable[[Tags], int | None]) -> None:
        super().__init__(around)
        self._when = when

    def start(self, run: int, tags: Tags) -> None:
        if (time := self._when(tags)) is not None:
            self.runs[run] = tags
            self._around.set_timer(time, self, run)

    def ring(self, run: int) -> None:
        self.on_match(run, self.runs.pop(run), True)


class Absent(Step):
    def __init__(self, around: Surroundings, part: Step) -> None:
        super().__init__(around, part)
        self._follow(part, self._matched, lambda _: None)

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = True
        self._parts[0].start(run, tags)
        self.on_match(run, tags, False)

    def _matched(self, run: int, tags: Tags, over: bool) -> None:
        if over:
            self._fail(run)


class Guard(Step):
    def __init__(
        self,
        around: Surroundings,
        part: Step,
        deadline: Callable[[Tags], int | None] | None,
        most: int | None,
        condition: Callable[[Tags], bool | None] | None,
    ) -> None:
        super().__init__(around, part)
        self._deadline, self._most, self._condition = deadline, most, condition
        self._follow(part, self._matched, self._fail)

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = 0
        if self._deadline and (time := self._deadline(tags)) is not None:
            self._around.set_timer(time, self, run)
        self._parts[0].start(run, tags)

    def _matched(self, run: int, tags: Tags, over: bool) -> None:
        passes = self._condition(tags) if self._condition else self.runs[run] != self._most
        if passes:
            self.runs[run] += 1
            if over:
                del self.runs[run]
            self.on_match(run, tags, over)
        elif over or passes is not None:
            self._fail(run)


class OneOf(Step):
    """A run's state is how many of the parts can still match."""

    def __init__(self, around: Surroundings, *parts: Step) -> None:
        super().__init__(around, *parts)
        for part in parts:
            self._follow(part, self._matched, self._failed)

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = len(self._parts)
        for part in self._parts:
            if run in self.runs:
                part.start(run, tags)

    def _matched(self, run: int, tags: Tags, over: bool) -> None:
        if over:
            self.stop(run)
        self.on_match(run, tags, over)

    def _failed(self, run: int) -> None:
        self.runs[run] -= 1
        if not self.runs[run]:
            self._fail(run)


class EachOf(Step):
    """A run's state is the parts that can still match, and each part's matches so far."""

    def __init__(self, around: Surroundings, parts: list[Step], slots: list[list[int]]) -> None:
        super().__init__(around, *parts)
        self._slots = slots
        for index, part in enumerate(parts):
            self._follow(part, partial(self._matched, index), self._fail)

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = (list(range(len(self._parts))), [[] for _ in self._parts])
        for part in self._parts:
            if run in self.runs:
                part.start(run, tags)

    def _matched(self, index: int, run: int, tags: Tags, over: bool) -> None:
        awaited, seen = self.runs[run]
        if over or isinstance(self._parts[index], Absent):
            awaited.remove(index)
        choices = [[tags] if other == index else found for other, found in enumerate(seen)]
        combinations = list(product(*choices)) if all(choices) else []
        if awaited != [index]:
            seen[index].append(tags)
        if not awaited:
            self.stop(run)
        for count, chosen in enumerate(combinations, 1):
            merged = list(tags)
            for theirs, slots in zip(chosen, self._slots, strict=True):
                for slot in slots:
                    merged[slot] = theirs[slot]
            if awaited and run not in self.runs:
                return
            self.on_match(run, tuple(merged), not awaited and count == len(combinations))


class _Spawning(Step):
    """Starts its last part many times in one run. A run's state ends with the numbers of those."""

    saved = ("runs", "owners")

    def __init__(self, around: Surroundings, spawned: Step, *parts: Step) -> None:
        super().__init__(around, *parts)
        self._spawned = spawned
        self.owners: dict[int, int] = {}

    def stop(self, run: int) -> None:
        for child in self.runs[run][-1] if run in self.runs else ():
            del self.owners[child]
            self._spawned.stop(child)
        super().stop(run)

    def _spawn(self, run: int, tags: Tags) -> None:
        child = self._around.work = self._around.work + 1
        self.owners[child] = run
        self.runs[run][-1][child] = None
        self._spawned.start(child, tags)

    def _owner(self, child: int, over: bool) -> int:
        if not over:
            return self.owners[child]
        run = self.owners.pop(child)
        del self.runs[run][-1][child]
        return run


class FollowedBy(_Spawning):
    """A run's state begins with whether the first part can still match."""

    def __init__(self, around: Surroundings, first: Step, then: Step, most: int | None, drop: Any) -> None:
        super().__init__(around, then, first)
        self._most, self._drop = most, drop
        self._follow(first, self._first_matched, self._first_failed)
        self._follow(then, self._matched, lambda child: self._check(self._owner(child, True)))

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = [True, {}]
        self._parts[0].start(run, tags)

    def _first_matched(self, run: int, tags: Tags, over: bool) -> None:
        state = self.runs[run]
        state[0] = not over
        if self._most is None or len(state[1]) < self._most:
            self._spawn(run, tags)
        else:
            self._drop("pattern_limit", 1, f"-[{self._most}]> already has that many attempts waiting")
            self._check(run)

    def _first_failed(self, run: int) -> None:
        self.runs[run][0] = False
        self._check(run)

    def _matched(self, child: int, tags: Tags, over: bool) -> None:
        run = self._owner(child, over)
        if over := not any(self.runs[run]):
            del self.runs[run]
        self.on_match(run, tags, over)

    def _check(self, run: int) -> None:
        if not any(self.runs[run]):
            self._fail(run)


class Every(_Spawning):
    """A run's state begins with the tags that it started with and, if distinct, the keys it has seen."""

    def __init__(
        self, around: Surroundings, part: Step, is_new: Callable[[OrderedDict[Any, int], Tags], bool] | None
    ) -> None:
        super().__init__(around, part)
        self._is_new = is_new
        self._follow(part, self._matched, self._failed)

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = (tags, OrderedDict() if self._is_new else None, {})
        self._spawn(run, tags)

    def _matched(self, child: int, tags: Tags, over: bool) -> None:
        run = self._owner(child, over)
        beginning, seen, _ = self.runs[run]
        self._spawn(run, beginning)
        if not self._is_new or self._is_new(seen, tags):
            self.on_match(run, tags, False)

    def _failed(self, child: int) -> None:
        run = self._owner(child, True)
        beginning, seen, _ = self.runs[run]
        if seen:
            seen.clear()
        self._spawn(run, beginning)


class Repeat(_Spawning):
    """A run's state begins with the tags that it started with, and the matches so far."""

    def __init__(
        self,
        around: Surroundings,
        part: Step,
        until: Step | None,
        bounds: tuple[int, int | None],
        slots: list[int],
    ) -> None:
        super().__init__(around, part, *filter(None, [until]))
        (self._least, self._most), self._slots = bounds, slots
        self._follow(part, self._matched, lambda child: self._fail(self._owner(child, True)))
        if until:
            self._follow(until, self._ended, self._fail)

    def start(self, run: int, tags: Tags) -> None:
        self.runs[run] = [tags, 0, [[] for _ in self._slots], {}]
        for until in self._parts:
            until.start(run, tags)
        self._spawn(run, tags)

    def _matched(self, child: int, tags: Tags, over: bool) -> None:
        run = self.owners[child]
        state = self.runs[run]
        state[1] += 1
        for slot, events in zip(self._slots, state[2], strict=True):
            if held := tags[slot]:
                events += held[0][: held[1]] if type(held[0]) is list else [held]
        full = state[1] == self._most
        if over or full:
            self._spawned.stop(child)
            self._owner(child, True)
        if full and self._least == self._most:
            self._ended(run, tags, True)
        elif over and not full:
            self._spawn(run, state[0])

    def _ended(self, run: int, tags: Tags, over: bool) -> None:
        _, count, collected, _ = self.runs[run]
        if count < self._least:
            self._fail(run)
            return
        self.stop(run)
        merged = list(tags)
        for slot, events in zip(self._slots, collected, strict=True):
            merged[slot] = (events, len(events)) if events else None
        self.on_match(run, tuple(merged), True)
