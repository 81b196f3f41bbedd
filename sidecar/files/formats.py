"""Choosing a file's reader: by its name where that says, else by its first lines."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from io import BufferedReader
from pathlib import Path

from sidecar.files.delimited import reader_of
from sidecar.files.documents import read_documents, scan
from sidecar.files.line_formats import read_fluentd_lines, read_json_lines, read_ltsv
from sidecar.files.opening import open_file
from sidecar.files.reading import Reading, Rows

type Reader = Callable[[BufferedReader, Reading], Iterator[Rows]]

BY_SUFFIX: dict[str, Reader] = {
    ".csv": reader_of(","),
    ".csvh": lambda stream, reading: reader_of(",")(stream, replace(reading, header=True)),
    ".tsv": reader_of("\t"),
    ".psv": reader_of("|"),
    ".ltsv": read_ltsv,
}
_BY_LINE: dict[str, Reader] = {
    r"\s*\{": read_json_lines,
    r"[^\t]*\d[^\t]*\t[^\t]+\t\{.*\}\s*$": read_fluentd_lines,
    r"[A-Za-z_][\w.-]*:[^\t]*(?:\t[\w.-]+:[^\t]*)+\s*$": read_ltsv,
}
_SAMPLE_LINES = 20


def read_file(
    path: Path, reading: Reading, on_read: Callable[[int], None] = lambda _: None
) -> Iterator[Rows]:
    with open_file(path, on_read) as stream:
        head = stream.peek()
        if (encoding := json.detect_encoding(head)) not in ("utf-8", "utf-8-sig"):
            raise reading.error(1, f"the file is {encoding.upper()}; save it as UTF-8")
        reader = BY_SUFFIX.get(suffix_of(path)) or _by_content(
            head.decode("utf-8-sig", "replace").strip(), reading
        )
        yield from reader(stream, reading)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _by_content(head: str, reading: Reading) -> Reader:
    lines = [line for line in re.split(r"[\r\n]+", head, maxsplit=_SAMPLE_LINES)[:_SAMPLE_LINES] if line]
    if not lines or (reading.boxes and lines[1:] and all(map(_is_value, lines[:2]))):
        return read_json_lines
    if head.startswith(("[", "{")) and _spans_lines(head, lines):
        return read_documents
    for line in lines:
        for pattern, reader in _BY_LINE.items():
            if re.match(pattern, line):
                return reader
    if reading.boxes and _is_value(lines[0]):
        return read_json_lines
    cause = "this is not JSON, fluentd's file lines or LTSV; a file of CSV or TSV is named *.csv or *.tsv"
    raise reading.error(1, cause)


def _spans_lines(head: str, lines: list[str]) -> bool:
    """Whether JSON is laid out freely, rather than as lines of which the first may be broken."""
    if head.startswith("[") or _is_value(lines[0]):
        return head.startswith("[")
    try:
        scan(head)
    except json.JSONDecodeError as error:
        return error.lineno > 3 or not any(line.startswith("{") and _is_value(line) for line in lines[1:3])
    except RecursionError:
        return False
    return True


def _is_value(line: str) -> bool:
    try:
        return scan(line.strip())[1] == len(line.strip())
    except ValueError, RecursionError:
        return False
