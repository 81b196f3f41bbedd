"""Tables in files, as in norikra-udf-lookup."""

import csv
import logging
from collections.abc import Iterable
from pathlib import Path
from time import monotonic
from typing import Annotated
from weakref import WeakValueDictionary

import msgspec

from sidecar.plugin import Value, function

CHECK_EVERY = 5.0
LARGEST_FILE = 64 * 2**20
_READING_TIME = 30.0


def _pairs(rows: Iterable[list[str]]) -> dict[str, Value]:
    filled = [row for row in rows if any(row)]
    if filled and all(len(row) < 2 for row in filled):
        raise ValueError("no line has both a key and a value; separate them with a tab, or a comma in .csv")
    return {row[0]: row[1] for row in filled if len(row) > 1}


class Table:
    """A file's keys and values, read again when it changes. A bad new version leaves the old one in use."""

    def __init__(self, path: Path, kind: str) -> None:
        self._path, self._kind = path, kind
        self._version: tuple[int, ...] = ()
        self.refresh()

    def refresh(self) -> None:
        self._checked_at = monotonic()
        try:
            status = self._path.stat()
            if not self._path.is_file() or status.st_size > LARGEST_FILE:
                raise ValueError(f"it is not a plain file of at most {LARGEST_FILE >> 20} MiB")
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
                self._values, self._version = self._read(), version
        except (OSError, ValueError, csv.Error) as error:
            raise ValueError(f"cannot read {self._path}: {getattr(error, 'strerror', error)}") from None

    def _read(self) -> dict[str, Value]:
        with self._path.open(encoding="utf-8-sig") as file:
            if self._kind == ".json":
                return msgspec.json.decode(file.read(), type=dict)
            if self._kind == ".csv":
                return _pairs(csv.reader(file))
            return _pairs(line.rstrip("\n").split("\t") for line in file)

    def get(self, key: str | None, default: Value) -> Value:
        if monotonic() - self._checked_at > CHECK_EVERY:
            try:
                self.refresh()
            except ValueError as error:
                logging.getLogger("sidecar").warning("%s", error, extra={"rate_key": "lookup"})
        return default if key is None else self._values.get(key, default)


_open_tables: WeakValueDictionary[tuple[str, str], Table] = WeakValueDictionary()


def _table(path: str, kind: str) -> Table:
    table = _open_tables.get((path, kind)) or Table(Path(path), kind)
    table.refresh()
    _open_tables[path, kind] = table
    return table


type TsvFile = Annotated[Table, lambda path: _table(path, ".tsv")]
type AnyFile = Annotated[Table, lambda path: _table(path, Path(path).suffix.lower())]


@function(reads_files=True, timeout=_READING_TIME)
def lookup_tsv(path: TsvFile, key: str | None, default: Value = None) -> Value:
    """The value for a key in a file of `key<TAB>value` lines, or else the default."""
    return path.get(key, default)


@function(reads_files=True, timeout=_READING_TIME)
def lookup(path: AnyFile, key: str | None, default: Value = None) -> Value:
    """The same, and also for two columns in a `.csv` file or one object in a `.json` file."""
    return path.get(key, default)
