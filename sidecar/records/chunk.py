"""Entries of one tag, as they came off the wire.

Every way of reading a chunk is the same in outline. One call decodes all entries into a strict type.
If the type refuses some, they are decoded one by one and only those are repaired, or dropped and counted.
"""

from collections.abc import Buffer, Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.counters import drop
from sidecar.forward.packing import (
    HEADROOM,
    MAP_HEADS,
    MOST_NESTING,
    EntryWalker,
    array_header,
    header_size,
    pack,
    within_nesting,
)
from sidecar.records.strict import PLAIN_ENTRIES, RAW_ENTRY, EntryType, clean_entry
from sidecar.records.times import GroupMarker, MixedTimes, PackedTimes, read_time, wire_time
from sidecar.records.untidy import BadEntry, Keep, add_field, check_record, keep_fields, read_record
from sidecar.values import Record

MOST_ENTRIES = 2**20
"""In a chunk whose `size` option was too small. A truthful one is cut into slices long before."""

_REFUSED = (msgspec.DecodeError, RecursionError)
_PLAIN_STARTS = (b"\x92\xd7", b"\x92\xce")
_SPLIT = msgspec.msgpack.Decoder(list[Raw])


@dataclass(slots=True)
class Contents:
    records: list[Any]
    times: PackedTimes | MixedTimes
    repaired: list[Any]
    """The records that the strict type refused."""


class Chunk:
    """Valid only while it is being received: it may view a socket's buffer."""

    __slots__ = ("_count", "_dropped", "_payload", "_size_hint", "sender", "tag", "tagged")

    def __init__(
        self,
        tag: str,
        payload: memoryview,
        sender: str = "",
        *,
        count: int | None = None,
        size_hint: int | None = None,
        tagged: bool = False,
    ) -> None:
        """`payload` is `HEADROOM` writable bytes, then the entries. `tagged` ones are Message frames."""
        self.tag = tag
        self.sender = sender
        self._payload = payload
        self._count = count
        self._size_hint = size_hint if size_hint and size_hint < len(payload) else None
        self.tagged = tagged
        self._dropped = 0

    @classmethod
    def of_entries(cls, tag: str, entries: Buffer, count: int | None = None, sender: str = "") -> Chunk:
        """From concatenated `[time, record]` pairs, such as a parcel's."""
        return cls(tag, memoryview(bytearray(HEADROOM) + entries), sender, count=count)

    @classmethod
    def of_events(cls, tag: str, events: Iterable[tuple[int, Any]], sender: str = "") -> Chunk:
        return cls._of_pairs(tag, [(wire_time(time), record) for time, record in events], sender)

    @classmethod
    def of_records(cls, tag: str, packed: Buffer, now: int, sender: str = "") -> Chunk:
        """From a msgpack array of maps. Raises ValueError if it is no array."""
        try:
            records = _SPLIT.decode(packed)
        except _REFUSED as error:
            raise ValueError(f"the records are not a msgpack array: {error}") from None
        time = wire_time(now)
        return cls._of_pairs(tag, [(time, record) for record in records], sender)

    @classmethod
    def _of_pairs(cls, tag: str, pairs: Sequence[tuple[Any, Any]], sender: str) -> Chunk:
        try:
            packed = msgspec.msgpack.encode(pairs)
            entries = packed[header_size(packed[0]) :]
        except OverflowError, UnicodeError, TypeError:
            entries = b"".join(b"\x92" + pack(time) + pack(record) for time, record in pairs)
        return cls.of_entries(tag, entries, len(pairs), sender)

    @property
    def entries(self) -> memoryview:
        return self._payload[HEADROOM:]

    def count(self) -> int:
        """Of all entries, bad ones too. Free once the chunk has been read in any way."""
        if self._count is None:
            return len(self._walk())
        return self._count

    def events(self, now: int) -> list[tuple[int, Record]]:
        """Each clean record, with its time."""
        contents = self.read_records(now)
        return list(zip(contents.times.millis(), contents.records, strict=True))

    def read_records(self, now: int, singly: bool = False) -> Contents:
        return self.read(clean_entry(), read_record, now, singly)

    def raw_entries(self, now: int, keep: Keep | None = None) -> tuple[bytes, int]:
        """Concatenated `[EventTime, record]` pairs, with each record's bytes as sent, and their count."""
        if keep is None and self._is_plain():
            return bytes(self.entries), self.count()
        heads, records = self._raw_records(now)
        edited = records if keep is None else [keep_fields(record, keep) for record in records]
        return _interleaved(heads, edited), len(records)

    def with_field(self, key: str, value: str, now: int) -> Chunk:
        """A copy in which every record has this field, whatever its sender put there."""
        name, field = key.encode(), pack(key) + pack(value)
        heads, records = self._raw_records(now)
        edited = [
            add_field(keep_fields(record, key.__ne__) if name in record else record, field)
            for record in map(bytes, records)
        ]
        return self.of_entries(self.tag, _interleaved(heads, edited), len(edited), self.sender)

    def _is_plain(self) -> bool:
        """Whether the entries are good `[EventTime, record]` pairs already, as fluentd's are."""
        if (
            bytes(self.entries[:3]) != b"\x92\xd7\x00"
            or (entries := self._decode_all(PLAIN_ENTRIES.decode)) is None
        ):
            return False
        times = PackedTimes.of(b"".join([entry.time for entry in entries]), len(entries))
        return times is not None and times.are_event_times and self._is_shallow()

    def _is_shallow(self) -> bool:
        return within_nesting(self._payload, MOST_NESTING + 2)

    def _raw_records(self, now: int) -> tuple[Sequence[Buffer], list[Raw]]:
        entries = self._decode_all(RAW_ENTRY.decoder(self.tagged, many=True))
        faults: list[str] = []
        if (
            entries is None
            or not MAP_HEADS.issuperset([memoryview(entry.record)[0] for entry in entries])
            or not self._is_shallow()
        ):
            entries, faults = self._decode_each(_refuse, check_record, [])
        records, times = self._with_times(entries, faults, now)
        return times.entry_heads(), records

    def read(self, strict: EntryType, repair: Callable[[Raw], Any], now: int, singly: bool) -> Contents:
        """`repair` is given each record that `strict` refuses. `singly` says that some are expected."""
        entries = None if singly else self._decode_all(strict.decoder(self.tagged, many=True))
        repaired: list[Any] = []
        faults: list[str] = []
        if entries is None:
            entries, faults = self._decode_each(strict.decoder(self.tagged, many=False), repair, repaired)
        return Contents(*self._with_times(entries, faults, now), repaired)

    def read_if_tidy(self, strict: EntryType, now: int, timed: bool) -> Contents | None:
        """None if `strict` refuses any entry. Unless `timed`, the times may be left out."""
        if not timed and (self.tagged or bytes(self.entries[:2]) in _PLAIN_STARTS):
            entries = self._decode_all(strict.plainly_timed.decoder(self.tagged, many=True))
            return None if entries is None else Contents([e.record for e in entries], MixedTimes([]), [])
        entries = self._decode_all(strict.decoder(self.tagged, many=True))
        return None if entries is None else Contents(*self._with_times(entries, [], now), [])

    def _decode_all(self, decode: Callable[[Buffer], list[Any]]) -> list[Any] | None:
        count = self._size_hint if self._count is None and self._size_hint else self.count()
        self._payload[:HEADROOM] = array_header(count)
        try:
            entries = decode(self._payload)
        except _REFUSED:
            return None
        self._count = count
        return entries

    def _decode_each(
        self, decode: Callable[[Buffer], Any], repair: Callable[[Raw], Any], repaired: list[Any]
    ) -> tuple[list[Any], list[str]]:
        packed = self._decode_all(_SPLIT.decode)
        if packed is None:
            packed = [self.entries[first:last] for first, last in pairwise([0, *self._walk()])]
        entries: list[Any] = []
        faults: list[str] = []
        remaining, skipped = iter(packed), 0
        decode_raw = RAW_ENTRY.decoder(self.tagged, many=False)
        while True:
            try:
                entries.extend(map(decode, remaining))  # Keeps what it added before an exception.
                return entries, faults
            except _REFUSED:
                pass
            try:
                entry = decode_raw(packed[len(entries) + skipped])
                entry.record = repair(entry.record)
            except _REFUSED:
                faults.append("an entry is not a time and a record")
                skipped += 1
            except BadEntry as fault:
                faults.append(str(fault))
                skipped += 1
            else:
                entries.append(entry)
                repaired.append(entry.record)

    def _with_times(
        self, entries: list[Any], faults: list[str], now: int
    ) -> tuple[list[Any], PackedTimes | MixedTimes]:
        times: PackedTimes | MixedTimes | None
        if times := PackedTimes.of(b"".join([entry.time for entry in entries]), len(entries)):
            records = [entry.record for entry in entries]
        else:
            records, times = [], MixedTimes([])
            for entry in entries:
                try:
                    times.times.append(read_time(entry.time, now))
                    records.append(entry.record)
                except GroupMarker:
                    pass
                except (ValueError, *_REFUSED):
                    faults.append("an entry's time is not a time")
        # A chunk may be read once for its target and once for its outputs, but its faults count once.
        if len(faults) > self._dropped:
            self._drop("bad_entry", len(faults) - self._dropped, faults[0])
            self._dropped = len(faults)
        return records, times

    def _walk(self) -> list[int]:
        """Where each entry ends. Cuts off whatever follows the last whole one."""
        walker, entries = EntryWalker(), self.entries
        most = MOST_ENTRIES if self._count is None else self._count
        for size in range(0, len(entries), MOST_ENTRIES):
            walker.advance(entries[: size + MOST_ENTRIES])
            if len(walker.ends) > most:
                break
        ends = walker.ends[:most]
        size = ends[-1] if ends else 0
        if size < len(entries):
            self._drop("broken_entries", 1, f"the last {len(entries) - size} bytes of a chunk are unreadable")
            self._payload = self._payload[: HEADROOM + size]
        self._count = len(ends)
        return ends

    def _drop(self, reason: str, amount: int, why: str) -> None:
        drop(
            reason, amount, f"{why} (tag {self.tag!r}, from {self.sender or 'a local source'})", tag=self.tag
        )


def _refuse(packed: Buffer) -> None:
    raise msgspec.DecodeError


def _interleaved(heads: Sequence[Buffer], records: Sequence[Buffer]) -> bytes:
    parts: list[Buffer] = [b""] * (2 * len(heads))
    parts[::2], parts[1::2] = heads, records
    return b"".join(parts)
