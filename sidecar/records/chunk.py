"""Entries of one tag, as they came off the wire.

Every way of reading a chunk is the same in outline. One call decodes all entries into a strict type.
If the type refuses some, only those are repaired, or dropped and counted.
"""

from collections.abc import Buffer, Iterable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.forward.packing import (
    HEADROOM,
    MAP_HEADS,
    MOST_NESTING,
    pack,
    read_header,
    within_nesting,
)
from sidecar.records.payload import SPLIT, Payload, Repair
from sidecar.records.runs import Irregular, read_runs
from sidecar.records.strict import PLAIN_ENTRIES, RAW_ENTRY, REFUSED, EntryType, clean_entry
from sidecar.records.times import GroupMarker, MixedTimes, PackedTimes, read_time, wire_time
from sidecar.records.untidy import BadEntry, Keep, add_field, check_record, keep_fields, read_record
from sidecar.values import Record

_NO_TIMES = MixedTimes([])


class Contents(msgspec.Struct):
    records: Any
    """A list, or `Columns` where a tidy chunk is read with a type that has them."""
    times: PackedTimes | MixedTimes
    repaired: list[Any] = []
    """The records that the strict type refused."""


class Chunk(Payload):
    __slots__ = ()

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
            records = SPLIT.decode(packed)
        except REFUSED as error:
            raise ValueError(f"the records are not a msgpack array: {error}") from None
        time = wire_time(now)
        return cls._of_pairs(tag, [(time, record) for record in records], sender)

    @classmethod
    def _of_pairs(cls, tag: str, pairs: Sequence[tuple[Any, Any]], sender: str) -> Chunk:
        try:
            packed = msgspec.msgpack.encode(pairs)
            entries = packed[read_header(packed)[1] :]
        except OverflowError, UnicodeError, TypeError:
            entries = b"".join(b"\x92" + pack(time) + pack(record) for time, record in pairs)
        return cls.of_entries(tag, entries, len(pairs), sender)

    def events(self, now: int) -> list[tuple[int, Record]]:
        """Each clean record, with its time."""
        contents = self.read_records(now)
        return list(zip(contents.times.millis(), contents.records, strict=True))

    def read_records(self, now: int, singly: bool = False) -> Contents:
        """`singly` says that some are expected to need repair."""
        tidy = None if singly else self.read_if_tidy(clean_entry(), now)
        return tidy or self.read_singly(clean_entry(), read_record, now)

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
        times = _packed_times(_stamps(entries))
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
            entries, _, faults = self._decode_each(_refuse, check_record)
        records, times = self._with_times(entries, faults, now)
        return times.entry_heads(), records

    def read_if_tidy(self, strict: EntryType, now: int, timed: bool = True) -> Contents | None:
        """None if `strict` refuses any entry. Unless `timed`, the times may be left out."""
        timed = timed or not self.has_lone_times()
        entries = self._decode_all(partial((strict if timed else strict.untimed).entries, self.tagged))
        if entries is None:
            return None
        if not timed:
            return Contents(strict.rows(self.tagged, entries), _NO_TIMES)
        stamps = _stamps(entries) if self.tagged else [time for time, _ in entries]
        entries, times = self._keep_timed(entries, stamps, [], now)
        return Contents(strict.rows(self.tagged, entries), times)

    def read_in_runs(self, strict: EntryType, repair: Repair) -> Contents | None:
        """Rows without times. None if many need `repair`, or any entry has a fault."""
        decode_raw, count = RAW_ENTRY.decoder(self.tagged, many=False), self._likely_count()
        refused: list[Any] = []

        def repair_entry(packed: Buffer) -> Any:
            refused.append(entry := decode_raw(packed))
            entry.record = repair(entry.record)
            return entry.record

        if not self.has_lone_times():
            return None
        try:
            rows = read_runs(self._payload, count, strict.untimed, self.tagged, repair_entry)
        except (Irregular, BadEntry, *REFUSED):
            return None
        self._count = count
        repaired = [entry.record for entry in refused]
        return Contents(rows, _NO_TIMES, repaired) if _packed_times(_stamps(refused)) else None

    def read_singly(self, strict: EntryType, repair: Repair, now: int) -> Contents:
        """`repair` is given each record that `strict` refuses."""
        entries, repaired, faults = self._decode_each(strict.decoder(self.tagged, many=False), repair)
        return Contents(*self._with_times(entries, faults, now), repaired)

    def _with_times(
        self, entries: list[Any], faults: list[str], now: int
    ) -> tuple[list[Any], PackedTimes | MixedTimes]:
        """The records of those entries that have a time."""
        records = [entry.record for entry in entries]
        return self._keep_timed(records, _stamps(entries), faults, now)

    def _keep_timed(
        self, items: list[Any], stamps: list[Raw], faults: list[str], now: int
    ) -> tuple[list[Any], PackedTimes | MixedTimes]:
        """The items whose stamps are times. Counts the others, and `faults`, as dropped."""
        if packed := _packed_times(stamps):
            self._count_faults(faults)
            return items, packed
        kept, times = [], MixedTimes([])
        for item, stamp in zip(items, stamps, strict=True):
            try:
                times.times.append(read_time(stamp, now))
                kept.append(item)
            except GroupMarker:
                pass
            except (ValueError, *REFUSED):
                faults.append("an entry's time is not a time")
        self._count_faults(faults)
        return kept, times


def _stamps(entries: list[Any]) -> list[Raw]:
    return [entry.time for entry in entries]


def _packed_times(stamps: list[Raw]) -> PackedTimes | None:
    return PackedTimes.of(b"".join(stamps), len(stamps))


def _refuse(packed: Buffer) -> None:
    raise msgspec.DecodeError


def _interleaved(heads: Sequence[Buffer], records: Sequence[Buffer]) -> bytes:
    parts: list[Buffer] = [b""] * (2 * len(heads))
    parts[::2], parts[1::2] = heads, records
    return b"".join(parts)
