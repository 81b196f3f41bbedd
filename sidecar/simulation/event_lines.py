"""Reading recorded events: JSON lines of `time`, `tag` and `record`, or fluentd's file lines.

A block of tidy JSON lines is decoded in one call, and only as far as queries read it.
Any other block is read line by line, so that a bad line costs only itself.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from io import BufferedIOBase
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from sidecar.functions.timestamps import parse_timestamp
from sidecar.records.projection import Projection
from sidecar.simulation.block import Block, Event
from sidecar.values import MISSING, Record, clean

LONGEST_LINE = 64 * 2**20
_BLOCK_SIZE = 2**20
_LAST_SECOND = 2**32 - 1  # of Forward's time

_SECONDS: Any = Annotated[float, msgspec.Meta(ge=0, le=_LAST_SECOND)]
_TAG: Any = Annotated[str, msgspec.Meta(min_length=1)]
_FIELD: Any = (
    Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | list | dict | None
)
_PUNCTUATION = rb'(?:_|(?:\\u\w{4}){1,2}|\\.|[^\w"]{1,4})'
_REFUSED = (ValueError, RecursionError, OverflowError)

_decode = msgspec.json.Decoder().decode
_pack = msgspec.msgpack.Encoder().encode

type OnFault = Callable[[int, str], None]
"""Is given a line's number and what is wrong with it."""


def read_blocks(
    stream: BufferedIOBase, on_fault: OnFault, layout: Callable[[], Projection | None] = lambda: None
) -> Iterator[Block]:
    """`layout` says which fields are needed of the next block. None means all."""
    for first_line, data in _whole_lines(stream, on_fault):
        in_full = partial(_in_full, data, first_line, on_fault)
        projection = layout()
        block = None if projection is None else _projected(data, projection)
        if block is not None:
            block.read_in_full = in_full
        yield block or in_full()


def read_records(stream: BufferedIOBase, on_fault: OnFault) -> Iterator[list[Record]]:
    """JSON lines that are bare records."""
    for first_line, data in _whole_lines(stream, on_fault):
        yield list(_each_line(data, first_line, on_fault, lambda line: _as_record(_json(line), "the line")))


def _whole_lines(stream: BufferedIOBase, on_fault: OnFault) -> Iterator[tuple[int, bytes]]:
    number = 1
    while data := stream.read1(_BLOCK_SIZE):
        if number == 1:
            if (encoding := json.detect_encoding(data)) not in ("utf-8", "utf-8-sig"):
                on_fault(1, f"the file is {encoding.upper()}; save it as UTF-8")
                return
            data = data.removeprefix(codecs.BOM_UTF8)
        rest = b"" if data.endswith(b"\n") else stream.readline(LONGEST_LINE)
        lines = data.count(b"\n")
        if len(rest) == LONGEST_LINE and not rest.endswith(b"\n"):
            on_fault(number + lines, f"the line is longer than {LONGEST_LINE >> 20} MiB, which is the limit")
            while rest and not rest.endswith(b"\n"):
                rest = stream.readline(_BLOCK_SIZE)
            data, rest = data[: data.rfind(b"\n") + 1], b"\n"
        yield number, data + rest
        number += lines + bool(rest)


@lru_cache(maxsize=16)
def _lines_decoder(projection: Projection | None) -> Callable[[bytes], list[Any]]:
    record: Any = dict
    if projection is not None:
        names = {slot: name for name, slot in projection.slots.items()}
        record = msgspec.defstruct("Row", [(slot, _FIELD, MISSING) for slot in names], rename=names, gc=False)
    line = msgspec.defstruct("Line", [("time", _SECONDS), ("tag", _TAG), ("record", record)], gc=False)
    return msgspec.json.Decoder(line).decode_lines


def _at_once(data: bytes, projection: Projection | None) -> Block:
    lines = _lines_decoder(projection)(data)
    # The addend makes up for the float: 1.001 * 1000 is just under 1001.
    times = [int(line.time * 1000 + 0.0005) for line in lines]
    return Block(times, [line.tag for line in lines], [line.record for line in lines], projection)


def _projected(data: bytes, projection: Projection) -> Block | None:
    try:
        block = _at_once(data, projection)
    except _REFUSED:
        return None
    for name, slot in projection.slots.items():
        lacking = "_" in name and MISSING in map(attrgetter(slot), block.records)
        if lacking and (not name.isascii() or _respelt(name).search(data)):
            return None
    return block


@lru_cache(maxsize=4096)
def _respelt(name: str) -> re.Pattern[bytes]:
    """Finds a key that a query reads as `name`, because `_` stands for any punctuation."""
    quoted = re.escape(f'"{name}"'.encode())
    return re.compile(quoted.replace(b"_", _PUNCTUATION) + b"(?<!" + quoted + b")")


def _in_full(data: bytes, first_line: int, on_fault: OnFault) -> Block:
    try:
        block = _at_once(data, None)
        _pack(block.records)  # refuses integers that are not clean values
    except _REFUSED:
        return Block.of(_each_line(data, first_line, on_fault, _event))
    return block


def _each_line[T](data: bytes, first_line: int, on_fault: OnFault, read: Callable[[bytes], T]) -> Iterator[T]:
    for number, line in enumerate(data.splitlines(), first_line):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield read(line)
            except ValueError as error:
                on_fault(number, str(error))


def _event(line: bytes) -> Event:
    if line.startswith(b"{"):
        fields = _json(line)
        if absent := [key for key in Event._fields if key not in fields]:
            raise ValueError(f'an event has "time", "tag" and "record", and this line lacks "{absent[0]}"')
        time, tag, record = fields["time"], fields["tag"], fields["record"]
    elif len(parts := line.split(b"\t", 2)) == 3:
        time, tag = (part.decode(errors="replace").strip() for part in parts[:2])
        record = _json(parts[2])
    else:
        raise ValueError("expected one JSON object on each line, or fluentd's time<TAB>tag<TAB>JSON")
    if not tag or not isinstance(tag, str):
        raise ValueError("the tag is empty or not text")
    return Event(read_time(time), tag, _as_record(record, "the record"))


def read_time(value: object) -> int:
    """Raises ValueError."""
    time = parse_timestamp(value)
    if time is None or not 0 <= time <= _LAST_SECOND * 1000:
        raise ValueError(f'"{str(value)[:40]}" is not a time from 1970 to 2106, in epoch seconds or ISO 8601')
    return time


def _as_record(value: Any, what: str) -> Record:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a JSON object")
    return value


def _json(text: bytes) -> Any:
    try:
        value = _decode(text)
        _pack(value)
    except _REFUSED:
        pass
    else:
        return value
    try:
        # NaN, invalid UTF-8 and lone surrogates are all in real logs.
        loose = json.dumps(json.loads(text.decode(errors="replace"), strict=False), ensure_ascii=False)
        return clean(json.loads(re.sub("[\ud800-\udfff]", "\ufffd", loose)))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
