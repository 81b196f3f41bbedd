"""Inflates gzip and zstd in steps of bounded time and memory."""

import struct
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import suppress
from typing import Any

import deflate
from zlib_ng import zlib_ng

from sidecar.forward.packing import ProtocolError

_BLOCK = 2**18
_INPUT_BLOCK = 2**14
_LARGEST_WHOLE = 9 * 2**20
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 25}
_GZIP_START = b"\x1f\x8b\x08"
_GZIP_TRAILER = struct.Struct("<II")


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


def inflate(name: bytes | None, data: memoryview) -> Iterator[bytes | bytearray]:
    """Every gzip member or zstd frame in turn: fluentd writes one for each append to its buffer."""
    if type(name) is not bytes or name not in _DECOMPRESSORS:
        raise ProtocolError(f"unknown compression {name!r:.40}; gzip and zstd are known")
    searchable = bytes(data) if name == b"gzip" and len(data) <= _LARGEST_WHOLE else None
    at, member = 0, None
    while member or at < len(data):
        if searchable and not member and (whole := _whole_member(searchable, at)):
            inflated, at = whole
            yield inflated
            continue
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


def _whole_member(data: bytes, start: int) -> tuple[bytearray, int] | None:
    """A gzip member's contents and its end, if it is small and ends where the next seems to start.

    libdeflate is twice as quick as zlib-ng, but cannot stop part way and does not say where it ended.
    """
    end = found if (found := data.find(_GZIP_START, start + 1)) > 0 else len(data)
    member = memoryview(data)[start:end]
    with suppress(deflate.DeflateError, struct.error):
        checksum, size = _GZIP_TRAILER.unpack_from(member, -_GZIP_TRAILER.size)
        # libdeflate ignores what follows a member, so the trailer that matches must be the only such one.
        if 0 < size <= _LARGEST_WHOLE and data.find(member[-_GZIP_TRAILER.size :], start, end - 1) < 0:
            inflated = deflate.gzip_decompress(member, size)
            if len(inflated) == size and zlib_ng.crc32(inflated) == checksum:
                return inflated, end
    return None
