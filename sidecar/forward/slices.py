"""Inflates a frame's entries, and cuts large frames into slices that are quick to process.

The cuts depend only on the frame's bytes, so a frame that is sent again gives the same slices.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from typing import Any

import msgspec
from zlib_ng import zlib_ng

from sidecar.forward.frames import Frame
from sidecar.forward.packing import HEADROOM, EntryWalker, ProtocolError

WHOLE_BYTES = 9 * 2**20
WHOLE_ENTRIES = 65_536
"""A frame within both is not cut, which spares a pass over it. fluentd's memory chunks are 8 MiB."""
SLICE_BYTES = 2**20
SLICE_ENTRIES = 16_384
LARGEST_ENTRY = 64 * 2**20

_LARGEST_USUAL_ENTRY = 4096
_BLOCK = 2**18
_INPUT_BLOCK = 2**14
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 25}


class _GzipDecompressor:
    """With the interface of `ZstdDecompressor`."""

    def __init__(self) -> None:
        self._stream = zlib_ng.decompressobj(wbits=31)
        self.needs_input = True
        self.eof = False
        self.unused_data = b""

    def decompress(self, data: bytes | memoryview, most: int) -> bytes:
        stream = self._stream
        block = stream.decompress(data or stream.unconsumed_tail, most)
        self.needs_input = len(block) < most and not stream.unconsumed_tail
        self.eof, self.unused_data = stream.eof, stream.unused_data
        return block


_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"gzip": _GzipDecompressor,
    b"zstd": lambda: zstd.ZstdDecompressor(options=_ZSTD_OPTIONS),
}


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
        for block in _inflate(frame):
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
            yield from _cut(_inflate(frame))
            return
        payload = memoryview(kept)
    size = len(payload) - HEADROOM
    believed = frame.size_hint if size <= (frame.size_hint or 0) * _LARGEST_USUAL_ENTRY else None
    if size <= WHOLE_BYTES and min(size, frame.count or believed or size) <= WHOLE_ENTRIES:
        yield Slice(payload, frame.count, frame.size_hint)
    else:
        yield from _cut(payload[at : at + _BLOCK] for at in range(HEADROOM, len(payload), _BLOCK))


def _inflate(frame: Frame) -> Iterator[bytes]:
    """Every gzip member or zstd frame in turn: fluentd writes one for each append to its buffer."""
    name = frame.compression
    if type(name) is not bytes or name not in _DECOMPRESSORS:
        raise ProtocolError(f"unknown compression {name!r:.40}; gzip and zstd are known")
    data, at, member = frame.payload, HEADROOM, None
    while member or at < len(data):
        member = member or _DECOMPRESSORS[name]()
        given = data[at : at + _INPUT_BLOCK] if member.needs_input else b""
        if member.needs_input and not given:
            raise ProtocolError(f"a frame's {name.decode()} data is cut short")
        at += len(given)
        try:
            block = member.decompress(given, _BLOCK)
        except (zlib_ng.error, zstd.ZstdError) as error:  # type: ignore[misc]
            raise ProtocolError(f"a frame's {name.decode()} data is damaged: {error}") from None
        if member.eof:
            at -= len(member.unused_data)
            member = None
        yield block


def _cut(blocks: Iterable[bytes | memoryview]) -> Iterator[Slice | None]:
    """A slice ends with its `SLICE_ENTRIES`th entry, or with the one that brings it to `SLICE_BYTES`."""
    pending, walker = bytearray(HEADROOM), EntryWalker()
    for block in blocks:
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
