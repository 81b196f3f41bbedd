"""The whole pipeline at one moment: tags, targets, queries and outputs, with their flows."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from sidecar.api.backend import Catalog, SeenFields, Status
from sidecar.api.management import ListedQuery, list_queries
from sidecar.api.registry import open_targets
from sidecar.console.rates import Flow, Flows
from sidecar.engine.emission import QueryStats
from sidecar.records.projection import escaped
from sidecar.suggest import nearest

POOL = "(fetch pool)"
PRINTED = "(server's stdout)"
_MOST_DROPS = 50
_LONGEST_COMPARED = 200


class TagView(Struct):
    name: str
    flow: Flow
    last_seen: int
    route: str | None
    targets: list[str]
    outputs: list[str]


class TargetView(Struct):
    name: str
    flow: Flow
    is_open: bool
    queries: list[str]
    fields: int


class Absence(Struct):
    """A field that a query reads and records lack."""

    field: str
    target: str
    skipped: int
    never_seen: bool
    nearest: str | None


class QueryView(Struct):
    name: str
    entry: str
    in_config: bool
    suspended: bool
    group: str | None
    targets: list[str]
    feeds: list[str]
    outputs: list[str]
    received: Flow
    absences: list[Absence]
    mismatched: int
    filtered: int
    late: int
    dropped: dict[str, int]
    rows: Flow
    state_bytes: int
    next_due: int | None


class OutputView(Struct):
    name: str
    type: str
    flow: Flow | None = None
    queued_bytes: int = 0
    failures: int = 0
    error: str | None = None
    busy_seconds: float = 0


class Drop(Struct):
    reason: str
    kind: str
    name: str
    flow: Flow


class Problem(Struct):
    severe: bool
    kind: str
    name: str
    text: str
    hint: str


class Overview(Struct):
    now: int
    started: int
    unready: str | None
    gauges: dict[str, int]
    flows: dict[str, Flow]
    tags: list[TagView]
    targets: list[TargetView]
    queries: list[QueryView]
    outputs: list[OutputView]
    drops: list[Drop]
    problems: list[Problem] = []


def build_overview(
    catalog: Catalog, status: Status, fields: dict[str, SeenFields], flows: Flows, now: int
) -> Overview:
    queries = [_query(listed, catalog, status, fields, flows) for listed in list_queries(catalog)]
    drops = [Drop(key[1], key[2], key[3], flows(*key)) for key in flows.totals if len(key) == 4]
    return Overview(
        now=now,
        started=status.started,
        unready=status.unready,
        gauges=status.gauges,
        flows={name: flows(name) for name in ("in", "rows", "delivered", "dropped")},
        tags=[
            TagView(name, flows("tag", name), tag.last_seen, tag.route, tag.targets, tag.outputs)
            for name, tag in sorted(status.tags.items())
        ],
        targets=list(_targets(catalog, status, fields, flows)),
        queries=queries,
        outputs=list(_outputs(catalog, status, flows)),
        drops=sorted(drops, key=lambda drop: (not drop.flow.rate, -drop.flow.total))[:_MOST_DROPS],
    )


def _targets(
    catalog: Catalog, status: Status, fields: dict[str, SeenFields], flows: Flows
) -> Iterator[TargetView]:
    readers: dict[str, list[str]] = {}
    for name, query in catalog.running.items():
        for target in query.reads:
            readers.setdefault(target, []).append(name)
    feeders: dict[str, list[Flow]] = {}
    for name, tag in status.tags.items():
        for target in tag.targets:
            feeders.setdefault(target, []).append(flows("tag", name))
    opened = set(open_targets(catalog))
    for name in sorted(opened | fields.keys()):
        flow = (
            flows("target", name) if name in readers else _sum([flows("api", name), *feeders.get(name, ())])
        )
        count = len(fields[name].kinds) if name in fields else 0
        yield TargetView(name, flow, name in opened, readers.get(name, []), count)


def _sum(flows: list[Flow]) -> Flow:
    rate = None if flows[0].rate is None else sum(flow.rate or 0 for flow in flows)
    return Flow(sum(flow.total for flow in flows), rate)


def _query(
    listed: ListedQuery, catalog: Catalog, status: Status, fields: dict[str, SeenFields], flows: Flows
) -> QueryView:
    name, running = listed.name, catalog.running.get(listed.name)
    stats = status.queries.get(name) or QueryStats()
    sinks = [*running.outputs, *[POOL] * running.pooled, *[PRINTED] * running.printed] if running else []
    return QueryView(
        name=name,
        entry=listed.entry,
        in_config=listed.in_config,
        suspended=listed.suspended,
        group=running.group if running else listed.options.group,
        targets=listed.targets,
        feeds=running.feeds if running else [],
        outputs=sinks,
        received=flows("received", name),
        absences=absences(running.reads if running else {}, stats.missing, fields),
        mismatched=stats.mismatched,
        filtered=stats.filtered,
        late=stats.late,
        dropped=stats.dropped,
        rows=flows("rows", name),
        state_bytes=stats.state_bytes,
        next_due=stats.next_due,
    )


def absences(
    reads: dict[str, list[str]], skipped: dict[str, int], fields: dict[str, SeenFields]
) -> list[Absence]:
    """Skips alone would miss a misspelt field that reads as NULL, so the samples are asked too."""
    found, uncounted = [], dict(skipped)
    for target, names in reads.items():
        arriving = fields[target].kinds if target in fields else {}
        for name in names:
            never_seen = bool(arriving) and name not in arriving and _is_unknown(name, tuple(arriving))
            if never_seen or name in uncounted:
                similar = similar_name(name, arriving) if never_seen else None
                found.append(Absence(name, target, uncounted.pop(name, 0), never_seen, similar))
    return found + [Absence(name, "", count, False, None) for name, count in uncounted.items()]


@lru_cache(maxsize=1024)
def _is_unknown(name: str, arriving: tuple[str, ...]) -> bool:
    """Samples hold only the first item of an array, and a query may spell punctuation as `_`."""
    name = name.partition(".$")[0]
    return escaped(name) not in map(escaped, arriving)


def similar_name(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    return _nearest(name[:_LONGEST_COMPARED], tuple(candidates), cutoff)


_nearest = lru_cache(maxsize=1024)(nearest)


def _outputs(catalog: Catalog, status: Status, flows: Flows) -> Iterator[OutputView]:
    for name, output in sorted(status.outputs.items()):
        yield OutputView(
            name,
            catalog.outputs.get(name, ""),
            flows("delivered", name),
            output.queued_bytes,
            flows("failures", name).total,
            output.last_error,
            output.busy_seconds,
        )
    if any(query.pooled for query in catalog.running.values()):
        yield OutputView(POOL, "for clients", queued_bytes=status.gauges["fetch_pool_bytes"])
    if any(query.printed for query in catalog.running.values()):
        yield OutputView(PRINTED, "STDOUT()")
