"""Reads an aggregate's value out of its accumulator, where that takes more than one expression."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from sidecar.aggregates.state import ratio
from sidecar.functions.table import PluginAggregate
from sidecar.values import Number, Value, finite, order_key, sort_rows, to_number, to_text

type Pair = tuple[Any, Any]

_MIRRORED_UTF8 = bytes(range(254, -1, -1)) + b"\0"
"""Leaves 0xff free to end a text, so that it comes after every text that it begins."""


def pick_max(number: Value, other: Value) -> Value:
    """Text sorts after numeric text, but beside a real number it is a mismatch, as `"-"` is in a sum."""
    return number if other is None or type(number) in (int, float) else max(number, other, key=order_key)


def pick_min(number: Value, other: Value) -> Value:
    return other if number is None else number


def finest_units(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return (numerator << 1074) // denominator


def exact_ratio(whole: int, fine: int, finest: int, divisor: int) -> float | None:
    """An exact total over `divisor`, rounded once."""
    total = (whole << 80) + fine
    return ratio((total << 994) + finest, divisor << 1074) if finest else ratio(total, divisor << 80)


def ordered(values: list[Number]) -> list[Number]:
    values.sort()
    return values


def median(values: Sequence[Number]) -> float | None:
    count = len(values)
    return values[count // 2] / 2 + values[(count - 1) // 2] / 2 if count else None


def percentile(values: Sequence[Number], share: Number) -> Number | None:
    count = len(values)
    return values[min(int(count * share // 100), count - 1)] if count else None


def percentiles(values: Sequence[Number], shares: Sequence[Number]) -> Value:
    return {to_text(share) or "": percentile(values, share) for share in shares} if values else None


def mean_deviation(values: Sequence[Number]) -> Number | None:
    if not values:
        return None
    mean = sum(values) / len(values)
    return finite(sum(abs(value - mean) for value in values) / len(values))


def nth(values: Iterable[Value], index: int) -> Value:
    return next(islice(values, index, None), None)


def top(pairs: Iterable[Pair], count: int, descending: Sequence[bool]) -> list[Pair]:
    return sort_rows(list(pairs), lambda pair: pair[0], descending)[:count]


def ranked(best_first: Iterable[tuple[Any, ...]]) -> Value:
    return [{"Rank": rank, "Value": entry[-1]} for rank, entry in enumerate(best_first, 1)]


def standing(values: Sequence[Value], descending: Sequence[bool]) -> tuple[Any, ...]:
    """One key, of plain data, that orders records as `top` does."""
    keys = zip(map(order_key, values), descending, strict=True)
    return tuple(_reversed_key(*key) if reverses else key for key, reverses in keys)


def _reversed_key(kind: int, value: Any) -> tuple[int, Any]:
    if not isinstance(value, str | bytes):
        return -kind, -value
    text = value.encode() if isinstance(value, str) else value
    return -kind, text.translate(_MIRRORED_UTF8) + b"\xff"


def in_time_order(pairs: Iterable[Pair]) -> list[Value]:
    return [value for _, value in sorted(pairs, key=lambda pair: pair[0])]


def rate(amount: Number, newest: Value, departed: Value) -> Number | None:
    end, start = to_number(newest), to_number(departed)
    return None if end is None or start is None or end == start else finite(amount * 1000 / (end - start))


def slide(times: deque[int], now: int, period: int) -> bool:
    """Keep the arrivals of the last period, and say whether any dropped out."""
    times.append(now)
    before = len(times)
    while times[0] <= now - period:
        times.popleft()
    return len(times) < before


def refold(plugin: PluginAggregate, arguments: Iterable[Sequence[Value]]) -> Value:
    state = plugin.start()
    for args in arguments:
        state = plugin.add(state, *args)
    return plugin.result(state)
