"""The server as a process: signals, systemd, logging and the interpreter's settings."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import uvloop

from sidecar import counters
from sidecar.allocator import keep_freed_blocks
from sidecar.api.host import ApiHost
from sidecar.config.load import ConfigError, load_config
from sidecar.server import logs, systemd
from sidecar.server.core import Server
from sidecar.store.frames import StateError

if TYPE_CHECKING:
    from sidecar.cluster.driver import Driver

_log = logging.getLogger(__name__)
REFUSALS = ConfigError, StateError, OSError, ValueError
_UNLIMITED = {"rate_key": None}


def serve(path: Path) -> NoReturn:
    handler = logs.install()
    tune_process()
    # Not uvloop.run, and no ordinary exit: both wait for threads that a plugin may have left hanging.
    with ExitStack() as resources:
        status = uvloop.new_event_loop().run_until_complete(_serve(path, handler, resources))
    handler.summarise(older_than=0)
    os._exit(status)


def tune_process() -> None:
    # After each system call, the journal's thread waits this long for a busy loop to give up the GIL.
    sys.setswitchinterval(0.002)
    # Window state is millions of small containers without cycles. Collecting often only rescans them.
    gc.set_threshold(100_000, 50, 100)
    keep_freed_blocks()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))


def _open(path: Path, resources: ExitStack) -> tuple[Server | Driver, ApiHost]:
    loaded = load_config(path)
    if loaded.config.cluster:
        from sidecar.cluster.launch import launch

        return launch(loaded, path, resources)
    server = Server(loaded, systemd.inherited_sockets())
    return server, ApiHost.of(server, path)


async def _serve(path: Path, handler: logs.Handler, resources: ExitStack) -> int:
    try:
        server, api = _open(path, resources)
        async with api.applying(server.loaded.config.api):
            await server.start()
    except REFUSALS as error:
        _log.error("%s", error)
        return 1
    gc.freeze()
    loop = asyncio.get_running_loop()
    stop, hangup = asyncio.Event(), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, stop.set)
    loop.add_signal_handler(signal.SIGHUP, hangup.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    server.crashed.add_done_callback(lambda _: stop.set())
    chores = [loop.create_task(_reload_on(hangup, server, api, path)), loop.create_task(_show_life(handler))]
    _announce_ready(server, "ready")
    await stop.wait()
    if server.crashed.done():
        _log.critical("the server cannot go on", exc_info=server.crashed.result())
        return 1
    systemd.notify("STOPPING=1")
    for chore in chores:
        chore.cancel()
    await api.close()
    await server.stop()
    _log.info("stopped")
    return 0


def _announce_ready(server: Server | Driver, word: str) -> None:
    status = f"{word}; queries: {len(server.rules.queries)}, outputs: {len(server.loaded.outputs)}"
    _log.info("%s", status)
    systemd.notify("READY=1", f"STATUS={status}")


async def _reload_on(hangup: asyncio.Event, server: Server | Driver, api: ApiHost, path: Path) -> None:
    while await hangup.wait():
        hangup.clear()
        systemd.notify_reloading()
        try:
            loaded = load_config(path)
            if loaded.config.cluster != server.loaded.config.cluster:
                raise ValueError("cluster can only change with a restart")
            async with api.applying(loaded.config.api):
                await server.reload(loaded)
        except Exception as error:
            counters.count("reloads", outcome="refused")
            unexpected = not isinstance(error, REFUSALS)
            _log.error("reload refused, nothing changed: %s", error, exc_info=unexpected, extra=_UNLIMITED)
            systemd.notify("READY=1", "STATUS=running on the previous config; the log says why")
        else:
            counters.count("reloads", outcome="applied")
            _announce_ready(server, "reloaded")


async def _show_life(handler: logs.Handler) -> None:
    watchdog = systemd.watchdog_interval()
    while True:
        if watchdog:
            systemd.notify("WATCHDOG=1")
        handler.summarise()
        await asyncio.sleep(min(watchdog or 5, 5))
