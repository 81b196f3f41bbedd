"""Accumulators that events can leave in any order, at no cost that grows with the window."""

import heapq
from collections.abc import Hashable
from math import sqrt
from typing import Any

from sortedcontainers import SortedList

from sidecar.values import Number, equality_key, order_key, to_number


class Moments:
    """Count, sum and sum of squares as exact integers over a power of two, so that nothing drifts."""

    __slots__ = ("count", "scale", "squares", "total")

    def __init__(self) -> None:
        self.count = self.total = self.squares = 0
        self.scale = 1

    def add(self, number: Number, sign: int = 1) -> None:
        units, scale = number.as_integer_ratio()
        if scale > self.scale:
            self._refine(scale)
        units *= self.scale // scale
        self.count += sign
        self.total += sign * units
        self.squares += sign * units * units

    def remove(self, number: Number) -> None:
        self.add(number, -1)

    def merge(self, other: Moments) -> None:
        self._refine(max(self.scale, other.scale))
        factor = self.scale // other.scale
        self.count += other.count
        self.total += other.total * factor
        self.squares += other.squares * factor * factor

    def mean(self) -> float | None:
        return ratio(self.total, self.scale * self.count)

    def variance(self, sample: bool) -> float | None:
        return ratio(
            self.count * self.squares - self.total**2, self.count * (self.count - sample) * self.scale**2
        )

    def deviation(self, sample: bool) -> float | None:
        variance = self.variance(sample)
        return None if variance is None else sqrt(variance)

    def _refine(self, scale: int) -> None:
        factor, self.scale = scale // self.scale, scale
        self.total *= factor
        self.squares *= factor * factor


def ratio(numerator: int, denominator: int) -> float | None:
    try:
        return numerator / denominator
    except ZeroDivisionError, OverflowError:
        return None


class Spread:
    """Mean absolute deviation. Keeps the sum of the values below the mean, which moves little at a time."""

    __slots__ = ("all", "below", "counts", "distinct", "pivot")

    def __init__(self) -> None:
        self.counts: dict[Number, int] = {}
        self.distinct: SortedList[Number] = SortedList()
        self.all, self.below = Moments(), Moments()
        self.pivot: Number = 0

    def add(self, number: Number, sign: int = 1) -> None:
        if number not in self.counts:
            self.distinct.add(number)
        self.counts[number] = self.counts.get(number, 0) + sign
        if not self.counts[number]:
            del self.counts[number]
            self.distinct.remove(number)
        self.all.add(number, sign)
        if number < self.pivot:
            self.below.add(number, sign)

    def remove(self, number: Number) -> None:
        self.add(number, -1)

    def result(self) -> float | None:
        every, below = self.all, self.below
        if (mean := every.mean()) is None:
            return None
        sign, low, high = (1, self.pivot, mean) if mean > self.pivot else (-1, mean, self.pivot)
        for number in self.distinct.irange(low, high, inclusive=(True, False)):
            below.add(number, sign * self.counts[number])
        self.pivot = mean
        # The values below the mean fall short of it by as much as the rest exceed it.
        shortfall = every.total * below.count * below.scale - below.total * every.count * every.scale
        return ratio(2 * abs(shortfall), every.count**2 * every.scale * below.scale)


class Heap:
    """The value with the best rank; the earliest wins a tie. Leavers stay until they surface or pile up."""

    __slots__ = ("arrivals", "entries", "highest", "live")

    def __init__(self, highest: bool) -> None:
        self.highest = highest
        self.entries: list[tuple[Any, ...]] = []
        """The rank's parts, the arrival, the event and the value: flat, since comparing them is the cost."""
        self.live: dict[Hashable, int] = {}
        self.arrivals = 0

    def add(self, event: Hashable, rank: tuple[Any, ...], value: Any) -> None:
        self.live[event] = self.arrivals = self.arrivals + (-1 if self.highest else 1)
        (heapq.heappush_max if self.highest else heapq.heappush)(
            self.entries, (*rank, self.arrivals, event, value)
        )

    def add_and_take_best(self, event: Hashable, rank: tuple[Any, ...], value: Any) -> Any:
        self.best()
        self.live[event] = self.arrivals = self.arrivals + (-1 if self.highest else 1)
        exchange = heapq.heappushpop_max if self.highest else heapq.heappushpop
        best = exchange(self.entries, (*rank, self.arrivals, event, value))
        del self.live[best[-2]]
        return best[-1]

    def remove(self, event: Hashable) -> None:
        live = self.live
        del live[event]
        if len(self.entries) > 2 * len(live) + 32:
            self.entries = [entry for entry in self.entries if live.get(entry[-2]) == entry[-3]]
            (heapq.heapify_max if self.highest else heapq.heapify)(self.entries)

    def best(self) -> Any:
        entries = self.entries
        while entries and self.live.get(entries[0][-2]) != entries[0][-3]:
            (heapq.heappop_max if self.highest else heapq.heappop)(entries)
        return entries[0][-1] if entries else None


class Extreme:
    """For min and max, which need the best number and the best of the other values."""

    __slots__ = ("numbers", "others")

    def __init__(self, highest: bool) -> None:
        self.numbers, self.others = Heap(highest), Heap(highest)

    def add(self, event: Hashable, value: Any) -> None:
        if (number := to_number(value)) is None:
            self.others.add(event, order_key(value), value)
        else:
            self.numbers.add(event, (number,), value)

    def remove(self, event: Hashable) -> None:
        (self.numbers if event in self.numbers.live else self.others).remove(event)


class Tally:
    """How often each value occurs, by spelling, for `IN (SELECT …)`."""

    __slots__ = ("spellings",)

    def __init__(self) -> None:
        self.spellings: dict[Hashable, dict[str | None, int]] = {}

    def add(self, value: Any, sign: int = 1) -> None:
        key, spelling = equality_key(value), value if type(value) is str else None
        counts = self.spellings.setdefault(key, {})
        counts[spelling] = counts.get(spelling, 0) + sign
        if not counts[spelling]:
            del counts[spelling]
            if not counts:
                del self.spellings[key]

    def remove(self, value: Any) -> None:
        self.add(value, -1)

    def only(self, value: Any) -> bool:
        """Whether `value` equals everything here, given that they share its `equality_key`."""
        return type(value) is not str or all(
            counts.keys() <= {value, None} for counts in self.spellings.values()
        )

    def holds(self, value: Any) -> bool | None:
        counts = self.spellings.get(equality_key(value))
        if value is not None and counts and (type(value) is not str or value in counts or None in counts):
            return True
        return None if self.spellings and (value is None or None in self.spellings) else False
