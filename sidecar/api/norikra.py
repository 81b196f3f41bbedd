"""Norikra's calls, with its argument names and result shapes, whichever port they come through."""

import asyncio
import os
import time
from collections.abc import Buffer, Iterator
from email.utils import formatdate
from itertools import batched
from typing import Any

import msgspec

from sidecar import counters
from sidecar.api.backend import Backend, Refusal, SeenFields, TimedRow, Unavailable
from sidecar.api.calls import ServerFault
from sidecar.api.fields import summarise_fields
from sidecar.api.registry import LONGEST_NAME, Registry, has_auto_field, open_targets, targets_of
from sidecar.config.schema import FieldType, Query, Target
from sidecar.config.section import convert
from sidecar.forward.packing import ARRAY_HEADS, read_header
from sidecar.records.projection import escaped

CALLS = frozenset(
    "targets open close modify queries register deregister suspend resume "  # noqa: SIM905
    "fields reserve event see sweep logs".split()
)
MOST_RECORDS = 2**22
"""In one `send`."""
_SLICE = 10_000
_SPLIT = msgspec.msgpack.Decoder(list[msgspec.Raw])
_CONTAINERS = "hash", "array"
_LEVELS = {"warning": "warn", "critical": "fatal"}

type Listing = list[dict[str, Any]]


class Norikra:
    def __init__(self, backend: Backend, registry: Registry) -> None:
        self._backend, self._registry = backend, registry

    async def targets(self) -> Listing:
        catalog = await self._backend.catalog()
        return [{"name": name, "auto_field": has_auto_field(catalog, name)} for name in open_targets(catalog)]

    async def open(self, target: str, fields: dict[str, str] | None = None, auto_field: bool = False) -> bool:
        typed = {name: _field_type(kind) for name, kind in (fields or {}).items() if kind not in _CONTAINERS}
        return await self._registry.open(target, typed, auto_field)

    async def close(self, target: str) -> bool:
        return await self._registry.close(target)

    async def modify(self, target: str, auto_field: bool = False) -> bool:
        await self._registry.set_auto_field(target, auto_field)
        return auto_field

    async def queries(self) -> Listing:
        catalog = await self._backend.catalog()
        added = catalog.additions
        found = [(name, q.group, q.text, list(q.reads), False) for name, q in catalog.running.items()]
        found += [
            (name, added.queries[name].group, added.queries[name].sql, targets_of(catalog, name), True)
            for name in sorted(added.suspended)
        ]
        keys = "name", "group", "expression", "targets", "suspended"
        return [dict(zip(keys, values, strict=True)) for values in found]

    async def register(self, query_name: str, query_group: str | None = None, expression: str = "") -> bool:
        await self._registry.add(query_name, Query(sql=expression, group=query_group), replace=False)
        return True

    async def deregister(self, query_name: str) -> bool:
        return await self._registry.remove(query_name)

    async def suspend(self, query_name: str) -> bool:
        return await self._registry.set_suspended(query_name, True)

    async def resume(self, query_name: str) -> bool:
        return await self._registry.set_suspended(query_name, False)

    async def fields(self, target: str) -> Listing:
        catalog, seen = await self._backend.catalog(), (await self._backend.fields()).get(target)
        if seen is None and target not in open_targets(catalog):
            raise ServerFault(f"target name '{target}' not found")
        read = {name for query in catalog.running.values() for name in query.reads.get(target, ())}
        shows_all = has_auto_field(catalog, target)
        return [
            {"name": field.name, "type": field.type, "optional": field.optional, "nullable": False}
            for field in summarise_fields(catalog, target, seen or SeenFields())
            if shows_all or field.declared or field.name in read or escaped(field.name) in read
        ]

    async def reserve(self, target: str, fieldname: str, type: str) -> bool:
        return await self._registry.reserve(target, fieldname, _field_type(type))

    async def send(self, target: object, events: Buffer, sender: str) -> bool:
        """`events` is a msgpack array. The answer is always false, as Norikra's is."""
        if not isinstance(target, str) or len(target) > LONGEST_NAME:
            raise Refusal(f"send needs a target's name of at most {LONGEST_NAME} characters")
        for index, records in enumerate(_slices(memoryview(events))):
            await (self._send_rest if index else self._backend.send)(target, records, sender)
        return False

    async def _send_rest(self, target: str, records: Buffer, sender: str) -> None:
        """Waits rather than refuse: the caller would send again what has been taken already."""
        while True:
            try:
                return await self._backend.send(target, records, sender)
            except Unavailable:
                counters.count("input_waits", reason="api_send")
                await asyncio.sleep(0.05)

    async def event(self, query_name: str) -> list[TimedRow]:
        return _in_seconds((await self._backend.fetch([query_name], drain=True)).get(query_name, []))

    async def see(self, query_name: str) -> list[TimedRow]:
        return _in_seconds((await self._backend.fetch([query_name], drain=False)).get(query_name, []))

    async def sweep(self, query_group: str | None = None) -> dict[str, list[TimedRow]]:
        names = [name for name, group in (await self._backend.waiting()).items() if group == query_group]
        return {name: _in_seconds(rows) for name, rows in (await self._backend.fetch(names, True)).items()}

    async def logs(self) -> list[tuple[str, str, str]]:
        return [
            (time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(at)), _LEVELS.get(level, level), text)
            for at, level, text in await self._backend.logs()
        ]

    async def engine_statistics(self) -> dict[str, Any]:
        status, catalog = await self._backend.status(), await self._backend.catalog()
        minutes = int(time.time() - status.started / 1000) // 60
        used, most = status.gauges["memory_bytes"] >> 20, _machine_memory() >> 20

        def total(*names: str) -> int:
            return sum(sum(status.counters.get(name, {}).values()) for name in names)

        def memory(used: int) -> dict[str, float]:
            share = round(100 * used / most, 1)
            return {
                "max": most,
                "committed": used,
                "committed_percent": share,
                "used": used,
                "used_percent": share,
            }

        return {
            "started": formatdate(status.started / 1000, localtime=True),
            "uptime": f"{minutes // 1440} days, {minutes // 60 % 24:02}:{minutes % 60:02}",
            "memory": {"heap": memory(used), "nonheap": memory(0)},
            "garbage_collector": {},
            "input_events": total("received_records", "api_records"),
            "processed_events": total("records_to_target"),
            "output_events": sum(stats.rows for stats in status.queries.values()),
            "queries": len(catalog.running),
            "targets": len(open_targets(catalog)),
        }


def _machine_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _field_type(name: str) -> FieldType:
    try:
        return convert({"fields": {"": name.lower()}}, Target).types[""]
    except msgspec.ValidationError:
        raise Refusal(f"invalid field type '{name}'; use string, boolean, integer or float") from None


def _in_seconds(rows: list[TimedRow]) -> list[TimedRow]:
    return [(at // 1000, row) for at, row in rows]


def _slices(events: memoryview) -> Iterator[Buffer]:
    """A large call goes in by parts, so that timers and other senders get their turns."""
    if events[0] not in ARRAY_HEADS:
        raise Refusal("send needs an array of records")
    count, _ = read_header(events)
    if count > MOST_RECORDS:
        raise Refusal(f"one send may hold {MOST_RECORDS:,} records, and this has {count:,}")
    if count > _SLICE:
        yield from map(msgspec.msgpack.encode, batched(_SPLIT.decode(events), _SLICE, strict=False))
    elif count:
        yield events
