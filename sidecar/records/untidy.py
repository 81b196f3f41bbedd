"""Reads and edits one packed record, whatever it holds: bin keys, invalid UTF-8, NaN, extensions."""

from collections.abc import Buffer, Callable, Iterable, Iterator
from itertools import batched, chain
from typing import Any

import msgpack
import msgspec

from sidecar.forward.packing import (
    ARRAY_HEADS,
    MAP_HEADS,
    MOST_NESTING,
    array_header,
    map_header,
    read_header,
    within_nesting,
)
from sidecar.records.projection import lookup
from sidecar.values import MISSING, Record, clean, to_text

type Keep = Callable[[str], bool]
"""Whether a route lets a top-level field through."""

_PARTS = msgspec.msgpack.Decoder(list[msgspec.Raw])
_TEXT_KEYED = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])
_ENCODER = msgspec.msgpack.Encoder()
_TOO_DEEP = f"a record is nested over {MOST_NESTING} levels deep"


class BadEntry(Exception):
    """Says why an entry is dropped."""


def _unpack(packed: Buffer) -> Any:
    try:
        return msgpack.unpackb(
            packed, use_list=False, strict_map_key=False, unicode_errors="replace", ext_hook=_no_value
        )
    except msgpack.StackError:
        raise BadEntry(_TOO_DEEP) from None
    except ValueError, TypeError:  # A damaged timestamp, or a map used as a key.
        return _unpack_in_parts(packed)


def _unpack_in_parts(packed: Buffer) -> Any:
    if not within_nesting(packed, MOST_NESTING):
        raise BadEntry(_TOO_DEEP)
    head = memoryview(packed)[0]
    if head in MAP_HEADS:
        return {_read_key(key): _unpack(value) for key, value in _pairs(packed)}
    return tuple(map(_unpack, _PARTS.decode(packed))) if head in ARRAY_HEADS else None


def _read_key(packed: msgspec.Raw) -> str:
    """A key that holds other keys is named by its bytes: as JSON, its escapes would double at each level."""
    head = memoryview(packed)[0]
    return bytes(packed).hex() if head in MAP_HEADS or head in ARRAY_HEADS else _key_text(_unpack(packed))


def _pairs(packed: Buffer) -> Iterator[tuple[msgspec.Raw, ...]]:
    view = memoryview(packed)
    length, size = read_header(view)
    return batched(_PARTS.decode(array_header(2 * length) + view[size:]), 2, strict=True)


def _no_value(code: int, data: bytes) -> None:
    return None


def _key_text(key: object) -> str:
    if type(key) is bytes:
        return key.decode("utf-8", "replace")
    return to_text(clean_field(key)) or ""


def _is_deeper(value: object, levels: int) -> bool:
    if type(value) is dict:
        value = (*value, *value.values())
    return type(value) is tuple and (not levels or any(_is_deeper(item, levels - 1) for item in value))


def check_record(packed: msgspec.Raw) -> msgspec.Raw:
    if memoryview(packed)[0] not in MAP_HEADS:
        raise BadEntry("a record is not a map")
    if len(packed) > MOST_NESTING and not within_nesting(packed, MOST_NESTING):
        raise BadEntry(_TOO_DEEP)
    return packed


def _read_map(packed: Buffer) -> dict[Any, Any]:
    record = _unpack(packed)
    if type(record) is not dict:
        raise BadEntry("a record is not a map")
    return record


def _text_keyed(record: dict[Any, Any]) -> Record:
    return {key if type(key) is str else _key_text(key): value for key, value in record.items()}


def read_values(packed: Buffer, names: Iterable[str], keep: Keep | None) -> list[Any]:
    """The clean value of each field that is named, or `MISSING`."""
    record, fields, values = _read_map(packed), None, []
    for name in names:
        # Cleaning every key would cost as much as decoding them did.
        key = name if name in record else name.encode()
        if key in record and (keep is None or keep(name)):
            value = record[key]
        else:
            if fields is None:
                fields = {key: value for key, value in _text_keyed(record).items() if not keep or keep(key)}
            value = lookup(fields, name)
        values.append(clean_field(value))
    return values


def clean_field(value: Any) -> Any:
    kind = type(value)
    if kind is str or kind is int or value is MISSING:
        return value
    if kind is not float and _is_deeper(value, MOST_NESTING - 1):
        raise BadEntry(_TOO_DEEP)
    return clean(value)


def read_record(packed: Buffer) -> Record:
    return {key: clean_field(value) for key, value in _text_keyed(_read_map(packed)).items()}


def keep_fields(packed: Buffer, keep: Keep) -> bytes:
    """The bytes of the fields that are kept stay as they were."""
    try:
        fields = _TEXT_KEYED.decode(packed)
    except msgspec.DecodeError:
        kept = [pair for pair in _pairs(packed) if keep(_read_key(pair[0]))]
        return b"".join([map_header(len(kept)), *chain.from_iterable(kept)])
    return _ENCODER.encode({key: value for key, value in fields.items() if keep(key)})


def add_field(packed: bytes, field: bytes) -> bytes:
    """`field` is a packed key and value."""
    length, size = read_header(packed)
    return map_header(length + 1) + packed[size:] + field
