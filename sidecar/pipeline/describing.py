"""Where a tag's records and a query's results go, in words."""

from collections.abc import Iterator

from sidecar.cluster import splitting
from sidecar.engine.explain import explain
from sidecar.pipeline.queries import SAMPLE_TARGET, PlannedQuery, plan_entry
from sidecar.pipeline.wiring import Wiring
from sidecar.suggest import did_you_mean


def queries_named(name: str, wiring: Wiring) -> list[PlannedQuery]:
    """A query, or a template's instances. Raises ValueError."""
    if found := [query for query in wiring.queries.values() if name in (query.name, query.entry)]:
        return found
    if name in wiring.templates:
        return [plan_entry(name, wiring.rules, SAMPLE_TARGET)]
    raise ValueError(f'no query is named "{name}"{did_you_mean(name, [*wiring.queries, *wiring.templates])}')


def describe_query(query: PlannedQuery, wiring: Wiring, clustered: bool = False) -> Iterator[str]:
    yield f"query {query.name}"
    if pattern := wiring.templates.get(query.entry):
        yield f"  from the template {query.entry}, for targets that match {pattern.text}"
    if clustered:
        yield f"  in the cluster it {splitting.describe(query.plan, wiring.declared)}"
    yield from _indented(_results(query, wiring, set(wiring.readers)))
    yield ""
    yield explain(query.plan, wiring.declared).rstrip()


def describe_tag(tag: str, wiring: Wiring) -> Iterator[str]:
    destination = wiring.router.destination(tag)
    yield f"tag {tag}: {destination.route or 'no route matches'}"
    if destination.route:
        route = wiring.rules.routes[destination.route.index]
        for word, fields in ("only", route.include), ("without", route.exclude):
            if fields:
                yield f"  {word} the fields {', '.join(fields)}{' for targets' * route.whole_to_outputs}"
    yield from _outputs(destination.outputs, destination.output_tag)
    if destination.by_record:
        yield f"  -> the target that each record names: {destination.by_record.text}"
    for target in destination.targets:
        if wiring.awaits(target):
            wiring.open(target)
        yield from _indented(_target(target, wiring, set()))


def _outputs(names: tuple[str, ...], tag: str | None) -> Iterator[str]:
    return (f"  -> output {name}{f', tagged {tag}' if tag else ''}" for name in names)


def _target(name: str, wiring: Wiring, shown: set[str]) -> Iterator[str]:
    if name not in wiring.readers:
        yield f"-> target {name}, which no query reads{did_you_mean(name, wiring.readers)}"
        return
    yield f"-> target {name}"
    if name not in shown:
        shown.add(name)
        for reader in wiring.readers[name]:
            yield f"  -> query {reader}"
            yield from _indented(_indented(_results(wiring.queries[reader], wiring, shown)))


def _results(query: PlannedQuery, wiring: Wiring, shown: set[str]) -> Iterator[str]:
    for name in sorted(query.plan.intos):
        yield from [f"-> output {name}"] if name in wiring.rules.outputs else _target(name, wiring, shown)
    if query.loopback:
        yield from _target(query.loopback, wiring, shown)
    elif query.printed:
        yield "-> standard output"
    elif query.is_routed:
        routes = [r for r in wiring.router.possible_routes(query.tag) if r.outputs or r.fixed_targets]
        if not routes:
            fate = "they wait for a fetch" if wiring.rules.has_pool else "they are dropped"
            yield f"-> tag {query.tag.text}: no route takes the rows, so {fate}"
        for route in routes:
            yield f"-> tag {query.tag.text}: {route}"
            yield from _outputs(route.outputs, route.output_tag.text if route.output_tag else None)
            for target in route.fixed_targets:
                yield from _indented(_target(target, wiring, shown))


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return ("  " + line for line in lines)
