"""Formats that have a record on each line: JSON lines, fluentd's file lines and LTSV."""

from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase

import msgspec

from sidecar.files.json_text import REFUSED, check_clean, hides_fields, parse_json, row_type
from sidecar.files.lines import each_line, whole_lines
from sidecar.files.reading import Reading, Rows
from sidecar.records.projection import WHOLE
from sidecar.simulation.block import Block
from sidecar.simulation.event_lines import read_event
from sidecar.values import Record


def read_json_lines(stream: BufferedIOBase, reading: Reading) -> Iterator[Rows]:
    """A tidy block is decoded in one call. Any other goes line by line, so a bad line costs only itself."""
    projection = reading.projection
    is_whole = WHOLE in projection.paths
    decode = msgspec.json.Decoder(dict if is_whole else row_type(projection)).decode_lines
    for first_line, data in whole_lines(stream, reading.on_fault):
        rows = None
        with suppress(*REFUSED):
            decoded = decode(data)
            if is_whole:
                check_clean(decoded)
                rows = projection.rows(decoded)
            elif not hides_fields(projection, decoded, data):
                rows = decoded
        if rows is None:
            rows = projection.rows(
                each_line(data, first_line, reading.on_fault, lambda line: reading.record(parse_json(line)))
            )
        yield Rows(rows)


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
