"""Keeps the engine's reference tables in step with their files."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

import msgspec

from sidecar import counters
from sidecar.config.load import LoadedConfig
from sidecar.values import Record

_log = logging.getLogger(__name__)

type _Stamp = tuple[int, int, int] | None


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _packed(path: Path) -> bytes:
    try:
        return msgspec.msgpack.encode(msgspec.json.Decoder(Record).decode_lines(path.read_bytes()))
    except msgspec.DecodeError as error:
        raise ValueError(f"{path}: {error}") from None


class TableFiles:
    def __init__(self, loaded: LoadedConfig) -> None:
        self._paths = {name: loaded.base_dir / table.path for name, table in loaded.config.tables.items()}
        self._read = {name: _stamp(path) for name, path in self._paths.items()}
        self._seen = dict(self._read)

    async def read_all(self) -> dict[str, bytes]:
        return {name: await asyncio.to_thread(_packed, path) for name, path in self._paths.items()}

    async def reload_changed(self, load: Callable[[str, bytes], None]) -> None:
        """A file is read once it has looked the same twice, so not while it is being written."""
        for name, path in self._paths.items():
            previous, self._seen[name] = self._seen[name], _stamp(path)
            if self._seen[name] == previous != self._read[name]:
                self._read[name] = previous
                try:
                    load(name, await asyncio.to_thread(_packed, path))
                except (OSError, ValueError) as error:
                    counters.count("table_failures", table=name)
                    _log.error("table %s keeps its old rows: %s", name, error)
                else:
                    _log.info("table %s is read again", name, extra={"rate_key": "table"})
