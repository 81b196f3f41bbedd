"""Inflates a frame's entries, and cuts large frames into slices that are quick to process.

The cuts depend only on the frame's bytes, so a frame that is sent again gives the same slices.
"""

from bisect import bisect_left
from collections.abc import Buffer, Iterable, Iterator

import msgspec

from sidecar.forward.frames import Frame
from sidecar.forward.inflating import inflate
from sidecar.forward.packing import HEADROOM, EntryWalker, ProtocolError

WHOLE_BYTES = 9 * 2**20
WHOLE_ENTRIES = 65_536
"""A frame within both is not cut, which spares a pass over it. fluentd's memory chunks are 8 MiB."""
SLICE_BYTES = 2**20
SLICE_ENTRIES = 16_384
LARGEST_ENTRY = 64 * 2**20

_LARGEST_USUAL_ENTRY = 4096
_BLOCK = 2**18


class Slice(msgspec.Struct, gc=False):
    payload: memoryview
    """`HEADROOM` spare bytes, then the entries."""
    count: int | None
    size_hint: int | None = None


def needs_memory(frame: Frame) -> bool:
    """Whether its slices may take much memory beside the frame's own."""
    return frame.compression is not None or len(frame.payload) > WHOLE_BYTES


def slices(frame: Frame, largest: int) -> Iterator[Slice | None]:
    """Yields None now and then, for the caller to do other work. `largest` limits the inflated size."""
    payload = frame.payload
    if frame.compression is not None:
        # Inflate it all before delivering any, so that a bomb or a damaged frame is refused whole.
        kept, size = bytearray(HEADROOM), 0
        for block in inflate(frame.compression, payload[HEADROOM:]):
            size += len(block)
            if size > largest:
                raise ProtocolError(
                    f"a frame inflates to over the limit of {largest} bytes", "inflates_too_far"
                )
            if size <= WHOLE_BYTES:
                kept += block
            yield None
        if size > WHOLE_BYTES:
            del kept
            yield from _cut(inflate(frame.compression, payload[HEADROOM:]))
            return
        payload = memoryview(kept)
    size = len(payload) - HEADROOM
    believed = frame.size_hint if size <= (frame.size_hint or 0) * _LARGEST_USUAL_ENTRY else None
    if size <= WHOLE_BYTES and min(size, frame.count or believed or size) <= WHOLE_ENTRIES:
        yield Slice(payload, frame.count, frame.size_hint)
    else:
        yield from _cut([payload[HEADROOM:]])


def _blocks(pieces: Iterable[Buffer]) -> Iterator[memoryview]:
    for piece in pieces:
        view = memoryview(piece)
        yield from (view[at : at + _BLOCK] for at in range(0, len(view) or 1, _BLOCK))


def _cut(pieces: Iterable[Buffer]) -> Iterator[Slice | None]:
    """A slice ends with its `SLICE_ENTRIES`th entry, or with the one that brings it to `SLICE_BYTES`."""
    pending, walker = bytearray(HEADROOM), EntryWalker()
    for block in _blocks(pieces):
        pending += block
        walker.advance(memoryview(pending)[HEADROOM:])
        while count := _full_slice(walker.ends):
            end = walker.ends[count - 1]
            payload, pending = memoryview(pending)[: HEADROOM + end], pending[end:]
            walker.forget(count)
            yield Slice(payload, count)
        if walker.broken:
            break
        if len(pending) > LARGEST_ENTRY + SLICE_BYTES:
            raise ProtocolError(f"a record is over the limit of {LARGEST_ENTRY} bytes", "record_too_large")
        yield None
    if len(pending) > HEADROOM:
        yield Slice(memoryview(pending), None, len(walker.ends))


def _full_slice(ends: list[int]) -> int:
    count = min(bisect_left(ends, SLICE_BYTES) + 1, SLICE_ENTRIES)
    return count if count <= len(ends) else 0
