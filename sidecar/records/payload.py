"""The bytes of a chunk's entries: how many they are, where each ends, and which had to be dropped."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.counters import drop
from sidecar.forward.packing import (
    ARRAY_HEADS,
    HEADROOM,
    EntryWalker,
    array_header,
    holds_exactly,
)
from sidecar.records.strict import RAW_ENTRY, REFUSED, Decode
from sidecar.records.untidy import BadEntry

type Repair = Callable[[Raw], Any]

MOST_ENTRIES = 2**20
"""In a chunk whose `size` option was too small. A truthful one is cut into slices long before."""

SPLIT = msgspec.msgpack.Decoder(list[Raw])


class Payload:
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

    @property
    def entries(self) -> memoryview:
        return self._payload[HEADROOM:]

    @property
    def has_bad_entries(self) -> bool:
        """Whether a reading so far has dropped any."""
        return self._dropped > 0

    def count(self) -> int:
        """Of all entries, bad ones too. Free once the chunk has been read in any way."""
        if self._count is None:
            if not (self._size_hint and holds_exactly(self.entries, self._size_hint)):
                return len(self._walk())
            self._count = self._size_hint
        return self._count

    def has_lone_times(self) -> bool:
        """False for Fluent Bit's entries, which pair each time with metadata."""
        return self.tagged or ARRAY_HEADS.isdisjoint(self._payload[HEADROOM + 1 : HEADROOM + 2])

    def _likely_count(self) -> int:
        return self._size_hint if self._count is None and self._size_hint else self.count()

    def _decode_all(self, decode: Decode) -> list[Any] | None:
        count = self._likely_count()
        self._payload[:HEADROOM] = array_header(count)
        try:
            entries: list[Any] = decode(self._payload)
        except REFUSED:
            return None
        self._count = count
        return entries

    def _decode_each(self, decode: Decode, repair: Repair) -> tuple[list[Any], list[Any], list[str]]:
        """The entries, the records that were repaired, and why any others are left out."""
        packed = self._decode_all(SPLIT.decode)
        if packed is None:
            packed = [self.entries[first:last] for first, last in pairwise([0, *self._walk()])]
        entries: list[Any] = []
        repaired: list[Any] = []
        faults: list[str] = []
        remaining = iter(packed)
        decode_raw = RAW_ENTRY.decoder(self.tagged, many=False)
        while True:
            try:
                entries.extend(map(decode, remaining))  # Keeps what it added before an exception.
                return entries, repaired, faults
            except REFUSED:
                pass
            try:
                entry = decode_raw(packed[len(entries) + len(faults)])
                entry.record = repair(entry.record)
            except REFUSED:
                faults.append("an entry is not a time and a record")
            except BadEntry as fault:
                faults.append(str(fault))
            else:
                entries.append(entry)
                repaired.append(entry.record)

    def _count_faults(self, faults: list[str]) -> None:
        """A chunk may be read once for its target and once for its outputs, but its faults count once."""
        if len(faults) > self._dropped:
            self._drop("bad_entry", len(faults) - self._dropped, faults[0])
            self._dropped = len(faults)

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
