"""The API's view of a whole cluster. The merger has the catalog and the results; shards have the records."""

import asyncio
import time
import zlib
from collections import Counter
from collections.abc import Buffer, Iterable
from dataclasses import fields
from operator import attrgetter
from typing import Any

from sidecar import counters
from sidecar.api.backend import (
    Catalog,
    Event,
    RecentResult,
    SeenFields,
    Status,
    Tapped,
    TimedRow,
    Unavailable,
)
from sidecar.cluster.driver import Driver
from sidecar.cluster.members import Member
from sidecar.cluster.messages import UPLINK
from sidecar.engine.emission import QueryStats
from sidecar.server import logs
from sidecar.server.additions import Additions

_PATIENCE = 5
_SUMMED_GAUGES = "memory_bytes", "connections", "journal_bytes", "checkpoint_bytes"
_TIME = attrgetter("time")


class ClusterBackend:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._started = driver, time.time_ns() // 1_000_000

    def close(self) -> None:
        pass

    async def _merger(self, method: str, *args: Any) -> Any:
        if not self._driver.merger.is_up:
            raise Unavailable("the merger is away")
        return await self._driver.merger.call("ask", method, *args)

    async def _everyone(self, method: str, *args: Any) -> dict[Member, Any]:
        """The answers of those that give one, the merger's first."""

        async def answer(member: Member) -> Any:
            try:
                return await asyncio.wait_for(member.call("ask", method, *args), _PATIENCE)
            except Unavailable, TimeoutError:
                return None

        members = [member for member in self._driver.members if member.is_up]
        answers = await asyncio.gather(*map(answer, members))
        return {member: found for member, found in zip(members, answers, strict=True) if found is not None}

    async def catalog(self) -> Catalog:
        catalog: Catalog = await self._merger("catalog")
        return catalog

    async def change(self, additions: Additions) -> None:
        await self._driver.change(additions)

    async def send(self, target: str, records: Buffer, sender: str) -> None:
        """A sender stays with one shard, which keeps its records in order."""
        ready = [shard for shard in self._driver.shards if shard.is_up and not shard.pulse.unready]
        if not ready:
            raise Unavailable("no shard takes records just now")
        await ready[zlib.crc32(sender.encode()) % len(ready)].call(
            "ask", "send", target, bytes(records), sender
        )

    async def waiting(self) -> dict[str, str | None]:
        return dict(await self._merger("waiting"))

    async def fetch(self, queries: list[str], drain: bool) -> dict[str, list[TimedRow]]:
        return dict(await self._merger("fetch", queries, drain))

    async def recent(self, query: str) -> list[RecentResult]:
        return list(await self._merger("recent", query))

    async def unready(self) -> str | None:
        members = self._driver.members
        paused = (f"{m.name}: {m.pulse.unready}" for m in members if m.is_up and m.pulse.unready)
        return next(paused, self._driver.holdup)

    async def status(self) -> Status:
        driver, answers = self._driver, await self._everyone("status")
        own = {name: dict(series) for name, series in counters.totals.items()}
        whole = Status(self._started, await self.unready(), own, {}, {}, {}, {})
        for member, status in answers.items():
            _add_status(whole, member.name, status)
        whole.gauges |= {
            "cluster_shards": len(driver.shards),
            "cluster_shards_awaited": len(driver.awaited),
            "cluster_merger_up": int(driver.merger.is_up),
            "cluster_lag_milliseconds": max(driver.merger.pulse.lags, default=0),
        }
        return whole

    async def fields(self) -> dict[str, SeenFields]:
        whole: dict[str, SeenFields] = {}
        for answer in (await self._everyone("fields")).values():
            for target, seen in answer.items():
                total = whole.setdefault(target, SeenFields())
                total.records += seen.records
                for path, kinds in seen.kinds.items():
                    total.kinds[path] = _sum(total.kinds.get(path, {}), kinds)
        return whole

    async def sample(self, target: str) -> list[Event]:
        samples = (await self._everyone("sample", target)).values()
        return _in_order(samples)[-max(map(len, samples), default=0) :]

    async def tap(self, watcher: str, pattern: str) -> Tapped:
        taps = (await self._everyone("tap", watcher, pattern)).values()
        return Tapped(_in_order(tap.events for tap in taps), sum(tap.skipped for tap in taps))

    async def logs(self) -> list[logs.Line]:
        return list(logs.recent)


def _in_order(lists: Iterable[list[Event]]) -> list[Event]:
    return sorted((event for events in lists for event in events), key=_TIME)


def _sum[Key](first: dict[Key, int], second: dict[Key, int]) -> dict[Key, int]:
    total = Counter(first)
    total.update(second)
    return dict(total)


def _add_status(whole: Status, member: str, part: Status) -> None:
    for name, series in part.counters.items():
        users = {labels: count for labels, count in series.items() if ("output", UPLINK) not in labels}
        whole.counters[name] = _sum(whole.counters.get(name, {}), users)
    for name, value in part.gauges.items():
        if name in _SUMMED_GAUGES:
            whole.gauges[name] = whole.gauges.get(name, 0) + value
        elif name == "disk_free_bytes":
            whole.gauges[name] = min(whole.gauges.get(name, value), value)
        else:
            whole.gauges.setdefault(name, value)
    for name, stats in part.queries.items():
        _add_stats(whole.queries.setdefault(name, QueryStats()), stats)
    whole.outputs |= {f"({member})" if name == UPLINK else name: each for name, each in part.outputs.items()}
    for tag, seen in part.tags.items():
        whole.tags[tag] = max(seen, whole.tags.get(tag, seen), key=attrgetter("last_seen"))


def _add_stats(total: QueryStats, part: QueryStats) -> None:
    for name in (field.name for field in fields(QueryStats)):
        ours, theirs = getattr(total, name), getattr(part, name)
        if theirs is not None:  # only the merger has a next_due
            setattr(total, name, _sum(ours, theirs) if isinstance(ours, dict) else (ours or 0) + theirs)
