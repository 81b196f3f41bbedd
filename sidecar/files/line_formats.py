"""Formats that have a record on each line: JSON lines, fluentd's file lines and LTSV."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BufferedIOBase
from operator import attrgetter

import msgspec

from sidecar.files.json_text import REFUSED, check_clean, hides_fields, parse_json, row_type
from sidecar.files.lines import each_line, whole_lines
from sidecar.files.reading import Reading, Rows
from sidecar.files.shapes import Shapes
from sidecar.records.batch import Shape
from sidecar.records.layout import Words
from sidecar.records.projection import WHOLE, Projection
from sidecar.simulation.block import Block
from sidecar.simulation.event_lines import read_event
from sidecar.values import Record

_decode_records = msgspec.json.Decoder(dict).decode_lines


def read_json_lines(stream: BufferedIOBase, reading: Reading) -> Iterator[Rows]:
    """A tidy block is decoded in one call. Any other goes line by line, so a bad line costs only itself."""
    decoder = _BlockDecoder(reading.projection)
    for first_line, data in whole_lines(stream, reading.on_fault):
        lines = each_line(data, first_line, reading.on_fault, lambda line: reading.record(parse_json(line)))
        yield decoder.decode(data) or Rows(reading.projection.rows(lines))


class _BlockDecoder:
    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._shapes = Shapes(projection)

    def decode(self, data: bytes) -> Rows | None:
        if WHOLE in self._projection.paths:
            with suppress(*REFUSED):
                check_clean(records := _decode_records(data))
                return Rows(self._projection.rows(records))
            return None
        return self._shapes.read(partial(self._with_shape, data), attrgetter("rows"))

    def _with_shape(self, data: bytes, shape: Shape, words: Words | None) -> Rows | None:
        try:
            rows = msgspec.json.Decoder(row_type(self._projection, shape, words)).decode_lines(data)
        except REFUSED:
            return None
        return None if hides_fields(self._projection, rows, data) else Rows(rows, shape=shape)


def read_fluentd_lines(stream: BufferedIOBase, reading: Reading) -> Iterator[Rows]:
    for first_line, data in whole_lines(stream, reading.on_fault):
        block = Block.of(each_line(data, first_line, reading.on_fault, read_event))
        yield Rows(reading.projection.rows(block.records), block.times, block.tags)


def read_ltsv(stream: BufferedIOBase, reading: Reading) -> Iterator[Rows]:
    for first_line, data in whole_lines(stream, reading.on_fault):
        yield Rows(reading.projection.rows(each_line(data, first_line, reading.on_fault, _labelled)))


def _labelled(line: bytes) -> Record:
    try:
        return dict(field.split(":", 1) for field in line.decode(errors="replace").split("\t") if field)
    except ValueError:
        raise ValueError("expected LTSV: label:value fields, with tabs between them") from None
