"""The calls under /v1 that `sidecar queries`, `sidecar tap` and the console share."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from sidecar.api.backend import Backend, Catalog, Refusal, Tapped
from sidecar.api.bodies import Bodies
from sidecar.api.export import as_yaml
from sidecar.api.json_api import method_handler
from sidecar.api.registry import Registry, targets_of
from sidecar.config.schema import Query

type ShortText = Annotated[str, msgspec.Meta(max_length=1000)]


class ListedQuery(msgspec.Struct):
    name: str
    entry: str
    """Its template's name, or its own."""
    in_config: bool
    suspended: bool
    targets: list[str]
    options: Query


def list_queries(catalog: Catalog) -> list[ListedQuery]:
    """A template is listed by its instances, or by itself while it has none."""
    added = catalog.additions
    entries = catalog.queries | added.queries
    listed = [
        ListedQuery(name, q.entry, q.entry in catalog.queries, False, list(q.reads), entries[q.entry])
        for name, q in catalog.running.items()
    ]
    for name in entries.keys() - {query.entry for query in listed}:
        in_config = name in catalog.queries
        targets = [] if in_config else targets_of(catalog, name)
        listed.append(ListedQuery(name, name, in_config, name in added.suspended, targets, entries[name]))
    return sorted(listed, key=lambda query: query.name)


class Management:
    def __init__(self, backend: Backend, registry: Registry) -> None:
        self._backend, self._registry = backend, registry

    def routes(self, bodies: Bodies) -> list[web.RouteDef]:
        return [
            web.get("/v1/queries", method_handler(bodies, self.queries)),
            web.get("/v1/export", method_handler(bodies, self.export)),
            web.post("/v1/save", method_handler(bodies, self.save)),
            web.post("/v1/tap", method_handler(bodies, self.tap)),
        ]

    async def queries(self) -> list[ListedQuery]:
        return list_queries(await self._backend.catalog())

    async def export(self) -> dict[str, str]:
        return {"yaml": as_yaml((await self._backend.catalog()).additions)}

    async def save(self, name: str, query: dict[str, Any], replace: bool = False) -> bool:
        """`query` has the keys of an entry under `queries:`."""
        try:
            checked = msgspec.convert(query, Query)
        except msgspec.ValidationError as error:
            raise Refusal(f"query {name}: {error}") from None
        await self._registry.add(name, checked, replace=replace)
        return True

    async def tap(self, watcher: ShortText, pattern: ShortText) -> Tapped:
        return await self._backend.tap(watcher, pattern)
