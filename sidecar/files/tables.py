"""Reference tables: the files under `tables:`, read whole."""

import os
from pathlib import Path

from sidecar.config.schema import Table
from sidecar.files.formats import read_file
from sidecar.files.opening import FileError, find_files
from sidecar.files.reading import Reading
from sidecar.records.projection import WHOLE, Projection
from sidecar.values import Record

MOST_RECORDS = 5_000_000
_EVERYTHING = Projection(frozenset({WHOLE}))


def read_table(table: Table, base_dir: Path) -> list[Record]:
    """Raises FileError, also for one bad line: a table with a row missing would give wrong joins."""
    records: list[Record] = []
    for path in find_files(base_dir / table.path, base_dir):
        name = os.path.relpath(path, base_dir)

        def refuse(line: int, cause: str, name: str = name) -> None:
            raise FileError(f"{name}:{line}: {cause}")

        for part in read_file(path, Reading(name, _EVERYTHING, refuse, header=table.header, is_table=True)):
            records += [row.f0 for row in part.rows]
            if len(records) > MOST_RECORDS:
                raise FileError(f"{name}: a table holds at most {MOST_RECORDS:,} records")
    return records
