"""Starts, changes and stops the API as the config says. Without `api:`, nothing more is imported."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sidecar.api.backend import Backend
from sidecar.config.api import Api
from sidecar.server.core import Server

if TYPE_CHECKING:
    from sidecar.api.service import Service


class OpenBackend(Backend, Protocol):
    def close(self) -> None: ...


class ApiHost:
    def __init__(self, open_backend: Callable[[], OpenBackend]) -> None:
        self._open_backend = open_backend
        self._running: tuple[OpenBackend, Service] | None = None

    @classmethod
    def of(cls, server: Server, path: Path) -> ApiHost:
        def open_backend() -> OpenBackend:
            from sidecar.api.local import LocalBackend

            return LocalBackend(server, path)

        return cls(open_backend)

    @asynccontextmanager
    async def applying(self, options: Api | None) -> AsyncIterator[None]:
        """Around the server's start or reload. If either a port or the server fails, nothing changes."""
        if options is None:
            yield
            await self.close()
            return
        from sidecar.api.service import Service, addresses_of

        with ExitStack() as on_failure:
            bound = {
                address: on_failure.enter_context(_listen(*address))
                for address in addresses_of(options)
                if not (self._running and address in self._running[1].sites)
            }
            async with self._running[1].registry.lock if self._running else nullcontext():
                yield
            on_failure.pop_all()
        if not self._running:
            backend = self._open_backend()
            self._running = backend, Service(backend, options)
        await self._running[1].apply(options, bound)

    async def close(self) -> None:
        if self._running:
            (backend, service), self._running = self._running, None
            await service.close()
            backend.close()


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError) as error:
        raise OSError(f"api.{option}: cannot listen on {host}:{port}: {error}") from None
