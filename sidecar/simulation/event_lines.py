"""Reading recorded events: JSON lines of `time`, `tag` and `record`, or fluentd's file lines.

A block of tidy JSON lines is decoded in one call, and only as far as queries read it.
Any other block is read line by line, so that a bad line costs only itself.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from io import BufferedIOBase
from math import floor
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from sidecar.files.json_text import REFUSED, as_record, check_clean, hides_fields, parse_json, row_type
from sidecar.files.lines import OnFault, each_line, whole_lines
from sidecar.files.shapes import Shapes
from sidecar.functions.timestamps import parse_timestamp
from sidecar.outputs.entries import LAST_SECOND
from sidecar.records.batch import Shape
from sidecar.records.layout import Words
from sidecar.records.projection import Projection
from sidecar.records.strict import one_of
from sidecar.simulation.block import Block, Event
from sidecar.values import Record, to_number

_SECONDS: Any = Annotated[float, msgspec.Meta(ge=0, le=LAST_SECOND)]
_TAG: Any = Annotated[str, msgspec.Meta(min_length=1)]


def read_blocks(
    stream: BufferedIOBase, on_fault: OnFault, layout: Callable[[], Projection | None] = lambda: None
) -> Iterator[Block]:
    """`layout` says which fields are needed of the next block. None means all."""
    shapes_of = lru_cache(maxsize=1)(Shapes)
    sole_tag = None
    for first_line, data in whole_lines(stream, on_fault):
        in_full = partial(_in_full, data, first_line, on_fault)
        block = None
        if (projection := layout()) is not None:
            decode = partial(_projected, data, projection, sole_tag)
            block = shapes_of(projection).read(decode, attrgetter("records"))
        if block is not None:
            block.read_in_full, tags = in_full, block.tags
            sole_tag = tags[0] if tags and tags.count(tags[0]) == len(tags) else None
        yield block or in_full()


def read_records(stream: BufferedIOBase, on_fault: OnFault) -> Iterator[list[Record]]:
    """JSON lines that are bare records."""
    for first_line, data in whole_lines(stream, on_fault):
        yield list(
            each_line(data, first_line, on_fault, lambda line: as_record(parse_json(line), "the line"))
        )


@lru_cache(maxsize=16)
def _lines_decoder(record_type: Any, tag: str | None) -> Callable[[bytes], list[Any]]:
    fields = [("time", _SECONDS), ("tag", one_of([tag]) if tag else _TAG), ("record", record_type)]
    return msgspec.json.Decoder(msgspec.defstruct("Line", fields, gc=False)).decode_lines


def _at_once(data: bytes, record_type: Any, tag: str | None = None) -> Block:
    """With `tag`, it refuses a line that has another."""
    lines = _lines_decoder(record_type, tag)(data)
    # The addend makes up for the float: 1.001 * 1000 is just under 1001.
    times = [floor(line.time * 1000.0 + 0.0005) for line in lines]
    tags = [tag] * len(lines) if tag else [line.tag for line in lines]
    return Block(times, tags, [line.record for line in lines])


def _projected(
    data: bytes, projection: Projection, last_tag: str | None, shape: Shape, words: Words | None
) -> Block | None:
    """A guess at the words takes in the tag too, if the block before had only one."""
    try:
        block = _at_once(data, row_type(projection, shape, words), None if words is None else last_tag)
    except REFUSED:
        return None
    block.layout, block.shape = projection, shape
    return None if hides_fields(projection, block.records, data) else block


def _in_full(data: bytes, first_line: int, on_fault: OnFault) -> Block:
    try:
        block = _at_once(data, dict)
        check_clean(block.records)
    except REFUSED:
        return Block.of(each_line(data, first_line, on_fault, read_event))
    return block


def read_event(line: bytes) -> Event:
    if line.startswith(b"{"):
        fields = parse_json(line)
        if absent := [key for key in Event._fields if key not in fields]:
            raise ValueError(f'an event has "time", "tag" and "record", and this line lacks "{absent[0]}"')
        time, tag, record = fields["time"], fields["tag"], fields["record"]
    elif len(parts := line.split(b"\t", 2)) == 3:
        time, tag = (part.decode(errors="replace").strip() for part in parts[:2])
        record = parse_json(parts[2])
    else:
        raise ValueError("expected one JSON object on each line, or fluentd's time<TAB>tag<TAB>JSON")
    if not tag or not isinstance(tag, str):
        raise ValueError("the tag is empty or not text")
    return Event(read_time(time), tag, as_record(record, "the record"))


def read_time(value: object) -> int:
    """Raises ValueError."""
    time = parse_timestamp(value)
    time = parse_timestamp(to_number(value)) if time is None else time  # A simulated clock may start at 0.
    if time is None or not 0 <= time <= LAST_SECOND * 1000:
        raise ValueError(f'"{str(value)[:40]}" is not a time from 1970 to 2106, in epoch seconds or ISO 8601')
    return time
