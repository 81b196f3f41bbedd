"""Results that would reach nothing, and parts of a config that nothing uses."""

from collections.abc import Iterator

from sidecar.pipeline.queries import SAMPLE_TARGET, TARGET, PlannedQuery, plan_entry
from sidecar.pipeline.rules import Fault
from sidecar.pipeline.wiring import Wiring
from sidecar.routing.names import NameTemplate
from sidecar.suggest import did_you_mean


def dead_ends(wiring: Wiring) -> Iterator[Fault]:
    """With the API open there are none: results can be fetched, and readers may be added."""
    if wiring.rules.has_pool:
        return
    for query in _one_of_each(wiring):
        for key, cause in _dead_ends_of(query, wiring):
            yield Fault.at(("queries", query.entry, *key), cause.replace(SAMPLE_TARGET, TARGET))


def unused_parts(wiring: Wiring) -> Iterator[Fault]:
    """Harmless, but more often a slip than meant."""
    rules = wiring.rules
    used = {name for route in rules.routes for name in route.outputs}
    used.update(name for query in _one_of_each(wiring) for name in query.plan.intos)
    for name in rules.outputs:
        if name not in used:
            yield Fault.at(("outputs", name), "no route or INTO names this output")
    for route in wiring.router.routes:
        place = ("routes", route.index)
        if route.prefix and not route.pattern.may_match_after(route.prefix):
            yield Fault.at((*place, "remove_tag_prefix"), f"no tag of {route.pattern.text} starts with this")
        for name in filter(lambda name: "." in name, rules.routes[route.index].exclude):
            yield Fault.at(
                (*place, "exclude"), f'"{name}" removes a top-level key of that name, not a nested one'
            )
        for target in route.fixed_targets:
            if not rules.has_pool and not _is_read(target, wiring):
                yield Fault.at(place, _unread(target, wiring))


def _one_of_each(wiring: Wiring) -> Iterator[PlannedQuery]:
    for entry in wiring.rules.queries:
        yield plan_entry(entry, wiring.rules, SAMPLE_TARGET if entry in wiring.templates else None)


def _is_read(target: str, wiring: Wiring) -> bool:
    return target in wiring.readers or wiring.awaits(target) or SAMPLE_TARGET in target


def _unread(target: str, wiring: Wiring) -> str:
    return f'no query reads the target "{target}"{did_you_mean(target, wiring.readers)}'


def _dead_ends_of(query: PlannedQuery, wiring: Wiring) -> Iterator[tuple[tuple[str, ...], str]]:
    outputs = wiring.rules.outputs
    for name in sorted(query.plan.intos):
        if name not in outputs and not _is_read(name, wiring):
            hint = did_you_mean(name, [*outputs, *wiring.readers])
            yield ("sql",), f"INTO {name} names neither an output nor a target that a query reads{hint}"
    if query.loopback and not _is_read(query.loopback, wiring):
        yield ("group",), f"its results reach nothing: {_unread(query.loopback, wiring)}"
    if not query.is_routed:
        return
    tag = NameTemplate(query.tag.text.replace(SAMPLE_TARGET, TARGET), ["target"])
    routes = list(wiring.router.possible_routes(tag))
    fixed = [target for route in routes for target in route.fixed_targets]
    if any(route.outputs for route in routes) or any(_is_read(target, wiring) for target in fixed):
        return
    if not routes:
        cause = f"no route matches the tag {tag.text}"
    elif fixed:
        cause = _unread(fixed[0], wiring)
    else:
        cause = f"the tag {tag.text} matches {routes[0]}, which has neither outputs nor a fixed target"
    yield (), f"its results reach nothing: {cause}. Route the tag to an output, or add `api:` to fetch them"
