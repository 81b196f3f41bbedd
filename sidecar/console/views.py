"""The console's files, and the JSON behind each of its pages."""

import asyncio
import re
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from sidecar.api.backend import Backend, Refusal, SeenFields
from sidecar.api.bodies import Bodies
from sidecar.api.fields import summarise_fields
from sidecar.api.json_api import method_handler
from sidecar.api.management import list_queries
from sidecar.api.registry import declared_fields, has_auto_field, open_targets
from sidecar.config.schema import Dialect, Query, Target
from sidecar.console import vocabulary
from sidecar.console.overview import absences, build_overview, similar_name
from sidecar.console.preview import Draft, Previewer
from sidecar.console.problems import find_problems
from sidecar.console.rates import RateMeter
from sidecar.pipeline.queries import TARGET, template_pattern
from sidecar.pipeline.rules import RuleError
from sidecar.server.additions import Additions

STATIC = "/static/"
# The hash is that of no text: the chart library adds its rules to an empty style element.
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "style-src 'self' 'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SHOWN_RECORDS = 30
_FRESH_SECONDS = 0.4
_TIME_SHARE = 0.01
"""The most that the overview may take of the server's time, however many consoles are open."""


def _serving(path: Path) -> Handler:
    async def serve(request: web.Request) -> web.FileResponse:
        return web.FileResponse(
            path, headers={"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
        )

    return serve


def _files() -> list[web.RouteDef]:
    folder, plotly = Path(__file__).with_name("static"), find_spec("plotly")
    paths = list(folder.iterdir())
    if plotly and plotly.origin:
        paths.append(Path(plotly.origin).with_name("package_data") / "plotly.min.js")
    return [
        web.get("/", _serving(folder / "index.html")),
        *(web.get(STATIC + p.name, _serving(p)) for p in paths),
    ]


class Console:
    def __init__(self, backend: Backend) -> None:
        self.previewer = Previewer()
        self._backend = backend
        self._meter = RateMeter()
        self._latest, self._fresh_until = msgspec.Raw(), 0.0
        self._additions: Additions | None = None
        self._looking = asyncio.Lock()

    def routes(self, bodies: Bodies) -> list[web.RouteDef]:
        views = self.overview, self.query, self.target, self.vocabulary
        return [
            *_files(),
            *(web.get(f"/v1/{view.__name__}", method_handler(bodies, view)) for view in views),
            web.post("/v1/preview", method_handler(bodies, self.preview)),
        ]

    async def overview(self) -> msgspec.Raw:
        async with self._looking:
            began, catalog = time.thread_time(), await self._backend.catalog()
            if time.monotonic() >= self._fresh_until or catalog.additions != self._additions:
                status, fields = await self._backend.status(), await self._backend.fields()
                flows = self._meter.measure(status, time.monotonic())
                overview = build_overview(catalog, status, fields, flows, time.time_ns() // 1_000_000)
                overview.problems = find_problems(overview)
                self._latest, self._additions = msgspec.Raw(msgspec.json.encode(overview)), catalog.additions
                rest = (time.thread_time() - began) / _TIME_SHARE
                self._fresh_until = time.monotonic() + min(max(_FRESH_SECONDS, rest), 5)
            return self._latest

    async def query(self, name: str, after: int = 0) -> dict[str, Any]:
        """With the recent results from the time `after` on."""
        catalog = await self._backend.catalog()
        listed = next((query for query in list_queries(catalog) if name in (query.name, query.entry)), None)
        if listed is None:
            raise Refusal(f"there is no query {name}")
        results = [result for result in await self._backend.recent(name) if result.time >= after]
        return {
            "listed": listed,
            "running": catalog.running.get(name),
            "path": catalog.path,
            "results": results,
        }

    async def target(self, name: str) -> dict[str, Any]:
        catalog, seen = await self._backend.catalog(), (await self._backend.fields()).get(name)
        return {
            "is_open": name in open_targets(catalog),
            "auto_field": has_auto_field(catalog, name),
            "fields": summarise_fields(catalog, name, seen or SeenFields()),
            "records": (await self._backend.sample(name))[-_SHOWN_RECORDS:],
        }

    async def vocabulary(self) -> dict[str, Any]:
        catalog, seen = await self._backend.catalog(), await self._backend.fields()
        targets = {
            name: {
                field.name: field.type
                for field in summarise_fields(catalog, name, seen.get(name, SeenFields()))
            }
            for name in sorted({*open_targets(catalog), *seen})
        }
        return {"targets": targets, "tables": list(catalog.tables), "functions": vocabulary.functions()}

    async def preview(
        self, sql: str, dialect: Dialect | None = None, targets: str | None = None
    ) -> dict[str, Any]:
        """A template is tried on the first target that it matches."""
        catalog, seen = await self._backend.catalog(), await self._backend.fields()
        if TARGET in sql:
            sql = sql.replace(TARGET, _first_match(Query(sql=sql, targets=targets), sorted(seen)))
        named = seen.keys() & set(re.findall(r"\w+", sql))
        draft = Draft(
            Query(sql=sql, dialect=dialect),
            replace(catalog, queries={}, running={}, additions=Additions()),
            {name: Target(fields={**declared_fields(catalog, name)}) for name in named},
            {name: await self._backend.sample(name) for name in named},
        )
        outcome = await self.previewer.run(draft)
        return {
            "outcome": outcome,
            "absences": absences(outcome.reads, outcome.stats.missing if outcome.stats else {}, seen),
            "silent": {name: similar_name(name, seen) for name in outcome.reads if name not in seen},
        }


def _first_match(template: Query, targets: list[str]) -> str:
    try:
        return next(filter(template_pattern("draft", template).matches, targets), TARGET)
    except RuleError as error:
        raise Refusal(str(error)) from None
