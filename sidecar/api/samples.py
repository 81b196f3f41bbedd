"""A few recent records of each target and results of each query, and the fields that they held."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from sidecar.api.backend import Event, RecentResult, SeenFields
from sidecar.api.peeking import Allowance, first_events, without_excluded
from sidecar.language.printing import path_text
from sidecar.pipeline.effects import Result
from sidecar.records.batch import Path
from sidecar.records.chunk import Chunk
from sidecar.routing.router import Destination
from sidecar.values import Record, Value

MOST_NAMES = 1000
"""Of tags, and of targets. A new one takes the place of one that has gone quiet."""
MOST_FIELDS = 500
_KEPT_RECORDS = 300
_RECORDS_PER_SECOND = 50
_ALL_RECORDS_PER_SECOND = 300
_ROWS_PER_SECOND = 500
_QUIET = 600_000
_DEEPEST_FIELD = 6
_LONGEST_FIELD = 200
_ALL_BYTES = 8 * 2**20
_KINDS = {str: "string", int: "integer", float: "float", bool: "boolean", dict: "hash", list: "array"}


@dataclass(slots=True)
class _Latest:
    """Packed items, the oldest of which make room for new ones."""

    items: deque[bytes] = field(default_factory=deque)
    size: int = 0

    def add(self, item: Event | RecentResult, sharers: int) -> int:
        packed = msgspec.msgpack.encode(item)
        self.items.append(packed)
        self.size += len(packed)
        while len(self.items) > _KEPT_RECORDS or self.size > _ALL_BYTES // max(sharers, 8):
            self.size -= len(self.items.popleft())
        return len(packed)

    def read[T](self, kind: type[T]) -> list[T]:
        return list(map(msgspec.msgpack.Decoder(kind).decode, self.items))


@dataclass(slots=True)
class Source:
    last_seen: int = 0
    allowance: Allowance = field(default_factory=lambda: Allowance(_KEPT_RECORDS))


@dataclass(slots=True)
class _TargetSample:
    last_seen: int = 0
    records: _Latest = field(default_factory=_Latest)
    fields: SeenFields = field(default_factory=SeenFields)


class _Names[T: (Source, _TargetSample)](dict[str, T]):
    _full_at = 0

    def admit(self, name: str, new: T, now: int) -> T | None:
        if len(self) >= MOST_NAMES and now - self._full_at > 1000:
            self._full_at = now
            for quiet in [key for key, held in self.items() if now - held.last_seen > _QUIET]:
                del self[quiet]
        return self.setdefault(name, new) if len(self) < MOST_NAMES else None


class Samples:
    def __init__(self) -> None:
        self.tags = _Names[Source]()
        self.callers = _Names[Source]()
        """By target, for records that came past the routes."""
        self._targets = _Names[_TargetSample]()
        self._results: dict[str, tuple[Allowance, _Latest]] = {}

    def see_chunk(self, chunk: Chunk, destination: Destination, now: int, routed: bool) -> None:
        sources = self.tags if routed else self.callers
        if not (source := sources.get(chunk.tag) or sources.admit(chunk.tag, Source(), now)):
            return
        source.last_seen = now
        rate = min(_RECORDS_PER_SECOND, _ALL_RECORDS_PER_SECOND / len(sources))
        most = source.allowance.available(now, rate)
        # A busy tag saves up for half a second's worth, since each look has a fixed cost.
        if most < max(rate / 2, 1) or not (destination.targets or destination.by_record):
            return
        for time, record in first_events(chunk, now, most, source.allowance):
            own = destination.targets_of(chunk.tag, [record]) if destination.by_record else []
            event = Event(time, chunk.tag, without_excluded(record, destination.keep))
            self._keep({*destination.targets, *filter(None, own)}, event, now)

    def see_result(self, result: Result, feeds: list[str], now: int) -> None:
        if result.query not in self._results:
            self._results[result.query] = Allowance(2 * _ROWS_PER_SECOND), _Latest()
        allowance, latest = self._results[result.query]
        most = allowance.available(now, _ROWS_PER_SECOND)
        if most < min(len(result.rows), _ROWS_PER_SECOND // 2):
            return
        rows = result.rows[: min(most, _ROWS_PER_SECOND)]
        size = latest.add(RecentResult(result.time, len(result.rows), rows), len(self._results))
        allowance.spend(len(rows) + 4, size)
        for row in rows[:_RECORDS_PER_SECOND] if feeds else ():
            self._keep(feeds, Event(result.time, result.tag, row), now)
            allowance.spend(5)

    def _keep(self, targets: Iterable[str], event: Event, now: int) -> None:
        for target in targets:
            if sample := self._targets.get(target) or self._targets.admit(target, _TargetSample(), now):
                sample.last_seen = now
                sample.records.add(event, len(self._targets))
                _learn(sample.fields, event)

    def records(self, target: str) -> list[Event]:
        return self._targets[target].records.read(Event) if target in self._targets else []

    def results(self, query: str) -> list[RecentResult]:
        return self._results[query][1].read(RecentResult) if query in self._results else []

    def fields(self) -> dict[str, SeenFields]:
        return {target: sample.fields for target, sample in self._targets.items()}

    def forget(self, *, targets: Iterable[str] = (), queries: Iterable[str] = ()) -> None:
        for target in targets:
            self._targets.pop(target, None)
        for query in queries:
            self._results.pop(query, None)


def _learn(seen: SeenFields, event: Event) -> None:
    seen.records += 1
    known = seen.kinds
    for path, value in _with_nested(event.record):
        if path in known or (len(known) < MOST_FIELDS and len(path) <= _LONGEST_FIELD):
            kinds, kind = known.setdefault(path, {}), _KINDS.get(type(value), "null")
            kinds[kind] = kinds.get(kind, 0) + 1


def _with_nested(record: Record) -> Iterator[tuple[str, Value]]:
    yield from record.items()
    for key, value in record.items():
        if type(value) is dict or type(value) is list:
            yield from _nested((key,), value)


def _nested(path: Path, value: Value) -> Iterator[tuple[str, Value]]:
    """Of an array, only the first item."""
    items = value.items() if type(value) is dict else enumerate(value[:1]) if type(value) is list else ()
    for step, item in items if len(path) < _DEEPEST_FIELD else ():
        yield path_text((*path, step)), item
        yield from _nested((*path, step), item)
