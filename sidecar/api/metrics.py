"""The server's status in Prometheus's text format, and the two probes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from aiohttp import web

from sidecar.api.backend import Backend, Status
from sidecar.counters import Labels

MOST_SERIES = 1000
"""Per metric. Later ones are added up under the label value `(other)`."""
_LONGEST_LABEL = 200
_ALWAYS_SHOWN = "dead_letters", "internal_errors", "checkpoint_failures"
"""From zero, so that an alert on their increase sees the first one too."""

type Series = Mapping[Labels, float]


def monitoring_routes(backend: Backend) -> list[web.RouteDef]:
    async def metrics(request: web.Request) -> web.Response:
        from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

        return web.Response(
            body=exposition(await backend.status()), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        reason = await backend.unready()
        return web.Response(text=f"{reason or 'ready'}\n", status=503 if reason else 200)

    return [web.get("/metrics", metrics), web.get("/healthz", health), web.get("/readyz", readiness)]


def exposition(status: Status) -> bytes:
    from prometheus_client import Metric, generate_latest

    class Families:
        def collect(self) -> Iterator[Metric]:
            for kind, families in ("counter", _counters(status)), ("gauge", _gauges(status)):
                for name, series in sorted(families.items()):
                    family = Metric("sidecar_" + re.sub(r"\W", "_", name), name.replace("_", " "), kind)
                    for labels, value in _bounded(series).items():
                        family.add_sample(family.name + "_total" * (kind == "counter"), dict(labels), value)
                    yield family

    return generate_latest(Families())


def _bounded(series: Series) -> Series:
    """Series keep the order in which they began, so each stays on one side of the limit."""
    bounded, items = Counter[Labels](), iter(series.items())
    for labels, value in islice(items, MOST_SERIES):
        bounded[tuple((key, text[:_LONGEST_LABEL]) for key, text in labels)] += value  # type: ignore[assignment]
    for labels, value in items:
        bounded[tuple((key, text if key == "reason" else "(other)") for key, text in labels)] += value  # type: ignore[assignment]
    return bounded


def _by(label: str, parts: Mapping[str, object], attribute: str) -> Series:
    return {((label, name),): getattr(part, attribute) for name, part in parts.items()}


def _counters(status: Status) -> dict[str, Series]:
    queries = status.queries
    zeros: dict[str, Series] = {name: {(): 0} for name in _ALWAYS_SHOWN}
    return {
        **zeros,
        **status.counters,
        "query_records": _by("query", queries, "received"),
        "query_mismatched_values": _by("query", queries, "mismatched"),
        "query_filtered_records": _by("query", queries, "filtered"),
        "query_late_records": _by("query", queries, "late"),
        "query_rows": _by("query", queries, "rows"),
        "query_skipped_records": {
            (("query", name), ("field", field)): count
            for name, stats in queries.items()
            for field, count in stats.missing.items()
        },
    }


def _gauges(status: Status) -> dict[str, Series]:
    outputs = status.outputs
    return {
        **{name: {(): value} for name, value in status.gauges.items()},
        "ready": {(): status.unready is None},
        "start_time_seconds": {(): status.started / 1000},
        "query_state_bytes": _by("query", status.queries, "state_bytes"),
        "output_queued_parcels": _by("output", outputs, "queued_parcels"),
        "output_queued_bytes": _by("output", outputs, "queued_bytes"),
        "output_busy_seconds": _by("output", outputs, "busy_seconds"),
        "output_up": {(("output", name),): output.last_error is None for name, output in outputs.items()},
    }
