"""JSON that is not one record to a line: documents one after another, and arrays of them."""

import json
import re
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper

from sidecar.files.json_text import parse_json
from sidecar.files.lines import BLOCK_SIZE
from sidecar.files.reading import Reading, Rows
from sidecar.values import Record

LARGEST_DOCUMENT = 256 * 2**20
_SPACE = re.compile(r"[\s\ufeff]*")
_LONGEST_TOKEN = 16
"""A fault this near the end of the text may only be a word or an escape that was cut in two."""

scan = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode
"""Finds where a value ends."""


def read_documents(stream: BufferedReader, reading: Reading) -> Iterator[Rows]:
    text, records, size = _Text(stream, reading), list[Record](), 0
    for value in text.values():
        try:
            records.append(reading.record(parse_json(value.encode())))
        except ValueError as error:
            reading.on_fault(text.line() - value.count("\n"), str(error))
        if (size := size + len(value)) > BLOCK_SIZE:
            yield Rows(reading.projection.rows(records))
            records, size = [], 0
    yield Rows(reading.projection.rows(records))


class _Text:
    """Holds no more of the file than a block and the value in hand."""

    def __init__(self, stream: BufferedReader, reading: Reading) -> None:
        self._file = TextIOWrapper(stream, "utf-8", errors="replace")
        self._reading = reading
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0

    def values(self) -> Iterator[str]:
        while start := self._next():
            if start != "[":
                yield self._value()
                continue
            self._at += 1
            while self._next() != "]":
                yield self._value()
                if self._next() not in (",", "]"):
                    raise self._reading.error(self.line(), 'not JSON: expected "," or "]"')
                self._at += self._next() == ","
            self._at += 1

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _next(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> str:
        while True:
            try:
                end = scan(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                is_cut = error.pos + _LONGEST_TOKEN > len(self._text) or error.msg.startswith("Unterminated")
                if not (is_cut and self._read_more()):
                    self._at = error.pos
                    cause = f"not JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
                    raise self._reading.error(self.line(), cause) from None
            except RecursionError:
                raise self._reading.error(self.line(), "the JSON is nested too deeply") from None
            else:
                if end + _LONGEST_TOKEN < len(self._text) or not self._read_more():
                    start, self._at = self._at, end
                    return self._text[start:end]

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > LARGEST_DOCUMENT:
            limit = f"{LARGEST_DOCUMENT >> 20} MiB"
            raise self._reading.error(self.line(), f"one record is larger than {limit}, which is the limit")
        if more := self._file.read(max(held, BLOCK_SIZE)):
            self.line()
            self._text, self._at, self._counted = self._text[self._at :] + more, 0, 0
        return bool(more)
