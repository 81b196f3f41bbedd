"""Keeps the engine's reference tables in step with their files."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

import msgspec

from sidecar import counters
from sidecar.config.load import LoadedConfig
from sidecar.config.schema import Table

_log = logging.getLogger(__name__)

type _Stamp = list[tuple[int, int, int]] | None


def _stamp(table: Table, base_dir: Path) -> _Stamp:
    from sidecar.files.opening import find_files

    try:
        statuses = [path.stat() for path in find_files(base_dir / table.path, base_dir)]
    except OSError, ValueError:
        return None
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]


def _packed(table: Table, base_dir: Path) -> bytes:
    from sidecar.files.tables import read_table

    return msgspec.msgpack.encode(read_table(table, base_dir))


class TableFiles:
    def __init__(self, loaded: LoadedConfig) -> None:
        self._tables = {name: (table, loaded.base_dir) for name, table in loaded.config.tables.items()}
        self._read = {name: _stamp(*table) for name, table in self._tables.items()}
        self._seen = dict(self._read)

    async def read_all(self) -> dict[str, bytes]:
        return {name: await asyncio.to_thread(_packed, *table) for name, table in self._tables.items()}

    async def reload_changed(self, load: Callable[[str, bytes], None]) -> None:
        """A file is read once it has looked the same twice, so not while it is being written."""
        for name, table in self._tables.items():
            previous, self._seen[name] = self._seen[name], _stamp(*table)
            if self._seen[name] == previous != self._read[name]:
                self._read[name] = previous
                try:
                    load(name, await asyncio.to_thread(_packed, *table))
                except (OSError, ValueError) as error:
                    counters.count("table_failures", table=name)
                    _log.error("table %s keeps its old rows: %s", name, error)
                else:
                    _log.info("table %s is read again", name, extra={"rate_key": "table"})
