"""A stream as blocks of whole lines, which know their line numbers."""

import codecs
import json
from collections.abc import Callable, Iterator
from io import BufferedIOBase

LONGEST_LINE = 64 * 2**20
BLOCK_SIZE = 2**18
"""Small enough that a block and its rows stay in the processor's cache."""

type OnFault = Callable[[int, str], None]
"""Is given a line's number and what is wrong with it."""


def whole_lines(stream: BufferedIOBase, on_fault: OnFault) -> Iterator[tuple[int, bytes]]:
    number = 1
    while data := stream.read1(BLOCK_SIZE):
        if number == 1:
            if (encoding := json.detect_encoding(data)) not in ("utf-8", "utf-8-sig"):
                on_fault(1, f"the file is {encoding.upper()}; save it as UTF-8")
                return
            data = data.removeprefix(codecs.BOM_UTF8)
        rest = b"" if data.endswith(b"\n") else stream.readline(LONGEST_LINE)
        lines = len(data) - len(data.replace(b"\n", b""))  # Quicker than `count`.
        if len(rest) == LONGEST_LINE and not rest.endswith(b"\n"):
            on_fault(number + lines, f"the line is longer than {LONGEST_LINE >> 20} MiB, which is the limit")
            while rest and not rest.endswith(b"\n"):
                rest = stream.readline(BLOCK_SIZE)
            data, rest = data[: data.rfind(b"\n") + 1], b"\n"
        yield number, data + rest
        number += lines + bool(rest)


def each_line[T](data: bytes, first_line: int, on_fault: OnFault, read: Callable[[bytes], T]) -> Iterator[T]:
    for number, line in enumerate(data.splitlines(), first_line):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield read(line)
            except ValueError as error:
                on_fault(number, str(error))
