"""Live copies of records and results. What a watcher has no room or allowance for is only counted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from sidecar.api.backend import Event, Refusal, Tapped
from sidecar.api.peeking import Allowance, first_events, without_excluded
from sidecar.pipeline.effects import Result
from sidecar.records.chunk import Chunk
from sidecar.routing.fields import Keep
from sidecar.routing.patterns import TagPattern

MOST_TAPS = 16
RECORDS_PER_SECOND = 1000
"""For all taps together."""
_MOST_WAITING = 2000
_LEASE = 10_000


@dataclass(slots=True)
class _Tap:
    pattern: TagPattern
    expires: int = 0
    allowance: Allowance = field(default_factory=lambda: Allowance(RECORDS_PER_SECOND))
    events: list[Event] = field(default_factory=list)
    skipped: int = 0


class Taps(dict[str, _Tap]):
    def read(self, watcher: str, pattern: str, now: int) -> Tapped:
        self._expire(now)
        tap = self.get(watcher)
        if tap is None and len(self) >= MOST_TAPS:
            raise Refusal(f"{MOST_TAPS} taps are open already, which is the limit")
        if tap is None or tap.pattern.text != pattern:
            try:
                tap = self[watcher] = _Tap(TagPattern(pattern))
            except ValueError as error:
                raise Refusal(str(error)) from None
        tapped = Tapped(tap.events, tap.skipped)
        tap.events, tap.skipped, tap.expires = [], 0, now + _LEASE
        return tapped

    def see_chunk(self, chunk: Chunk, keep: Keep | None, now: int) -> None:
        for tap, most in self._wanting(chunk.tag, chunk.count(), now):
            for time, record in first_events(chunk, now, most, tap.allowance):
                tap.events.append(Event(time, chunk.tag, without_excluded(record, keep)))
                tap.skipped -= 1

    def see_result(self, result: Result, now: int) -> None:
        for tap, most in self._wanting(result.tag, len(result.rows), now):
            rows = result.rows[:most]
            tap.allowance.spend(len(rows), len(msgspec.msgpack.encode(rows)))
            tap.events += [Event(result.time, result.tag, row, result.query) for row in rows]
            tap.skipped -= len(rows)

    def _wanting(self, tag: str, count: int, now: int) -> Iterator[tuple[_Tap, int]]:
        """All `count` are taken as skipped until the caller says otherwise."""
        self._expire(now)
        rate = RECORDS_PER_SECOND / max(len(self), 1)
        for tap in self.values():
            if tap.pattern.matches(tag):
                tap.skipped += count
                most = min(tap.allowance.available(now, rate), _MOST_WAITING - len(tap.events))
                if most >= min(count, rate / 10):
                    yield tap, most

    def _expire(self, now: int) -> None:
        for watcher in [watcher for watcher, tap in self.items() if tap.expires < now]:
            del self[watcher]
