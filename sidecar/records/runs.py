"""Decodes a chunk with a few untidy entries in runs: up to one that is refused, and on again after it."""

from collections.abc import Callable
from typing import Any

import msgpack

from sidecar.forward.packing import HEADROOM, array_header, new_walker
from sidecar.records.strict import REFUSED, EntryType

SHORTEST_RUN = 20
"""On average. With more refusals it is quicker to decode each entry alone."""


class Irregular(Exception):
    """Too many entries are refused, their count is wrong, or one cannot be walked over."""


def read_runs(
    payload: memoryview, count: int, strict: EntryType, tagged: bool, repair: Callable[[memoryview], Any]
) -> list[Any]:
    """Each entry's row. `repair` makes one of an entry that `strict` refuses."""
    keeping, rows = strict.keeping
    usual_size, done = len(payload) * 9 // (8 * count + 1) + 1, 0
    try:
        for _ in range(count // SHORTEST_RUN + 2):
            # The header takes the place of the end of the entry before, for a moment.
            displaced, payload[:HEADROOM] = bytes(payload[:HEADROOM]), array_header(count - done)
            try:
                keeping.entries(tagged, payload)
                return rows.copy()
            except REFUSED:
                if len(rows) == count:
                    break
            finally:
                payload[:HEADROOM] = displaced
            passed = len(rows) - done
            start, end = _entry_after(payload[HEADROOM:], passed, (passed + 1) * usual_size)
            rows.append(repair(payload[HEADROOM + start : HEADROOM + end]))
            payload, done = payload[end:], len(rows)
        raise Irregular
    finally:
        rows.clear()


def _entry_after(entries: memoryview, passed: int, likely_end: int) -> list[int]:
    """Where the entry after so many others starts and ends. The walker copies what it is fed."""
    walker, fed = new_walker(), likely_end
    walker.feed(array_header(passed))
    walker.feed(entries[:fed])
    bounds: list[int] = []
    while len(bounds) < 2:
        try:
            walker.skip()
            bounds.append(walker.tell() - HEADROOM)
        except msgpack.OutOfData:
            if fed >= len(entries):
                raise Irregular from None
            walker.feed(entries[fed : (fed := 2 * fed)])
        except ValueError:
            raise Irregular from None
    return bounds
