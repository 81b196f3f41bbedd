"""The times of entries, in every form that senders use."""

import struct
import sys
from array import array
from collections.abc import Buffer, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec

_SECOND = 10**9
_MILLISECOND = 10**6
_GROUP_MARKERS = (0xFFFFFFFE, 0xFFFFFFFF)
_LAST_EVENT_TIME = _GROUP_MARKERS[0] * _SECOND - 1
_MILLISECOND_TIMES = range(10**12, 4 * 10**12)
"""Node's logger can send milliseconds. As seconds, these would be 30,000 years away."""
FURTHEST_SECONDS = 10**15
_EVENT_TIME = struct.Struct(">II")
_FEW_TIMES = 64
_ALL_BYTES = bytes(range(256))
_ENTRY_HEAD = b"\x92\xd7\x00" + bytes(8)

type _Time = int | float | msgspec.msgpack.Ext | None
_TIME = msgspec.msgpack.Decoder(_Time | tuple[_Time, msgspec.Raw])


class GroupMarker(Exception):
    """Fluent Bit's start or end of a group: an entry, but not a record."""


def read_time(packed: Buffer, now: int) -> int:
    """Epoch nanoseconds. Raises ValueError for what is not a time."""
    time: Any = _TIME.decode(packed)
    if type(time) is tuple:
        time = time[0]
    if type(time) is msgspec.msgpack.Ext:
        if time.code != 0 or memoryview(time.data).nbytes != 8:
            raise ValueError("not an EventTime")
        seconds, nanoseconds = _EVENT_TIME.unpack(time.data)
    elif type(time) is int and time in _MILLISECOND_TIMES:
        seconds, nanoseconds = 0, time * _MILLISECOND
    elif time is None:
        seconds, nanoseconds = 0, 0
    elif abs(time) < FURTHEST_SECONDS:
        unit = 1000 if abs(time) < 2**32 else _MILLISECOND  # No finer than the float is exact.
        seconds, nanoseconds = int(time), round((time - int(time)) * (_SECOND // unit)) * unit
    else:
        raise ValueError("out of range")
    if seconds in _GROUP_MARKERS:
        raise GroupMarker
    return int(seconds * _SECOND + nanoseconds) or now * _MILLISECOND


def event_time(nanoseconds: int) -> msgspec.msgpack.Ext:
    """The nearest time that an EventTime can hold. Zero would mean "now"."""
    held = min(max(nanoseconds, 1), _LAST_EVENT_TIME)
    return msgspec.msgpack.Ext(0, _EVENT_TIME.pack(*divmod(held, _SECOND)))


def wire_time(millis: int) -> msgspec.msgpack.Ext | float:
    nanoseconds = millis * _MILLISECOND
    return event_time(nanoseconds) if 0 <= nanoseconds <= _LAST_EVENT_TIME else millis / 1000


@dataclass(frozen=True, slots=True)
class _Form:
    """A spelling of fixed size: some constant bytes, the seconds and any nanoseconds, more constants."""

    before: bytes
    width: int
    after: bytes = b""

    @property
    def size(self) -> int:
        return len(self.before) + self.width + len(self.after)

    def fits(self, joined: bytes, count: int) -> bool:
        size, first = self.size, len(self.before)
        if len(joined) != size * count:
            return False
        for at, byte in chain(enumerate(self.before), enumerate(self.after, first + self.width)):
            if joined[at::size].count(byte) != count:
                return False
        leading = joined[first::size]
        return 0 not in leading and 0xFF not in leading  # Neither "now" nor a group marker.


_FORMS = (
    _Form(b"\xd7\x00", 8),
    _Form(b"\xce", 4),
    _Form(b"\x92\xd7\x00", 8, b"\xdf\x00\x00\x00\x00"),
    _Form(b"\x92\xd7\x00", 8, b"\x80"),
    _Form(b"\xc7\x08\x00", 8),
    _Form(b"\xd2", 4),
)


@dataclass(frozen=True)
class PackedTimes:
    """Times that are all spelt alike, kept as they came and converted only when asked for."""

    joined: bytes
    form: int

    @classmethod
    def of(cls, joined: bytes, count: int) -> PackedTimes | None:
        for index, form in enumerate(_FORMS):
            if form.fits(joined, count) and (form.before != b"\xd2" or joined[1::5].isascii()):
                return cls(joined, index)
        return None

    @property
    def are_event_times(self) -> bool:
        return self.form == 0

    @cached_property
    def _stamps(self) -> array[int]:
        """Seconds in the high half of each number, and nanoseconds in the low."""
        form = _FORMS[self.form]
        gathered = bytearray(len(self.joined) // form.size * 8)
        for byte in range(form.width):
            place = 7 - byte if sys.byteorder == "little" else byte
            gathered[place::8] = self.joined[len(form.before) + byte :: form.size]
        return array("Q", gathered)

    def entry_heads(self) -> Sequence[Buffer]:
        """For each time, the bytes of an `[EventTime, record]` pair that come before the record."""
        form, size = _FORMS[self.form], len(_ENTRY_HEAD)
        heads = bytearray(_ENTRY_HEAD * (len(self.joined) // form.size))
        for byte in range(form.width):
            heads[size - 8 + byte :: size] = self.joined[len(form.before) + byte :: form.size]
        return [head for (head,) in struct.iter_unpack(f"{size}s", heads)]

    def span(self) -> tuple[int, int]:
        form, joined = _FORMS[self.form], self.joined
        first, count = len(form.before), len(joined) // form.size
        # Many times within the same 256 seconds differ in one byte, which bounds them to the second.
        if count > _FEW_TIMES and not self._overflow():
            leading = range(first, first + 3)
            if all(joined[at :: form.size].count(joined[at]) == count for at in leading):
                base, last_bytes = (
                    int.from_bytes(joined[first : first + 3]) << 8,
                    joined[first + 3 :: form.size],
                )
                present = _ALL_BYTES.translate(None, _ALL_BYTES.translate(None, last_bytes))
                return (base + present[0]) * 1000, (base + present[-1]) * 1000 + 999
        return min(self.millis()), max(self.millis())

    def _overflow(self) -> bool:
        """Whether some nanoseconds may exceed a second, so that the stamps' order is not the times'."""
        form = _FORMS[self.form]
        if form.width == 4:
            return False
        return bool(self.joined[len(form.before) + 4 :: form.size].translate(None, bytes(range(0x3C))))

    def millis(self) -> Sequence[int]:
        return self._millis

    @cached_property
    def _millis(self) -> list[int]:
        return _to_millis(self._stamps)


def _to_millis(stamps: array[int]) -> list[int]:
    halves = memoryview(stamps).cast("B").cast("I")
    high = int(sys.byteorder == "little")
    pairs = zip(halves[high::2], halves[1 - high :: 2], strict=True)
    return [seconds * 1000 + nanoseconds // 1_000_000 for seconds, nanoseconds in pairs]


@dataclass(frozen=True, slots=True)
class MixedTimes:
    times: list[int]
    """Epoch nanoseconds."""

    def entry_heads(self) -> Sequence[Buffer]:
        return [_ENTRY_HEAD[:-8] + event_time(time).data for time in self.times]

    def span(self) -> tuple[int, int]:
        return min(self.times) // _MILLISECOND, max(self.times) // _MILLISECOND

    def millis(self) -> Sequence[int]:
        return [time // _MILLISECOND for time in self.times]
