"""JSON as clean values, or as rows that hold only what a query reads."""

import json
import re
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from sidecar.records.batch import Shape
from sidecar.records.layout import Words
from sidecar.records.projection import Projection
from sidecar.records.strict import one_of
from sidecar.values import MISSING, Kind, Record, clean

_NUMBER: Any = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float
_TYPES = {Kind.NUMBER: _NUMBER, Kind.STRING: str, Kind.BOOLEAN: bool}
_TYPES[Kind.ANY] = _NUMBER | str | bool | list | dict | None
_PUNCTUATION = rb'(?:_|(?:\\u\w{4}){1,2}|\\.|[^\w"]{1,4})'
REFUSED = (ValueError, RecursionError, OverflowError)

_decode = msgspec.json.Decoder().decode
check_clean = msgspec.msgpack.Encoder().encode
"""Raises for integers that are not clean values."""


@lru_cache(maxsize=64)
def row_type(projection: Projection, shape: Shape, words: Words | None) -> Any:
    """As the projection's own, but decoding refuses what is not clean, of this flat shape and these words."""
    types = {path: _TYPES[kind] for path, kind in shape}
    types |= {path: one_of(known) for path, known in words or () if (path, Kind.STRING) in shape}
    fields = [
        (slot, types[name,]) if (name,) in types else (slot, _TYPES[Kind.ANY], MISSING)
        for name, slot in projection.slots.items()
    ]
    names = {slot: name for name, slot in projection.slots.items()}
    return msgspec.defstruct("Row", fields, rename=names, kw_only=True, gc=False)


def hides_fields(projection: Projection, rows: list[Any], data: bytes) -> bool:
    """Whether a field that a row lacks may be in the text under a key with other punctuation."""
    for name, slot in projection.slots.items():
        lacking = "_" in name and MISSING in map(attrgetter(slot), rows)
        if lacking and (not name.isascii() or _respelt(name).search(data)):
            return True
    return False


@lru_cache(maxsize=4096)
def _respelt(name: str) -> re.Pattern[bytes]:
    """Finds a key that a query reads as `name`, because `_` stands for any punctuation."""
    quoted = re.escape(f'"{name}"'.encode())
    return re.compile(quoted.replace(b"_", _PUNCTUATION) + b"(?<!" + quoted + b")")


def as_record(value: Any, what: str) -> Record:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a JSON object")
    return value


def parse_json(text: bytes) -> Any:
    try:
        value = _decode(text)
        check_clean(value)
    except REFUSED:
        pass
    else:
        return value
    try:
        # NaN, invalid UTF-8 and lone surrogates are all in real logs.
        loose = json.dumps(json.loads(text.decode(errors="replace"), strict=False), ensure_ascii=False)
        return clean(json.loads(re.sub("[\ud800-\udfff]", "\ufffd", loose)))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
