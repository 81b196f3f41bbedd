"""Reading a little of what passes, at a cost that does not grow with the traffic."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw

from sidecar.forward.packing import STRING_HEADS, EntryWalker
from sidecar.records.chunk import Chunk
from sidecar.records.times import GroupMarker, read_time
from sidecar.records.untidy import BadEntry, Keep, read_record
from sidecar.values import Record

BYTES_PER_RECORD = 1024
"""A larger record counts as several."""
_LARGEST_PEEK = 256 * 1024
_PARTS = msgspec.msgpack.Decoder(list[Raw])


class Allowance:
    """A number of records that is spent, and grows back with time."""

    __slots__ = ("_at", "_left", "_most")

    def __init__(self, most: int) -> None:
        self._most, self._left, self._at = most, float(most), 0

    def available(self, now: int, per_second: float) -> int:
        self._left = min(self._most, self._left + (now - self._at) * per_second / 1000)
        self._at = now
        return int(self._left) if self._left > 0 else 0

    def spend(self, records: int, size: int = 0) -> None:
        self._left -= max(records, size / BYTES_PER_RECORD)


def first_events(chunk: Chunk, now: int, most: int, allowance: Allowance) -> Iterator[tuple[int, Record]]:
    """Bad entries are passed over in silence: whoever really reads the chunk counts them."""
    walker, entries, size = EntryWalker(), chunk.entries, 0
    while size < min(len(entries), _LARGEST_PEEK) and len(walker.ends) < most:
        size += 4096
        walker.advance(entries[:size])
    ends = walker.ends[:most]
    allowance.spend(len(ends), ends[-1] if ends else size)
    for start, end in zip([0, *ends], ends, strict=False):
        try:
            parts = _PARTS.decode(entries[start:end])
            tagged = memoryview(parts[0])[0] in STRING_HEADS
            time, record, *_ = parts[tagged:]
            yield read_time(time, now) // 1_000_000, read_record(record)
        except ValueError, IndexError, RecursionError, msgspec.DecodeError, BadEntry, GroupMarker:
            continue


def without_excluded(record: Record, keep: Keep | None) -> Record:
    return record if keep is None else {key: value for key, value in record.items() if keep(key)}
