"""Msgpack below the level of values: headers, and where values end."""

import struct
from collections.abc import Buffer
from typing import Any

import msgpack
import msgspec

from sidecar.values import clean

HEADROOM = 5
"""Spare bytes kept before concatenated entries. An array header written there makes them one value."""
MOST_NESTING = 100
"""Levels of maps and arrays in a record, the record included."""

ARRAY_HEADS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
MAP_HEADS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
STRING_HEADS = frozenset([*range(0xA0, 0xC0), 0xD9, 0xDA, 0xDB, 0xC4, 0xC5, 0xC6])

_LENGTH_BYTES = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4, 0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}
_WIDE_HEADER = struct.Struct(">BI")
_CONTROL = msgpack.Packer(use_bin_type=False, buf_size=256)
_WALKER_NESTING = 1024
_MOST_DEEP_VALUES = 200_000


class ProtocolError(Exception):
    """The peer's fault, after which its connection cannot go on. `reason` is a fixed word."""

    def __init__(self, message: str, reason: str = "broken_frame") -> None:
        super().__init__(message)
        self.reason = reason


def array_header(length: int) -> bytes:
    return _WIDE_HEADER.pack(0xDD, length)


def map_header(length: int) -> bytes:
    return bytes([0x80 | length]) if length < 16 else _WIDE_HEADER.pack(0xDF, length)


def read_header(data: bytes | bytearray | memoryview, at: int = 0) -> tuple[int, int]:
    """The length of the string, array or map at `at`, and the size of its header.

    Raises IndexError if the header is cut short.
    """
    head = data[at]
    if width := _LENGTH_BYTES.get(head):
        return int.from_bytes(data[at + 1 : at + width]) << 8 | data[at + width], 1 + width
    return head & (0x1F if head >= 0xA0 else 0x0F), 1


def pack(value: object) -> bytes:
    """Encode values that came from JSON or YAML, which allow more than msgpack does."""
    try:
        return msgspec.msgpack.encode(value)
    except OverflowError, UnicodeError, TypeError:
        return msgpack.packb(clean(value), unicode_errors="surrogatepass")  # type: ignore[no-any-return]


def unpack_control(data: Buffer) -> Any:
    """Decode options, a handshake message or an ack. Peers mix str and bin, so all text is bytes."""
    try:
        return msgpack.unpackb(data, raw=True, strict_map_key=False)
    except (ValueError, TypeError) as error:
        raise ProtocolError("its options or handshake are not valid msgpack") from error


def pack_control(value: object) -> bytes:
    """The reverse: bytes go out as str, which every peer accepts."""
    return _CONTROL.pack(value)  # type: ignore[no-any-return]


def new_walker() -> Any:
    """Its `skip` passes over a value without building it, and resumes where the data ran out."""
    return msgpack.Unpacker(max_buffer_size=0, read_size=4096)


def within_nesting(data: Buffer, levels: int) -> bool:
    """Whether a value is at most so deep. The walker's own limit does the work, most of it used up first."""
    walker = new_walker()
    walker.feed(b"\x91" * (_WALKER_NESTING - levels))
    walker.feed(data)
    try:
        walker.skip()
    except msgpack.StackError:
        return False
    return True


def holds_exactly(data: memoryview, count: int) -> bool:
    """Whether it is so many whole values, end to end."""
    walker = new_walker()
    walker.feed(array_header(count))
    walker.feed(data)
    try:
        walker.skip()
    except msgpack.OutOfData, ValueError:
        return False
    return bool(walker.tell() == HEADROOM + len(data))


class EntryWalker:
    """Finds where concatenated values end, in data that only ever grows at its end."""

    def __init__(self) -> None:
        self.ends: list[int] = []
        self.broken = False
        self._restart(0)

    def _restart(self, at: int) -> None:
        self._walker = new_walker()
        self._origin = self._fed = at

    def forget(self, count: int) -> None:
        """The caller has cut so many values off the front of the data."""
        size = self.ends[count - 1]
        self.ends = [end - size for end in self.ends[count:]]
        self._origin -= size
        self._fed -= size

    def advance(self, data: memoryview) -> None:
        while not self.broken and self._fed < len(data):
            block = data[self._fed : self._fed + 65536]
            self._fed += len(block)
            self._walker.feed(block)
            skip, tell, origin, found = self._walker.skip, self._walker.tell, self._origin, self.ends.append
            try:
                while True:
                    skip()
                    found(origin + tell())
            except msgpack.OutOfData:
                pass
            except msgpack.StackError:
                start = self.ends[-1] if self.ends else 0
                if (end := self._end_of_deep_value(data, start)) is None:
                    self._restart(start)
                    return
                found(end)
                self._restart(end)
            except ValueError:
                self.broken = True

    def _end_of_deep_value(self, data: memoryview, at: int) -> int | None:
        """Pass over a value too deep for the walker, so that the entries after it are not lost."""
        pending = 1
        for _ in range(_MOST_DEEP_VALUES):
            if at >= len(data) or at + _LENGTH_BYTES.get(data[at], 0) >= len(data):
                return None
            head = data[at]
            if head in ARRAY_HEADS or head in MAP_HEADS or head in STRING_HEADS:
                length, size = read_header(data, at)
                if head in STRING_HEADS:
                    size += length
                else:
                    pending += length * (2 if head in MAP_HEADS else 1)
            else:
                walker = new_walker()
                walker.feed(data[at : at + 32])
                try:
                    walker.skip()
                except msgpack.UnpackException:
                    return None
                size = walker.tell()
            at += size
            pending -= 1
            if not pending:
                return at if at <= len(data) else None
        self.broken = True
        return None
