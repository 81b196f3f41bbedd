"""A parcel's entries: concatenated msgpack `[EventTime, record]` pairs."""

import struct
from base64 import b64encode
from collections.abc import Iterable
from functools import cache

import msgspec
from msgspec.msgpack import Ext

from sidecar.records.strict import clean_type
from sidecar.values import Record

NANOSECONDS = 10**9
_EVENT_TIME = struct.Struct(">II")
LAST_SECOND = 2**32 - 1
_ARRAY_HEADER = struct.Struct(">BI")
_CHECKED_DEPTH = 6
_encode = msgspec.msgpack.Encoder().encode
_split = msgspec.msgpack.Decoder(list[tuple[Ext, msgspec.Raw]]).decode


def pack_entries(nanoseconds: int, records: Iterable[Record]) -> bytes:
    """Entries that share one time. A time that an EventTime cannot hold becomes the nearest that it can."""
    second, fraction = divmod(max(nanoseconds, 0), NANOSECONDS)
    head = b"\x92" + _encode(Ext(0, _EVENT_TIME.pack(min(second, LAST_SECOND), fraction)))
    return head.join([b"", *map(_encode, records)])


def nanoseconds_of(stamp: Ext) -> int:
    second, fraction = _EVENT_TIME.unpack(stamp.data)
    return int(second * NANOSECONDS + min(fraction, NANOSECONDS - 1))


@cache
def _tidy_decoder() -> msgspec.msgpack.Decoder[list[tuple[Ext, Record]]]:
    """Takes only records that `clean` would leave as they are."""
    value = clean_type(_CHECKED_DEPTH)
    return msgspec.msgpack.Decoder(list[tuple[Ext, dict[str, value]]])  # type: ignore[valid-type]


def unpack_entries(entries: bytes, count: int) -> list[tuple[Ext, Record]]:
    """Each entry's EventTime and clean record."""
    array = _ARRAY_HEADER.pack(0xDD, count) + entries
    try:
        return _tidy_decoder().decode(array)
    except msgspec.DecodeError, UnicodeDecodeError:
        return [(stamp, _untidy_record(packed)) for stamp, packed in _split(array)]


def _untidy_record(packed: msgspec.Raw) -> Record:
    from sidecar.records.untidy import BadEntry, read_record

    try:
        return read_record(packed)
    except BadEntry:
        return {"_unreadable": b64encode(packed).decode()}
