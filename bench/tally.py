"""Adds up the count columns of a growing result file."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from bench.programs import Program
from bench.report import CellError

COUNT_PREFIX = "n_"
ROWS_TIMEOUT = 20


class Tail:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0
        self._lines = 0

    def read(self) -> bytes:
        """The whole lines written since the last call."""
        if not self._path.exists():
            return b""
        with self._path.open("rb") as file:
            file.seek(self._position)
            data = file.read()
        data = data[: data.rfind(b"\n") + 1]
        self._position += len(data)
        return data

    def count_lines(self) -> int:
        self._lines += self.read().count(b"\n")
        return self._lines


class Tally:
    """Reads lines that end in a JSON row. Its columns named `n_…` are counts.

    With `revisable`, a row replaces the earlier one with the same time, tag and group key `k`.
    """

    def __init__(self, path: Path, revisable: bool = False) -> None:
        self._tail = Tail(path)
        self._revisable = revisable
        self._latest: dict[tuple[bytes, str], dict[str, int]] = {}
        self.totals: Counter[str] = Counter()

    def new_rows(self) -> Iterator[dict[str, Any]]:
        for line in self._tail.read().splitlines():
            start = line.index(b"{")
            row = msgspec.json.decode(line[start:].decode(errors="replace"))
            row = row.get("record", row)  # `sidecar replay` wraps its rows
            counts = {name: value for name, value in row.items() if name.startswith(COUNT_PREFIX)}
            self.totals.update(counts)
            if self._revisable:
                key = line[:start], row["k"]
                self.totals.subtract(self._latest.get(key, {}))
                self._latest[key] = counts
            yield row

    def reached(self, expected: Mapping[str, int]) -> bool:
        for _ in self.new_rows():
            pass
        return all(self.totals[name] >= count for name, count in expected.items())

    def await_counts(self, program: Program, expected: Mapping[str, int]) -> None:
        program.wait_until(lambda: self.reached(expected), ROWS_TIMEOUT, step=0.05)
        self.check(program.name, expected)

    def check(self, who: str, expected: Mapping[str, int]) -> None:
        self.reached(expected)
        for name, count in expected.items():
            check_count(f"{who}: {name}", self.totals[name], count)


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise CellError(f"{what} is {found:,}, but should be {expected:,}")
