"""State as msgpack.

Beyond msgpack's own types, a value is an array led by an empty ext value whose code says what it
is (see `_CODES`) and followed by its items or attributes. Integers over 64 bits are ext 0, as
signed big-endian bytes, and `MISSING` is ext 6.
The codes are the state format: add to them, never change them.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import batched, chain
from typing import Any

import msgpack
from sortedcontainers import SortedList

from sidecar.aggregates.state import Extreme, Heap, Moments, Spread, Tally
from sidecar.values import MISSING

_CODES: dict[type, int] = {
    tuple: 1,
    deque: 2,
    OrderedDict: 3,
    SortedList: 4,
    set: 5,
    Moments: 16,
    Spread: 17,
    Heap: 18,
    Extreme: 19,
    Tally: 20,
}
_MARKS = {kind: msgpack.ExtType(code, b"") for kind, code in _CODES.items()}
_KINDS = {code: kind for kind, code in _CODES.items()}
_BIG_INTEGER = 0
_MISSING = msgpack.ExtType(6, b"")


def pack(state: object) -> bytes:
    return msgpack.packb(state, default=_marked, strict_types=True)  # type: ignore[no-any-return]


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_extension, list_hook=_unmarked, strict_map_key=False)


def _marked(value: Any) -> Any:
    kind = type(value)
    if value is MISSING:
        return _MISSING
    if kind is int:
        return msgpack.ExtType(_BIG_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    if kind not in _CODES:
        raise TypeError(f"it holds a {kind.__name__}, which is not plain data")
    if kind is OrderedDict:
        value = chain.from_iterable(value.items())
    elif _CODES[kind] >= _CODES[Moments]:
        value = [getattr(value, name) for name in kind.__slots__]
    return [_MARKS[kind], *value]


def _extension(code: int, data: bytes) -> Any:
    if code == _BIG_INTEGER:
        return int.from_bytes(data, signed=True)
    return MISSING if code == _MISSING.code else _KINDS[code]


def _unmarked(items: list[Any]) -> Any:
    if not items or not isinstance(items[0], type):
        return items
    kind: Callable[..., Any] = items[0]
    if kind is OrderedDict:
        return OrderedDict(batched(items[1:], 2, strict=True))
    if _CODES[items[0]] < _CODES[Moments]:
        return kind(items[1:])
    restored: Any = object.__new__(items[0])
    for name, part in zip(restored.__slots__, items[1:], strict=True):
        setattr(restored, name, part)
    return restored
