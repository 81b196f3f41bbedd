"""The two HTTP servers in front of a backend."""

import asyncio
import logging
import socket

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.api.backend import Backend
from sidecar.api.bodies import Bodies
from sidecar.api.guard import Guard
from sidecar.api.json_api import norikra_routes
from sidecar.api.management import Management
from sidecar.api.metrics import monitoring_routes
from sidecar.api.norikra import Norikra
from sidecar.api.registry import Registry
from sidecar.api.rpc import Rpc
from sidecar.config.api import Api
from sidecar.config.section import size_in_bytes
from sidecar.console.views import STATIC, Console

_log = logging.getLogger(__name__)
_PUBLIC = "/", "/healthz", "/readyz"
_PATIENCE = 0.2
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Server": "sidecar"}

type Address = tuple[str, int, str]
"""The host, the port and the option that names the port."""


def addresses_of(options: Api) -> list[Address]:
    return [(options.bind, options.port, "port"), (options.bind, options.rpc_port, "rpc_port")]


class Service:
    def __init__(self, backend: Backend, options: Api) -> None:
        self.registry = Registry(backend)
        self.sites: dict[Address, web.SockSite] = {}
        self._guard, self._bodies = Guard(options), Bodies(0)
        norikra = Norikra(backend, self.registry)
        self._console = Console(backend)
        routes = [
            *norikra_routes(norikra, self._bodies),
            *monitoring_routes(backend),
            *Management(backend, self.registry).routes(self._bodies),
            *self._console.routes(self._bodies),
        ]
        self._runners = {
            "port": self._runner(routes),
            "rpc_port": self._runner(Rpc(norikra, self._bodies).routes()),
        }

    def _runner(self, routes: list[web.RouteDef]) -> web.AppRunner:
        @web.middleware
        async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
            is_page = request.path in _PUBLIC or request.path.startswith(STATIC)
            self._guard.check(request, public=is_page and request.method in ("GET", "HEAD"))
            return await handler(request)

        async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(_HEADERS)
            response.headers.setdefault("Cache-Control", "no-store")

        app = web.Application(middlewares=[guarded])
        app.add_routes(routes)
        app.on_response_prepare.append(add_headers)
        return web.AppRunner(app, access_log=None, shutdown_timeout=_PATIENCE, read_bufsize=2**20)

    async def apply(self, options: Api, bound: dict[Address, socket.socket]) -> None:
        """`bound` has a socket for each of the addresses that is not among `sites`."""
        self._guard, self._bodies.limit = Guard(options), size_in_bytes(options.request_size_limit)
        self._console.previewer.stop()
        await self.registry.suspend_disallowed()
        for address in self.sites.keys() - addresses_of(options):
            await self.sites.pop(address).stop()
        for address, listening in bound.items():
            runner = self._runners[address[2]]
            if runner.server is None:
                await runner.setup()
            site = self.sites[address] = web.SockSite(runner, listening, backlog=socket.SOMAXCONN)
            await site.start()
            _log.info("%s: %s", "console and API" if address[2] == "port" else "Norikra's RPC", site.name)

    async def close(self) -> None:
        self._console.previewer.stop()
        await asyncio.gather(*(runner.cleanup() for runner in self._runners.values()))
