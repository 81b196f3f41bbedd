"""The sending side of the protocol."""

from typing import Any

import msgspec
from zlib_ng import zlib_ng

from sidecar.forward.buffer import FrameBuffer
from sidecar.forward.frames import FrameReader
from sidecar.forward.handshake import LARGEST_MESSAGE
from sidecar.forward.packing import EntryWalker

_GZIP_LEVEL = 2

OWN_ID_PREFIX = b"sidecar/"
"""Starts a sidecar's chunk ids, so that another does not take its rows for results returned by fluentd."""


def packed_frame(tag: str, entries: bytes, count: int, chunk_id: bytes | None, compress: bool) -> bytes:
    """In the one spelling that fluentd and Fluent Bit both accept."""
    options: dict[str, object] = {"size": count}
    if chunk_id is not None:
        options["chunk"] = chunk_id.decode()
    if compress:
        entries = zlib_ng.compress(entries, _GZIP_LEVEL, wbits=31)
        options["compressed"] = "gzip"
    return msgspec.msgpack.encode((tag, entries, options))


def entry_ends(entries: bytes) -> list[int]:
    walker = EntryWalker()
    walker.advance(memoryview(entries))
    return walker.ends


class Replies:
    """What a server sends: handshake messages and acks, with all their text as bytes."""

    def __init__(self) -> None:
        self._buffer = FrameBuffer()
        self._reader = FrameReader(self._buffer, LARGEST_MESSAGE)
        self._reading = self._reader.control_message()

    def feed(self, data: bytes) -> list[Any]:
        """The messages that this data completes. Raises ProtocolError."""
        self._buffer.append(data)
        messages = []
        while True:
            try:
                next(self._reading)
            except StopIteration as done:
                messages.append(done.value)
                self._reading = self._reader.control_message()
            else:
                return messages
