"""Which parts of a target's records its queries read, and the row type that holds just those."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from sidecar.records.batch import Batch, ListedTimes, Path, Rows
from sidecar.records.columns import Columns
from sidecar.values import MISSING, Record

WHOLE: Path = ("*",)
"""The path of the record itself. A projection that has it reads every field."""

_PUNCTUATION = re.compile(r"\W")


@lru_cache(maxsize=4096)
def escaped(key: str) -> str:
    """The name by which a query can read a key that holds punctuation or spaces."""
    return _PUNCTUATION.sub("_", key)


def lookup(record: Record, name: str) -> Any:
    """The value under `name`, or else under a key whose escaped form is `name`, or else `MISSING`."""
    if name in record:
        return record[name]
    if "_" in name:
        for key, value in record.items():
            if len(key) == len(name) and escaped(key) == name:
                return value
    return MISSING


def dig(value: Any, steps: Path) -> Any:
    for step in steps:
        if isinstance(step, str):
            value = lookup(value, step) if type(value) is dict else MISSING
        else:
            value = value[step] if type(value) is list and 0 <= step < len(value) else MISSING
    return value


@dataclass(frozen=True)
class Projection:
    paths: frozenset[Path] = frozenset()
    times: bool = False

    def __or__(self, other: Projection) -> Projection:
        return Projection(self.paths | other.paths, self.times or other.times)

    @cached_property
    def slots(self) -> dict[str, str]:
        """The row attribute that holds each top-level field."""
        names = sorted({str(path[0]) for path in self.paths})
        return {name: f"f{index}" for index, name in enumerate(names)}

    @cached_property
    def row_type(self) -> type[msgspec.Struct]:
        """Holds any clean values, and encodes as a map of the fields that are present."""
        fields = [(slot, Any, MISSING) for slot in self.slots.values()]
        names = {slot: name for name, slot in self.slots.items()}
        return msgspec.defstruct("Row", fields, rename=names, gc=False)

    def rows(self, records: Iterable[Record]) -> list[Any]:
        """Rows for records that are already decoded and clean."""
        records = list(records)
        if not self.slots:
            return [self.row_type()] * len(records)
        columns = [_column(records, name) for name in self.slots]
        return list(map(self.row_type, *columns, strict=True))

    def records(self, rows: Rows) -> list[Record]:
        """As much of the records as the rows hold."""
        if isinstance(rows, Columns):
            return rows.records()
        return [fields.get(str(WHOLE[0])) or fields for fields in msgspec.to_builtins(rows)]

    def batch(self, records: Iterable[Record], times: Sequence[int], tag: str = "") -> Batch:
        return Batch(self.rows(records), tag, times=ListedTimes(times) if self.times else None)


def _column(records: list[Record], name: str) -> list[Any]:
    if (name,) == WHOLE:
        return records
    return [record[name] if name in record else lookup(record, name) for record in records]
