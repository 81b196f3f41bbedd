"""Rows as JSON lines, CSV or an aligned table."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import StringIO
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec

from sidecar.language.plan import BOX
from sidecar.values import Record, to_number, to_text

type Batches = Iterable[list[Record]]

WIDEST_PADDING = 80
"""A longer cell is printed whole, but does not widen its column."""
_HELD_IN_MEMORY = 16 * 2**20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_encoder = msgspec.json.Encoder()


def json_lines(batches: Batches, boxes: bool = False) -> Iterator[bytes]:
    for rows in batches:
        yield _encoder.encode_lines(
            [row.get(BOX, row) if len(row) == 1 else row for row in rows] if boxes else rows
        )


def csv_lines(batches: Batches) -> Iterator[bytes]:
    def lines(rows: Iterable[Iterable[Any]]) -> bytes:
        csv.writer(text := StringIO()).writerows(map(_csv_cell, row) for row in rows)
        return text.getvalue().encode()

    names: dict[str, Any] = {}
    with _held(batches, names.update) as held:
        if names:
            yield lines([names])
        for rows in held:
            yield lines(map(row.get, names) for row in rows)


def _csv_cell(value: Any) -> str | None:
    """Text that a spreadsheet would run as a formula gets a leading quote."""
    runs = type(value) is str and value.startswith(_FORMULA_STARTS) and len(value) > 1
    return f"'{value}" if runs and to_number(value) is None else to_text(value)


def table_lines(batches: Batches) -> Iterator[bytes]:
    from rich.cells import cell_len

    widths: dict[str, int] = {}
    textual: set[str] = set()

    def measure(row: Record) -> None:
        for name, value in row.items():
            width = min(cell_len(_shown(value)), WIDEST_PADDING)
            widths[name] = max(widths.get(name) or cell_len(_shown(name)), width)
            if value is not None and type(value) not in (int, float):
                textual.add(name)

    def line(cells: Iterable[str]) -> str:
        padded = []
        for (name, width), cell in zip(widths.items(), cells, strict=True):
            padding = " " * (width - cell_len(cell))
            padded.append(cell + padding if name in textual else padding + cell)
        return "  ".join(padded).rstrip(" ") + "\n"

    count = 0
    with _held(batches, measure) as held:
        if widths:
            yield (line(map(_shown, widths)) + line("─" * width for width in widths.values())).encode()
        for rows in held:
            count += len(rows)
            yield "".join(line(_shown(row.get(name)) for name in widths) for row in rows).encode()
    yield f"({count:,} {'row' if count == 1 else 'rows'})\n".encode()


def _shown(value: Any) -> str:
    """A log's text must not steer the terminal."""
    text = "NULL" if value is None else to_text(value) or ""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


@contextmanager
def _held(batches: Batches, look: Callable[[Record], None]) -> Iterator[Batches]:
    """The last row may bring a new column, so rows wait, on disk if they are many, until all are seen."""
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as spool:
        for rows in filter(None, batches):
            for row in rows:
                look(row)
            spool.write(_encoder.encode(rows) + b"\n")
        spool.seek(0)
        yield map(msgspec.json.decode, spool)
