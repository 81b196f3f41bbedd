"""Types that refuse whatever is not clean, so that decoding is also checking."""

import sys
from collections.abc import Buffer, Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from sidecar.records.batch import Path, Rows
from sidecar.records.columns import column_reader
from sidecar.records.times import FURTHEST_SECONDS

NUMBER: Any = int | Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
SCALAR: Any = NUMBER | str | bool | None


@cache
def clean_type(levels: int = 4) -> Any:
    """Refuses all but clean values. Its size doubles with each level, so deeper ones count as untidy."""
    if not levels:
        return SCALAR
    inner = clean_type(levels - 1)
    return SCALAR | list[inner] | dict[str, inner]  # type: ignore[valid-type]


def one_of(words: Iterable[str]) -> Any:
    """Its decoders hand out the same objects every time, already hashed."""
    return Literal[tuple(sorted(words))]


type Decode = Callable[[Buffer], Any]

REFUSED = (msgspec.DecodeError, RecursionError)
_NEAR = msgspec.Meta(gt=-FURTHEST_SECONDS, lt=FURTHEST_SECONDS)
_LONE_TIME: Any = msgspec.msgpack.Ext | Annotated[int, _NEAR] | Annotated[float, _NEAR] | None


class EntryType:
    """Decoders for entries whose record has a given type. `tagged` entries are whole Message frames."""

    def __init__(self, record_type: Any, time_type: Any = Raw, columns: Mapping[Path, str] = {}) -> None:
        """With `columns`, the attributes that lead to each, tidy records are given as columns."""
        self._record_type, self._time_type, self._columns = record_type, time_type, columns
        self._decoders: dict[tuple[bool, bool], Decode] = {}

    @cached_property
    def untimed(self) -> EntryType:
        """For when times go unused. It checks a time's type and range, but not inside an extension."""
        return EntryType(self._record_type, _LONE_TIME)

    @cached_property
    def keeping(self) -> tuple[EntryType, list[Any]]:
        """The same for a struct type, and a list to which its decoders add each record as they make it.

        A decoder throws its own list away when it refuses an entry. The list is shared, so this is for one
        thread only.
        """
        kept: list[Any] = []
        record_type = msgspec.defstruct(
            "Kept", [], bases=(self._record_type,), namespace={"__post_init__": kept.append}
        )
        return EntryType(record_type, self._time_type), kept

    def decoder(self, tagged: bool, many: bool) -> Decode:
        if (tagged, many) not in self._decoders:
            fields = [("tag", Raw)] * tagged + [("time", self._time_type), ("record", self._record_type)]
            entry: Any = msgspec.defstruct("Entry", fields, array_like=True, gc=False)
            self._decoders[tagged, many] = msgspec.msgpack.Decoder(list[entry] if many else entry).decode
        return self._decoders[tagged, many]

    def rows(self, tagged: bool, entries: list[Any]) -> Rows:
        """The records of what `entries` gave."""
        return self.arranged([entry.record for entry in entries]) if tagged else self._unwrap_pairs(entries)

    def entries(self, tagged: bool, packed: Buffer) -> Any:
        """In the form that is cheapest to make."""
        return self.decoder(tagged, many=True)(packed) if tagged else self._decode_pairs(packed)

    @cached_property
    def arranged(self) -> Callable[[list[Any]], Rows]:
        return column_reader(self._columns, "row") if self._columns else lambda rows: rows

    @cached_property
    def _unwrap_pairs(self) -> Callable[[Iterable[tuple[Any, Any]]], Rows]:
        if self._columns:
            return column_reader(self._columns, "_, row")
        return lambda pairs: [row for _, row in pairs]

    @cached_property
    def _decode_pairs(self) -> Decode:
        """Python recycles tuples, so they are cheaper than structs. They cannot pass over options."""
        pair: Any = tuple[self._time_type, self._record_type]  # type: ignore[name-defined]
        return msgspec.msgpack.Decoder(list[pair]).decode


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
