"""The backend for a server in this process."""

import logging
import os
import time
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path

from sidecar import counters
from sidecar.api.backend import (
    Catalog,
    Event,
    RecentResult,
    Refusal,
    RunningQuery,
    SeenFields,
    Status,
    TagStatus,
    Tapped,
    TimedRow,
    Unavailable,
)
from sidecar.api.plans import fields_read
from sidecar.api.samples import Samples
from sidecar.api.taps import Taps
from sidecar.pipeline.effects import Result
from sidecar.pipeline.queries import PlannedQuery
from sidecar.pipeline.wiring import Wiring
from sidecar.records.chunk import Chunk
from sidecar.routing.router import Destination
from sidecar.server import logs
from sidecar.server.additions import Additions
from sidecar.server.core import Server

_log = logging.getLogger(__name__)


def _now() -> int:
    return time.time_ns() // 1_000_000


class LocalBackend:
    def __init__(self, server: Server, path: Path) -> None:
        self._server, self._path, self._started = server, path, _now()
        self._samples, self._taps = Samples(), Taps()
        self._wiring = server.pipeline.wiring
        self._running: dict[str, RunningQuery] = {}
        self._routed = True
        server.chunk_watchers.append(self._see_chunk)
        server.result_watchers.append(self._see_result)

    def close(self) -> None:
        self._server.chunk_watchers.remove(self._see_chunk)
        self._server.result_watchers.remove(self._see_result)

    def _current(self) -> Wiring:
        """Lets go of what was gathered under rules that no longer hold."""
        old, new = self._wiring, self._server.pipeline.wiring
        if new is not old:
            self._wiring, self._running = new, {}
            if new.rules.routes != old.rules.routes:  # they may exclude more
                self._samples, self._taps = Samples(), Taps()
            texts = {name: query.text for name, query in new.queries.items()}
            self._samples.forget(
                targets=old.rules.targets.keys() - new.rules.targets.keys(),
                queries=[name for name, query in old.queries.items() if texts.get(name) != query.text],
            )
        return new

    def _see_chunk(self, chunk: Chunk, now: int) -> None:
        try:
            if self._routed:
                destination = self._current().router.destination(chunk.tag)
                counters.count("received_records", chunk.count(), tag=chunk.tag)
            else:
                destination = Destination(None, (chunk.tag,))
                counters.count("api_records", chunk.count(), target=chunk.tag)
            self._samples.see_chunk(chunk, destination, now, self._routed)
            if self._taps:
                self._taps.see_chunk(chunk, destination.keep, now)
        except Exception:
            _log.exception("could not sample records; they were processed all the same")

    def _see_result(self, result: Result) -> None:
        try:
            now, wiring = _now(), self._current()
            if (feeds := wiring.feeds.get(result.query)) is not None:
                fed = [target for target in feeds if target == result.into] if result.into else feeds
                self._samples.see_result(result, fed, now)
            if self._taps:
                self._taps.see_result(result, now)
        except Exception:
            _log.exception("could not sample results; they were sent all the same")

    async def catalog(self) -> Catalog:
        wiring, loaded = self._current(), self._server.loaded
        config = loaded.config
        for name in wiring.queries:
            if name not in self._running:
                self._running[name] = _describe(wiring.queries[name], wiring)
        return Catalog(
            path=str(self._path.absolute()),
            queries=config.queries,
            targets=config.targets,
            tables=config.tables,
            plugin_dirs=[str(loaded.base_dir / folder) for folder in config.plugin_dirs],
            outputs={name: output["type"] for name, output in config.outputs.items()},
            additions=self._server.additions,
            running=dict(self._running),
            routed_targets=[target for route in wiring.router.routes for target in route.fixed_targets],
        )

    async def change(self, additions: Additions) -> None:
        try:
            self._server.set_additions(additions)
        except ValueError as error:
            raise Refusal(str(error)) from None
        await self._server.durable()

    async def send(self, target: str, records: Buffer, sender: str) -> None:
        if reason := self._server.unready:
            raise Unavailable(reason)
        with self._past_the_routes():
            self._server.receive_to(target, Chunk.of_records(target, records, _now(), sender))
        await self._server.durable()

    @contextmanager
    def _past_the_routes(self) -> Iterator[None]:
        self._current()
        self._routed = False
        try:
            yield
        finally:
            self._routed = True

    async def waiting(self) -> dict[str, str | None]:
        return dict(self._server.pool.groups)

    async def fetch(self, queries: list[str], drain: bool) -> dict[str, list[TimedRow]]:
        return await self._server.fetch(queries, drain=drain)

    async def unready(self) -> str | None:
        return self._server.unready

    async def status(self) -> Status:
        server, router = self._server, self._current().router
        tags = {}
        for tag, source in self._samples.tags.items():
            to = router.destination(tag)
            route = str(to.route) if to.route else None
            tags[tag] = TagStatus(source.last_seen, route, list(to.targets), list(to.outputs))
        return Status(
            started=self._started,
            unready=server.unready,
            counters={name: series.copy() for name, series in counters.totals.copy().items()},
            gauges={
                "memory_bytes": _resident_bytes(),
                "connections": server.listeners.connection_count,
                "journal_bytes": server.checkpoints.journal_size,
                "checkpoint_bytes": server.checkpoints.size,
                "fetch_pool_bytes": server.pool.size,
                "fetch_pool_limit_bytes": server.pool.limit,
                "queue_limit_bytes": server.pressure.budget,
                "disk_free_bytes": server.pressure.free,
            },
            queries=server.pipeline.engine.stats(),
            outputs=server.outbox.status(),
            tags=tags,
        )

    async def fields(self) -> dict[str, SeenFields]:
        self._current()
        return self._samples.fields()

    async def sample(self, target: str) -> list[Event]:
        self._current()
        return self._samples.records(target)

    async def recent(self, query: str) -> list[RecentResult]:
        self._current()
        return self._samples.results(query)

    async def tap(self, watcher: str, pattern: str) -> Tapped:
        self._current()
        return self._taps.read(watcher, pattern, _now())

    async def logs(self) -> list[logs.Line]:
        return list(logs.recent)


def _describe(query: PlannedQuery, wiring: Wiring) -> RunningQuery:
    routes = list(wiring.router.possible_routes(query.tag)) if query.is_routed else []
    outputs = [name for name in sorted(query.plan.intos) if name in wiring.rules.outputs]
    outputs += [name for route in routes for name in route.outputs]
    return RunningQuery(
        entry=query.entry,
        text=query.text,
        dialect=query.plan.dialect,
        group=query.group,
        tag=query.tag.text,
        reads=fields_read(query.plan),
        keys=list(query.group_columns.get(None, ())),
        feeds=wiring.feeds[query.name],
        outputs=list(dict.fromkeys(outputs)),
        printed=query.printed,
        pooled=query.is_routed and not any(route.outputs or route.fixed_targets for route in routes),
    )


def _resident_bytes() -> int:
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0
