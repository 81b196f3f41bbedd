"""The JSON form of the protocol: the same arrays, with nothing between them."""

import json
import re
from collections.abc import Iterator

from sidecar.forward.buffer import FrameBuffer
from sidecar.forward.frames import Frame, FrameReader, Reading
from sidecar.forward.packing import ProtocolError, pack

JSON_HEADS = b"[{"
LARGEST_JSON_FRAME = 16 * 2**20
"""JSON is decoded whole, so it cannot be cut into slices as msgpack is."""

_DEEPEST = 512
_INSIDE_STRING = rb'(?:[^"\\]++|\\.)*+'
_STRING_BODY = re.compile(_INSIDE_STRING, re.DOTALL)
_UP_TO_BRACKET = re.compile(rb'(?:[^][{}"]++|"' + _INSIDE_STRING + rb'")*+', re.DOTALL)
_SPACE = re.compile(rb"\s*")


def json_frames(buffer: FrameBuffer, largest: int) -> Iterator[Frame | None]:
    """Like `FrameReader.frames`, which is given each array again as msgpack."""
    largest = min(largest, LARGEST_JSON_FRAME)
    packed = FrameBuffer()
    frames = FrameReader(packed, 4 * largest).frames()
    try:
        for value in _values(buffer, largest):
            if value is not None:
                packed.append(value)
            if value is None or len(packed) > 65536:
                yield from iter(frames.__next__, None)
            if value is None:
                packed.resize(0)
                yield None
    except ProtocolError:
        yield from iter(lambda: next(frames, None), None)
        raise


def _values(buffer: FrameBuffer, largest: int) -> Iterator[bytes | None]:
    while True:
        buffer.consume(_scan(_SPACE, buffer, 0))
        if not buffer:
            yield None
            continue
        if buffer.data[buffer.start] not in JSON_HEADS:
            raise ProtocolError("a JSON frame does not start with a bracket")
        size = yield from _end_of_value(buffer, largest)
        try:
            value = json.loads(str(buffer.view(0, size), "utf-8", "replace"), strict=False)
        except ValueError as error:
            raise ProtocolError(f"a frame is not valid JSON: {error}") from None
        buffer.consume(size)
        yield pack(value)


def _scan(pattern: re.Pattern[bytes], buffer: FrameBuffer, at: int) -> int:
    match = pattern.match(buffer.data, buffer.start + at, buffer.end)
    assert match
    return match.end() - buffer.start


def _end_of_value(buffer: FrameBuffer, largest: int) -> Reading[int]:
    at, depth, in_string = 0, 0, False
    while True:
        at = _scan(_STRING_BODY if in_string else _UP_TO_BRACKET, buffer, at)
        if at >= largest:
            raise ProtocolError(f"a JSON frame is over the limit of {largest} bytes", "frame_too_large")
        mark = buffer.data[buffer.start + at] if at < len(buffer) else None
        if mark is None or mark == ord("\\"):
            yield
            continue
        at += 1
        if mark == ord('"'):
            in_string = not in_string
        else:
            depth += 1 if mark in JSON_HEADS else -1
        if depth > _DEEPEST:
            raise ProtocolError(f"a JSON frame is nested over {_DEEPEST} levels deep", "too_deep")
        if not depth:
            return at
