"""Which queries run under some rules, and which targets each one's results feed.

Queries and targets form a graph without cycles. A template gets an instance for each matching target
that the rules name, that another query feeds, or that is opened by its first record.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from graphlib import TopologicalSorter

from sidecar.config.schema import FieldType
from sidecar.pipeline.queries import (
    SAMPLE_TARGET,
    PlannedQuery,
    check_files,
    is_template,
    plan_entry,
    template_pattern,
)
from sidecar.pipeline.route_checks import route_faults
from sidecar.pipeline.rules import Fault, RuleError, Rules
from sidecar.routing.patterns import UNKNOWN, TagPattern
from sidecar.routing.router import Router

MOST_TEMPLATED_TARGETS = 1000


class Wiring:
    """Raises RuleError with every fault in the rules."""

    def __init__(self, rules: Rules, *, opens_files: bool = True) -> None:
        self.rules = rules
        self._opens_files = opens_files
        self.queries: dict[str, PlannedQuery] = {}
        self.readers: dict[str, list[str]] = {}
        """The queries that read each target."""
        self.feeds: dict[str, list[str]] = {}
        """The targets that each query's results may enter."""
        self.templates: dict[str, TagPattern] = {}
        self.opened: list[str] = []
        """Targets that have instances because a record came for them."""
        self._templated: set[str] = set()

        faults = list(route_faults(rules))
        self.router = Router(() if faults else rules.routes, rules.distinct_tags)
        for name, query in rules.queries.items():
            try:
                if is_template(query):
                    pattern = template_pattern(name, query)
                    self._plan(name, SAMPLE_TARGET)
                    self.templates[name] = pattern
                else:
                    self._add(self._plan(name))
            except RuleError as error:
                faults += error.faults
        routed = [target for route in self.router.routes for target in route.fixed_targets]
        fed = [target for targets in self.feeds.values() for target in targets]
        try:
            self._instantiate([*rules.targets, *routed, *fed])
        except RuleError as error:
            faults += error.faults
        if faults:
            raise RuleError(faults)

    @property
    def declared(self) -> Mapping[str, Mapping[str, FieldType]]:
        return {name: target.types for name, target in self.rules.targets.items()}

    def awaits(self, target: str) -> bool:
        """Whether a template matches `target` and has no instance for it yet."""
        return target not in self._templated and any(
            pattern.matches(target) for pattern in self.templates.values()
        )

    def open(self, target: str) -> None:
        """Add the templates' instances for `target`. Raises RuleError, changing nothing."""
        if len(self.opened) >= MOST_TEMPLATED_TARGETS:
            cause = f"templates already run for {MOST_TEMPLATED_TARGETS} targets, which is the limit"
            raise RuleError([Fault.at((), cause)])
        count, templated = len(self.queries), set(self._templated)
        try:
            self._instantiate([target])
        except RuleError:
            for name in list(self.queries)[count:]:
                self._remove(name)
            self._templated = templated
            raise
        self.opened.append(target)

    def upstream_first(self) -> list[str]:
        order = TopologicalSorter[str](dict.fromkeys(self.queries, ()))
        for name in self.queries:
            for reader in self._downstream(name):
                order.add(reader, name)
        return list(order.static_order())

    def _plan(self, entry: str, target: str | None = None) -> PlannedQuery:
        query = plan_entry(entry, self.rules, target)
        if self._opens_files:
            check_files(query)
        return query

    def _instantiate(self, targets: Iterable[str]) -> None:
        # A template skips what its own instances feed: `LOOPBACK(${target}_sum)` would never end.
        waiting = deque((target, frozenset[str]()) for target in targets)
        while waiting:
            target, makers = waiting.popleft()
            if not self.awaits(target):
                continue
            self._templated.add(target)
            for entry, pattern in self.templates.items():
                if entry not in makers and pattern.matches(target):
                    query = self._plan(entry, target)
                    self._add(query)
                    waiting.extend((fed, makers | {entry}) for fed in self.feeds[query.name])

    def _add(self, query: PlannedQuery) -> None:
        place = ("queries", query.entry)
        if query.name in self.queries:
            raise RuleError([Fault.at(place, f'two queries would be named "{query.name}"')])
        self.queries[query.name] = query
        for target in sorted(query.plan.targets):
            self.readers.setdefault(target, []).append(query.name)
        feeds = self.feeds[query.name] = []
        for target, via in self._certain_feeds(query):
            if loop := self._path(target, query.name):
                self._remove(query.name)
                steps = " -> ".join([f"query {query.name}", *via, *loop])
                raise RuleError([Fault.at(place, f"its results would circulate forever: {steps}")])
            feeds.append(target)
        if self._reuses_input_tag(query):
            self._remove(query.name)
            cause = (
                f"its input also has the tag {query.tag.text}, and would be taken for results that came back"
            )
            raise RuleError([Fault.at((*place, "tag"), cause)])
        # A tag made of values might match other routes too. Where that would loop, the rows are dropped.
        for route in self.router.possible_routes(query.tag) if query.is_routed else ():
            feeds += [target for target in route.fixed_targets if not self._path(target, query.name)]

    def _reuses_input_tag(self, query: PlannedQuery) -> bool:
        destination = self.router.destination(query.tag.with_each(UNKNOWN))
        relayed = query.is_routed and any(output in self.rules.relays for output in destination.outputs)
        return relayed and any(self._path(target, query.name) for target in destination.targets)

    def _remove(self, name: str) -> None:
        del self.feeds[name]
        for target in self.queries.pop(name).plan.targets:
            self.readers[target].remove(name)
            if not self.readers[target]:
                del self.readers[target]

    def _certain_feeds(self, query: PlannedQuery) -> Iterator[tuple[str, list[str]]]:
        for name in sorted(query.plan.intos):
            if name not in self.rules.outputs:
                yield name, []
        if query.loopback and query.plan.has_default_output:
            yield query.loopback, []
        route = self.router.destination(query.tag.with_each(UNKNOWN)).route
        for target in route.fixed_targets if query.is_routed and route else ():
            yield target, [f"tag {query.tag.text}", str(route)]

    def _downstream(self, name: str) -> Iterator[str]:
        return (reader for target in self.feeds[name] for reader in self.readers.get(target, ()))

    def _path(self, start: str, goal: str) -> list[str] | None:
        """The steps by which rows in the target `start` reach the query `goal`."""
        seen = {start}
        paths = deque([(start, [f"target {start}"])])
        while paths:
            target, path = paths.popleft()
            for reader in self.readers.get(target, ()):
                if reader == goal:
                    return [*path, f"query {goal}"]
                for fed in self.feeds[reader]:
                    if fed not in seen:
                        seen.add(fed)
                        paths.append((fed, [*path, f"query {reader}", f"target {fed}"]))
        return None
