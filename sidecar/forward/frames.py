"""Finds the frames in a stream of bytes, without decoding their records.

Readers here are generators: they yield None when they need more bytes, and go on where they stopped,
so no record of a half-sent frame is scanned twice. Offsets count from the buffer's start, which may move.
"""

import re
from collections.abc import Generator, Iterator
from typing import Any

import msgpack
import msgspec

from sidecar.forward.buffer import FrameBuffer
from sidecar.forward.packing import (
    ARRAY_HEADS,
    HEADROOM,
    STRING_HEADS,
    ProtocolError,
    new_walker,
    read_header,
    unpack_control,
)

type Reading[T] = Generator[None, None, T]

LONGEST_TAG = 4096
LONGEST_CHUNK_ID = 1024
LARGEST_OPTIONS = 2**20
_LARGEST_RUN = 2**19
_LARGEST_BLOCK = 2**18
_ONE_BYTE_VALUES = re.compile(rb"[\x00-\x80\xa0\xc0\xc2\xc3\xe0-\xff]{1,65536}")
_PARTS = msgspec.msgpack.Decoder(list[msgspec.Raw])


class Frame(msgspec.Struct, gc=False):
    """One frame, or a run of Message frames that share a tag and ask for no ack."""

    tag: str
    payload: memoryview
    """`HEADROOM` spare bytes, then the entries. Valid until the buffer is compacted."""
    count: int | None = None
    """Of the entries, when the framing shows it."""
    tagged: bool = False
    """Whether each entry is a whole Message frame, with the tag before its time."""
    size_hint: int | None = None
    chunk_id: bytes | None = None
    compression: bytes | None = None
    ignored: str | None = None
    """Why it holds no records."""
    from_fluent_bit: bool = False

    def take_options(self, packed: memoryview | bytes) -> None:
        if len(packed) > LARGEST_OPTIONS:
            raise ProtocolError(f"a frame's options are over {LARGEST_OPTIONS} bytes")
        options = unpack_control(packed)
        if not isinstance(options, dict):
            return
        self.chunk_id = options.get(b"chunk")
        if self.chunk_id is not None and (
            type(self.chunk_id) is not bytes or len(self.chunk_id) > LONGEST_CHUNK_ID
        ):
            raise ProtocolError(f"a chunk id is not a string of at most {LONGEST_CHUNK_ID} bytes")
        if type(size := options.get(b"size")) is int and size > 0:
            self.size_hint = size
        if self.count is None and (compression := options.get(b"compressed")) != b"text":
            self.compression = compression
        self.from_fluent_bit = b"fluent_signal" in options
        self.ignored = "not_logs" if options.get(b"fluent_signal") else None


class FrameReader:
    def __init__(self, buffer: FrameBuffer, largest: int) -> None:
        self._buffer = buffer
        self._largest = largest

    def frames(self) -> Iterator[Frame | None]:
        """Never ends. Raises ProtocolError."""
        buffer = self._buffer
        while True:
            while not buffer:
                yield None
            is_array = buffer.data[buffer.start] in ARRAY_HEADS
            frame, size = yield from self._frame() if is_array else self._other_value()
            buffer.consume(size)
            yield frame
            del frame  # It would keep a large buffer alive.

    def control_message(self) -> Reading[Any]:
        """The next value, decoded: a step of the handshake, or an ack."""
        size = yield from self._walk(0)
        message = unpack_control(self._buffer.view(0, size))
        self._buffer.consume(size)
        return message

    def _other_value(self) -> Reading[tuple[Frame, int]]:
        """fluentd passes over whatever is not an array; nil is its heartbeat."""
        buffer = self._buffer
        run = _ONE_BYTE_VALUES.match(buffer.data, buffer.start, buffer.end)
        size = len(run[0]) if run else (yield from self._walk(0))
        reason = "heartbeat" if run and not run[0].strip(b"\xc0") else "not_an_array"
        return Frame("", buffer.view(-HEADROOM, 0), 0, ignored=reason), size

    def _frame(self) -> Reading[tuple[Frame, int]]:
        buffer = self._buffer
        while (opening := _opening(buffer.view(0, len(buffer)))) is None:
            yield
        parts, tag, at, head, length, first = opening
        entries = None
        if head in STRING_HEADS:
            last = first + length
            yield from self._need(last)
        elif head in ARRAY_HEADS:
            entries = length
            self._check_size(first + entries)
            last = yield from self._walk(at)
        elif parts == 2:
            raise ProtocolError("a frame has neither entries nor a time and a record")
        else:
            return (yield from self._messages(tag, at + 1, has_options=parts == 4))

        options_end = last if parts == 2 else (yield from self._walk(last))
        end = options_end if parts < 4 else (yield from self._walk(options_end))
        frame = Frame(tag, buffer.view(first - HEADROOM, last), entries)
        if parts > 2:
            frame.take_options(buffer.view(last, options_end))
        return frame, end

    def _messages(self, tag: str, shared: int, has_options: bool) -> Reading[tuple[Frame, int]]:
        """A Message frame, with those after it that are already here and begin with the same bytes."""
        buffer = self._buffer
        size = yield from self._walk(0)
        frame = Frame(tag, buffer.view(-HEADROOM, size), 1, tagged=True)
        if has_options and (options := _options_with_chunk(buffer.view(0, size))):
            frame.take_options(options)
        prefix = bytes(buffer.view(0, shared))
        if frame.chunk_id is None and buffer.data.startswith(prefix, buffer.start + size, buffer.end):
            frame.count, size = self._run(prefix, size, has_options)
            frame.payload = buffer.view(-HEADROOM, size)
        return frame, size

    def _run(self, prefix: bytes, first: int, has_options: bool) -> tuple[int, int]:
        """The count and end of a run whose first message ends at `first`. Faults are left for later."""
        buffer, walker = self._buffer, new_walker()
        data, skip, tell = buffer.data, walker.skip, walker.tell
        limit = min(buffer.end, buffer.start + min(_LARGEST_RUN, self._largest))
        origin = at = fed = buffer.start + first
        messages, block = 1, 4096
        while data.startswith(prefix, at, limit):
            try:
                skip()
            except msgpack.OutOfData:
                if fed == limit:
                    break
                walker.feed(memoryview(data)[fed : (fed := min(limit, fed + block))])
                block *= 4
                continue
            except ValueError:
                break
            end = origin + tell()
            if has_options and data.find(b"chunk", at, end) >= 0 and _options_with_chunk(data[at:end]):
                break
            at = end
            messages += 1
        return messages, at - buffer.start

    def _check_size(self, size: int) -> None:
        if size > self._largest:
            raise ProtocolError(f"a frame is over the limit of {self._largest} bytes", "frame_too_large")

    def _need(self, size: int) -> Reading[None]:
        self._check_size(size)
        while len(self._buffer) < size:
            self._buffer.wanted = size
            yield

    def _walk(self, first: int) -> Reading[int]:
        """Where the value at `first` ends. The walker copies what it is fed, so blocks start small."""
        buffer, walker, fed, block = self._buffer, new_walker(), first, 1024
        while True:
            self._check_size(fed + 1)
            while (held := len(buffer)) <= fed:
                yield
            walker.feed(buffer.view(fed, fed := min(held, fed + block)))
            block = min(4 * block, _LARGEST_BLOCK)
            try:
                walker.skip()
            except msgpack.OutOfData:
                continue
            except msgpack.StackError:
                raise ProtocolError("a frame is nested over 1024 levels deep", "too_deep") from None
            except ValueError:
                raise ProtocolError("a frame is not valid msgpack") from None
            end: int = first + walker.tell()
            self._check_size(end)
            return end


def _opening(data: memoryview) -> tuple[int, str, int, int, int, int] | None:
    """A frame's number of values and its tag, or None until they and the next header are here.

    Then, of the value after the tag: where it starts, its first byte, its length, and where its header ends.
    """
    try:
        parts, at = read_header(data)
        if not 2 <= parts <= 4:
            raise ProtocolError(f"a frame is an array of {parts} values, not of 2 to 4")
        if data[at] not in STRING_HEADS:
            raise ProtocolError("a frame's tag is not a string")
        tag_length, size = read_header(data, at)
        if tag_length > LONGEST_TAG:
            raise ProtocolError(f"a tag is over {LONGEST_TAG} bytes")
        at += size + tag_length
        length, size = read_header(data, at)
    except IndexError:
        return None
    return parts, str(data[at - tag_length : at], "utf-8", "replace"), at, data[at], length, at + size


def _options_with_chunk(message: bytearray | memoryview) -> bytes | None:
    """A Message frame's options, unless they surely ask for no ack: nothing else in them matters."""
    options = bytes(_PARTS.decode(message)[3])
    return options if b"chunk" in options else None
