"""Types that refuse whatever is not clean, so that decoding is also checking."""

import sys
from collections.abc import Buffer, Callable
from functools import cache, cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Raw

NUMBER: Any = int | Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
SCALAR: Any = NUMBER | str | bool | None


@cache
def clean_type(levels: int = 4) -> Any:
    """Refuses all but clean values. Its size doubles with each level, so deeper ones count as untidy."""
    if not levels:
        return SCALAR
    inner = clean_type(levels - 1)
    return SCALAR | list[inner] | dict[str, inner]  # type: ignore[valid-type]


class EntryType:
    """Decoders for entries whose record has a given type."""

    def __init__(self, record_type: Any, time_type: Any = Raw) -> None:
        self._record_type, self._time_type = record_type, time_type
        self._decoders: dict[tuple[bool, bool], Callable[[Buffer], Any]] = {}

    @cached_property
    def plainly_timed(self) -> EntryType:
        """Takes only the usual forms of time, so that they need no second look unless they are used."""
        return EntryType(self._record_type, msgspec.msgpack.Ext | int)

    def decoder(self, tagged: bool, many: bool) -> Callable[[Buffer], Any]:
        if (tagged, many) not in self._decoders:
            fields = [("tag", Raw)] * tagged + [("time", self._time_type), ("record", self._record_type)]
            entry: Any = msgspec.defstruct("Entry", fields, array_like=True, gc=False)
            self._decoders[tagged, many] = msgspec.msgpack.Decoder(list[entry] if many else entry).decode
        return self._decoders[tagged, many]


class _AnyMap(msgspec.Struct, gc=False):
    pass


class _PlainEntry(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    time: Raw
    record: _AnyMap


PLAIN_ENTRIES = msgspec.msgpack.Decoder(list[_PlainEntry])
RAW_ENTRY = EntryType(Raw)


@cache
def clean_entry() -> EntryType:
    return EntryType(dict[str, clean_type()])  # type: ignore[misc]
