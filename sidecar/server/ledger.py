"""All the state that a checkpoint saves and the journal rebuilds, and the only code that changes it.

Serving and recovery both go through `_perform`. That is why recovery gives each output the same
parcels under the same sequence numbers.
"""

import logging
import time
from collections.abc import Callable

import msgspec

from sidecar import counters
from sidecar.config.limits import Limits
from sidecar.config.section import size_in_bytes
from sidecar.pipeline.effects import Admitted, Effects
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import Rules
from sidecar.server.additions import Additions
from sidecar.server.entries import Advanced, Applied, Entry, Fetched, Heard, Numbered, Received, TableLoaded
from sidecar.server.outbox import Outbox
from sidecar.store.committer import Committer
from sidecar.store.dead_letters import DeadLetter
from sidecar.store.pool import FetchPool, Lane
from sidecar.store.resends import Resends

_log = logging.getLogger(__name__)
_encode = msgspec.msgpack.Encoder().encode
_decode_entry: Callable[[msgspec.Raw], Entry] = msgspec.msgpack.Decoder(Entry).decode


class _Saved(msgspec.Struct):
    segment: int
    now: int
    pipeline: bytes
    additions: Additions
    tables: dict[str, bytes]
    parcels: dict[str, int]
    letters: int
    resends: tuple[bytes, bytes]
    pool: dict[str, Lane]


class Ledger:
    def __init__(self, committer: Committer, outbox: Outbox, pipeline: Pipeline, limits: Limits) -> None:
        self.pipeline = pipeline
        self.additions = Additions()
        self.resends = Resends(limits.remembered_chunks)
        self.pool = FetchPool(size_in_bytes(limits.fetch_pool))
        self.now = 0
        self.journaled = 0
        """Bytes of entries so far, replayed ones included."""
        self.on_effects: Callable[[Effects], None] = lambda effects: None
        self._committer = committer
        self._outbox = outbox
        self._tables: dict[str, bytes] = {}
        self._parcels: dict[str, int] = {}
        self._letters = 0

    def read_clock(self) -> int:
        """The system's time, except that it stands still rather than go back."""
        self.now = max(self.now, time.time_ns() // 1_000_000)
        return self.now

    def receive(self, admitted: Admitted, resend_keys: list[bytes]) -> int:
        """Returns the entry's size."""
        entry = Received(self.now, admitted.pack(), resend_keys)
        self._write(_encode(entry))
        self._settle(self._process(admitted))
        return len(entry.admitted)

    def advance(self) -> None:
        effects = self._guarded(self.pipeline.advance, self.read_clock())
        if effects and (effects.results or effects.rejections):
            self._write(_encode(Advanced(self.now)))
            self._settle(effects)

    def record(self, entry: Entry) -> None:
        """Raises what `Pipeline.apply` raises, having changed nothing."""
        encoded = _encode(entry)
        effects = self._perform(entry)
        self._write(encoded)
        self._settle(effects)

    def apply(self, rules: Rules, additions: Additions) -> None:
        self.advance()
        self.record(Applied(self.now, rules, additions))

    def load_table(self, name: str, records: bytes) -> None:
        if self._tables.get(name) != records:
            self.advance()
            self.record(TableLoaded(self.now, name, records))

    def catch_up_numbers(self, parcels: dict[str, int], letters: int) -> None:
        if letters > self._letters or any(
            last > self._parcels.get(name, 0) for name, last in parcels.items()
        ):
            self.record(Numbered(self.now, parcels, letters))

    def replay(self, encoded: msgspec.Raw) -> None:
        entry = _decode_entry(encoded)
        if self.pipeline.unrestored and isinstance(entry, Received | Heard):
            # Replayed without that query, the other queries' rows would get other numbers, and be lost.
            raise ValueError("\n".join(self.pipeline.unrestored.values()))
        self.now = entry.now
        self.journaled += len(encoded)
        self._settle(self._perform(entry))

    def _write(self, encoded: bytes) -> None:
        self.journaled += len(encoded)
        self._committer.add_entry(encoded)

    def _perform(self, entry: Entry) -> Effects | None:
        match entry:
            case Received(_, packed, resend_keys):
                for key in resend_keys:
                    self.resends.remember(key)
                admitted = self._guarded(self.pipeline.unpack, packed)
                return None if admitted is None else self._process(admitted)
            case Advanced(now):
                return self._guarded(self.pipeline.advance, now)
            case Heard(now, message):
                return self._guarded(self.pipeline.hear, message, now)
            case Applied(now, rules, additions):
                effects = self.pipeline.apply(rules, now)
                self.additions = additions
                self._tables = {name: rows for name, rows in self._tables.items() if name in rules.tables}
                return effects
            case TableLoaded(_, name, records):
                self._tables[name] = records
                self.pipeline.load_table(name, msgspec.msgpack.decode(records))
            case Fetched(_, queries):
                for query in queries:
                    self.pool.discard(query)
            case Numbered(_, parcels, letters):
                self._parcels |= {name: max(n, self._parcels.get(name, 0)) for name, n in parcels.items()}
                self._letters = max(self._letters, letters)
        return None

    def _process(self, admitted: Admitted) -> Effects | None:
        return self._guarded(self.pipeline.process, admitted, self.now)

    def _guarded[*Args, T](self, step: Callable[[*Args], T], *args: *Args) -> T | None:
        """An entry that trips a bug would trip it again in every recovery, so it must not be fatal."""
        try:
            return step(*args)
        except Exception:
            counters.count("internal_errors")
            _log.exception("internal error; some records may be missing from the results")
            return None

    def _settle(self, effects: Effects | None) -> None:
        if not effects:
            return
        for name, parcel in effects.parcels:
            self._parcels[name] = parcel.sequence = self._parcels.get(name, 0) + 1
            self._committer.add_parcel(self._outbox.queue(name), parcel)
        for result in effects.pooled:
            self.pool.add(result.query, result.group, result.time, result.rows)
        if effects.rejections:
            letters = [
                DeadLetter(r.time / 1000, r.tag, r.record, r.reason, r.query) for r in effects.rejections
            ]
            self._committer.add_letters(list(enumerate(letters, self._letters + 1)))
            self._letters += len(letters)
        if effects.results:
            self._committer.flush()
            self.on_effects(effects)

    def snapshot(self, segment: int) -> bytes:
        saved = _Saved(
            segment=segment,
            now=self.now,
            pipeline=self.pipeline.snapshot(),
            additions=self.additions,
            tables=self._tables,
            parcels=self._parcels,
            letters=self._letters,
            resends=self.resends.snapshot(),
            pool=self.pool.snapshot(),
        )
        return _encode(saved)

    def restore(self, data: bytes) -> int:
        """Returns the first journal segment to replay."""
        saved = msgspec.msgpack.decode(data, type=_Saved)
        self.now, self.additions, self._letters = saved.now, saved.additions, saved.letters
        self._parcels = saved.parcels
        self._outbox.checkpointed = dict(saved.parcels)
        self.resends.restore(saved.resends)
        self.pool.restore(saved.pool)
        self.pipeline.restore(saved.pipeline)
        for name, why in self.pipeline.unrestored.items():
            is_added = name in self.additions.queries
            if is_added:
                self.additions = msgspec.structs.replace(
                    self.additions, suspended=self.additions.suspended | {name}
                )
            fate = "is suspended" if is_added else "loses its open windows"
            _log.warning("the saved query %s can no longer run, and %s: %s", name, fate, why)
        for name, records in saved.tables.items():
            self._perform(TableLoaded(self.now, name, records))
        return saved.segment
