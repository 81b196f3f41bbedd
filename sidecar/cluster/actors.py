"""What runs in Ray's workers. An actor starts empty, also after a restart, until it is given a setup."""

import asyncio
import gc
import logging
import os
from collections import deque
from typing import Any, NamedTuple

from ray.exceptions import RayError

from sidecar.api.backend import Unavailable
from sidecar.api.local import LocalBackend
from sidecar.cluster.servers import MergerServer, ShardServer
from sidecar.cluster.setups import Setup
from sidecar.config.load import LoadedConfig
from sidecar.server import logs
from sidecar.server.additions import Additions
from sidecar.server.core import Server
from sidecar.server.process import REFUSALS, tune_process

_log = logging.getLogger(__name__)


class Pulse(NamedTuple):
    version: int = 0
    """Of its setup, or 0 before the first."""
    unready: str | None = None
    lines: tuple[tuple[int, str, object], ...] = ()
    """What it has logged since the last pulse: level, text and kind."""
    lags: tuple[int, ...] = ()


class _Relay(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[tuple[int, str, object]] = deque(maxlen=1000)

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.levelno, self.format(record), logs.kind_of(record)))


class _Actor[Running: Server]:
    def __init__(self) -> None:
        tune_process()
        self._relay = _Relay()
        logs.send_to(self._relay)
        self._server: Running | None = None
        self._backend: LocalBackend | None = None
        self._version = 0
        self._has_tried = False

    def _create(self, loaded: LoadedConfig, *links: Any) -> Running:
        raise NotImplementedError

    @property
    def _running(self) -> Running:
        if not self._server:
            raise Unavailable("it is starting")
        return self._server

    async def configure(self, setup: Setup, *links: Any) -> Additions:
        """Start or reload. Raises ValueError, having changed nothing."""
        if setup.version != self._version:
            try:
                loaded = setup.load()
                await (self._server.reload(loaded) if self._server else self._start(loaded, links))
            except REFUSALS as error:
                raise ValueError(str(error)) from None
            self._version = setup.version
            if loaded.config.api and not self._backend:
                self._backend = LocalBackend(self._running, setup.path)
            elif self._backend and not loaded.config.api:
                self._backend.close()
                self._backend = None
        await self._running.durable()
        return self._running.additions

    async def _start(self, loaded: LoadedConfig, links: tuple[Any, ...]) -> None:
        if self._has_tried:
            os._exit(1)  # a server that failed half way is not safe to start again; Ray makes a new process
        self._has_tried = True
        server = self._create(loaded, *links)
        await server.start()
        server.crashed.add_done_callback(self._crash)
        self._server = server
        gc.freeze()

    def _crash(self, crashed: asyncio.Future[BaseException]) -> None:
        _log.critical("cannot go on, and will be started again", exc_info=crashed.result())
        asyncio.get_running_loop().call_later(1, os._exit, 1)  # time for a pulse to fetch that line

    async def pulse(self) -> Pulse:
        lines = self._relay.lines
        unready = self._server.unready if self._server else "it is starting"
        return Pulse(self._version, unready, tuple(lines.popleft() for _ in range(len(lines))))

    async def ask(self, method: str, *args: Any) -> Any:
        """Call a method of the API's `Backend`."""
        if not self._backend:
            raise Unavailable("it is starting")
        return await getattr(self._backend, method)(*args)


class ShardActor(_Actor[ShardServer]):
    def _create(self, loaded: LoadedConfig, *links: Any) -> ShardServer:
        index, self._merger = links
        return ShardServer(loaded, index, self._deliver)

    async def _deliver(self, *args: Any) -> Any:
        try:
            return await self._merger.deliver.remote(*args)
        except RayError as error:
            _log.warning("keeps its shipments until the merger takes them: %s", type(error).__name__)
            await asyncio.sleep(0.5)
            return None

    async def prepare(self, setup: Setup) -> None:
        try:
            await self._running.prepare(setup.load())
        except REFUSALS as error:
            raise ValueError(str(error)) from None

    async def stop(self) -> bool:
        """Whether the merger has all that this shard ever received."""
        await self._running.stop()
        return self._running.is_drained


class MergerActor(_Actor[MergerServer]):
    def _create(self, loaded: LoadedConfig, *links: Any) -> MergerServer:
        return MergerServer(loaded)

    async def pulse(self) -> Pulse:
        return (await super().pulse())._replace(lags=tuple(self._server.lags() if self._server else ()))

    async def deliver(self, *args: Any) -> Any:
        return await self._server.deliver(*args) if self._server else None

    async def catch_up(self) -> None:
        await self._running.catch_up()

    async def stop(self) -> None:
        await self._running.stop()
