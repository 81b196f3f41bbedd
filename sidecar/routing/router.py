"""From a tag to its route. The first match wins."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sidecar import counters
from sidecar.config.schema import Route
from sidecar.routing.fields import Keep, field_filter
from sidecar.routing.names import NameTemplate, escape_target
from sidecar.routing.patterns import tag_pattern
from sidecar.values import Record

_log = logging.getLogger("sidecar")


class CompiledRoute:
    def __init__(self, index: int, route: Route) -> None:
        self.index = index
        self.pattern = tag_pattern(route.match)
        self.prefix = route.remove_tag_prefix
        self.target = None if route.target is None else NameTemplate(route.target, ["tag"])
        fixed = [self.target.text] if self.target and self.target.is_fixed else []
        self.fixed_targets = tuple(dict.fromkeys([*fixed, *route.copy_to]))
        self.outputs = route.outputs
        self.output_tag = None if route.output_tag is None else NameTemplate(route.output_tag, ["tag"])
        self.keep = field_filter(route.include, route.exclude)
        self.output_keep = None if route.whole_to_outputs else self.keep

    def __str__(self) -> str:
        return f"routes[{self.index}] (match: {self.pattern.text})"

    def stripped(self, tag: str) -> str:
        if self.prefix and tag.startswith(self.prefix):
            return tag.removeprefix(self.prefix).removeprefix(".")
        return tag


@dataclass(frozen=True, slots=True)
class Destination:
    """Where the incoming records of one tag go. Results feed only the route's fixed targets."""

    route: CompiledRoute | None
    targets: tuple[str, ...]
    by_record: NameTemplate | None = None
    """Names one more target for each record."""
    outputs: tuple[str, ...] = ()
    output_tag: str | None = None
    keep: Keep | None = None

    def targets_of(self, tag: str, records: Sequence[Record]) -> list[str | None]:
        """Each record's own target, or None where it lacks the field that names it."""
        assert self.route
        assert self.by_record
        template, tag = self.by_record, self.route.stripped(tag)
        values = list(map(template.values, records))
        names = {own: escape_target(template.fill(tag, own)) for own in set(values) if None not in own}
        return list(map(names.get, values))


class Router:
    def __init__(self, routes: Sequence[Route], most_tags: int) -> None:
        self.routes = [CompiledRoute(index, route) for index, route in enumerate(routes)]
        self._most_tags = most_tags
        self._memo: dict[str, Destination] = {}

    def destination(self, tag: str) -> Destination:
        return self._memo.get(tag) or self._remember(tag)

    def _remember(self, tag: str) -> Destination:
        if len(self._memo) >= self._most_tags:
            self._memo.clear()
            counters.count("tag_memo_overflows")
            message = "more than %d distinct tags (limits.distinct_tags): nothing is lost, but routing slows"
            _log.warning(message, self._most_tags, extra={"rate_key": "distinct_tags"})
        self._memo[tag] = destination = self._resolve(tag)
        return destination

    def _resolve(self, tag: str) -> Destination:
        route = next((route for route in self.routes if route.pattern.matches(tag)), None)
        if route is None:
            return Destination(None, (escape_target(tag),))
        targets, stripped = route.fixed_targets, route.stripped(tag)
        by_record = route.target if route.target and route.target.fields else None
        if route.target and route.target.reads_tag and not by_record:
            targets = tuple(dict.fromkeys([escape_target(route.target.fill(stripped)), *targets]))
        output_tag = route.output_tag.fill(stripped).strip(".") if route.output_tag else None
        return Destination(route, targets, by_record, route.outputs, output_tag or None, route.keep)

    def possible_routes(self, tag: NameTemplate) -> Iterator[CompiledRoute]:
        """The routes that results may take, whatever values their tag is given."""
        if not tag.is_fixed:
            yield from (route for route in self.routes if route.pattern.may_match_after(tag.prefix))
        elif route := self.destination(tag.text).route:
            yield route
