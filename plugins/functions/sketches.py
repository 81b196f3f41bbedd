"""Approximate aggregates. Their memory is fixed, and merging two states loses nothing more."""

from bisect import bisect_left
from copy import copy
from functools import reduce
from hashlib import blake2b
from itertools import accumulate
from math import ceil, copysign, log
from typing import Annotated, Any

import msgspec

from sidecar.plugin import Value, aggregate

_INDEX_BITS = 14
_REGISTERS = 1 << _INDEX_BITS
"""HyperLogLog's standard error is 1.04 over the root of this: 0.81%."""
_RANK_BITS = 64 - _INDEX_BITS
_MOST_HASHES = 512
"""Up to here the hashes themselves are kept, in no more room than the registers take."""

_ACCURACY = 0.01
_GROWTH = (1 + _ACCURACY) / (1 - _ACCURACY)
_LOG_GROWTH = log(_GROWTH)
_SMALLEST, _LARGEST = 1e-12, 1e20

_encode = msgspec.json.Encoder(order="sorted").encode

type Distinct = list[int] | bytearray | bytes
"""Sorted hashes, or registers, which come back from a checkpoint as bytes."""
type Buckets = list[Any]
"""The percentiles that were asked for, and the count in each bucket."""


def _with_hash(state: Distinct, hashed: int) -> Distinct:
    if isinstance(state, list):
        place = bisect_left(state, hashed)
        if place == len(state) or state[place] != hashed:
            state.insert(place, hashed)
        return state if len(state) <= _MOST_HASHES else _with_hashes(bytes(_REGISTERS), state)
    registers = bytearray(state) if isinstance(state, bytes) else state
    place, rank = hashed % _REGISTERS, _RANK_BITS + 1 - (hashed >> _INDEX_BITS).bit_length()
    if rank > registers[place]:
        registers[place] = rank
    return registers


def _with_hashes(state: Distinct, hashes: list[int]) -> Distinct:
    return reduce(_with_hash, hashes, state)


def _estimate(registers: bytes | bytearray) -> int:
    """Ertl's estimator, which needs no table of corrections. No real count saturates a register."""
    empty = registers.count(0) / _REGISTERS
    sigma = empty + sum(empty ** (2**step) * 2 ** (step - 1) for step in range(1, 32))
    filled = sum(registers.count(rank) / 2**rank for rank in range(1, max(registers) + 1))
    return round(_REGISTERS**2 / (2 * log(2)) / (_REGISTERS * sigma + filled))


@aggregate
class approx_count_distinct:
    """The number of different values: exact up to 512, then with a standard error of 0.81%, in 16 KiB."""

    def start(self) -> Distinct:
        return []

    def add(self, state: Distinct, value: str | float | bool | list[Value] | dict[str, Value]) -> Distinct:
        whole = int(value) if type(value) is float and value.is_integer() else value
        return _with_hash(state, int.from_bytes(blake2b(_encode(whole), digest_size=8).digest()))

    def merge(self, a: Distinct, b: Distinct) -> Distinct:
        if isinstance(b, list):
            return _with_hashes(a, b)
        return _with_hashes(bytes(b), a) if isinstance(a, list) else bytes(map(max, a, b, strict=True))

    def result(self, state: Distinct) -> int:
        return len(state) if isinstance(state, list) else _estimate(state)


def _share(value: Value) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 100:  # type: ignore[operator]
        raise ValueError("a percentile must be a number from 0 to 100")
    return value  # type: ignore[return-value]


type Share = Annotated[float, _share]
type Shares = Annotated[
    list[float], lambda value: list(map(_share, value if type(value) is list else [value]))
]


def _bucket(number: float) -> int:
    """Buckets sort as their numbers do, and each is 2% wider than the last (DDSketch)."""
    if abs(number) < _SMALLEST:
        return 0
    place = 1 + ceil(log(min(abs(number), _LARGEST) / _SMALLEST) / _LOG_GROWTH)
    return place if number > 0 else -place


def _middle(bucket: int) -> float:
    upper = _SMALLEST * _GROWTH ** (abs(bucket) - 1)
    return copysign(upper * (1 - _ACCURACY), bucket) if bucket else 0.0


def _percentiles(counts: dict[int, int], shares: list[float]) -> list[float]:
    buckets = sorted(counts)
    totals = list(accumulate(counts[bucket] for bucket in buckets))
    ranks = (min(totals[-1] * share // 100, totals[-1] - 1) for share in shares)
    return [_middle(buckets[bisect_left(totals, rank + 1)]) for rank in ranks]


def _counted(state: Buckets, number: float, asked: object, change: int) -> Buckets:
    state[0], counts, bucket = asked, state[1], _bucket(number)
    if count := counts.pop(bucket, 0) + change:
        counts[bucket] = count
    return state


class _Histogram:
    def start(self) -> Buckets:
        return [None, {}]

    def merge(self, a: Buckets, b: Buckets) -> Buckets:
        for bucket, count in b[1].items():
            a[1][bucket] = a[1].get(bucket, 0) + count
        return [copy(b[0]) if a[0] is None else a[0], a[1]]


@aggregate
class approx_percentile(_Histogram):
    """`percentile(x, p)` to within 1% of its value."""

    def add(self, state: Buckets, x: float, p: Share) -> Buckets:
        return _counted(state, x, p, 1)

    def remove(self, state: Buckets, x: float, p: Share) -> Buckets:
        return _counted(state, x, p, -1)

    def result(self, state: Buckets) -> float | None:
        return _percentiles(state[1], [state[0]])[0] if state[1] else None


@aggregate
class approx_percentiles(_Histogram):
    """`percentiles(x, {p, …})`, each to within 1% of its value."""

    def add(self, state: Buckets, x: float, p: Shares) -> Buckets:
        return _counted(state, x, p, 1)

    def remove(self, state: Buckets, x: float, p: Shares) -> Buckets:
        return _counted(state, x, p, -1)

    def result(self, state: Buckets) -> dict[str, float] | None:
        shares, counts = state
        return dict(zip(map(str, shares), _percentiles(counts, shares), strict=True)) if counts else None
