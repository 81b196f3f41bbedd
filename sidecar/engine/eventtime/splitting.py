"""Cuts a batch by time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace

from sidecar.records.batch import Batch, ListedTimes


def at_window_ends(batch: Batch) -> Batch:
    """A window's rows with their own time, rather than the last instant inside the window."""
    if not batch.ends_window or not batch.times:
        return batch
    return replace(batch, times=ListedTimes([time + 1 for time in batch.times.millis()]))


def split(batch: Batch, number_of: Callable[[int], int]) -> Iterator[tuple[int, Batch]]:
    """The rows whose times have each number. `number_of` must not fall as time rises."""
    if not batch.rows:
        return
    assert batch.times
    oldest, newest = batch.times.span()
    if (number := number_of(oldest)) == number_of(newest):
        yield number, batch
        return
    times = batch.times.millis()
    in_order = sorted(times)
    order = range(len(times)) if in_order == times else sorted(range(len(times)), key=times.__getitem__)
    start = 0
    while start < len(times):
        number = number_of(in_order[start])
        stop = bisect_right(in_order, number, start + 1, key=number_of)
        indexes = order[start:stop]
        yield number, batch.take(indexes if isinstance(indexes, range) else sorted(indexes))
        start = stop
