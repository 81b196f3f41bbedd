"""Totals and their recent rates, measured only while someone is looking."""

from collections import Counter, deque
from collections.abc import Iterator

from msgspec import Struct

from sidecar.api.backend import Status

SPAN = 10.0
"""Seconds over which a rate is averaged."""
_STALE = 120.0

type Key = tuple[str, ...]


class Flow(Struct):
    total: int
    rate: float | None
    """Per second. None until there have been two looks."""


class Flows:
    def __init__(self, totals: Counter[Key], earlier: Counter[Key], seconds: float) -> None:
        self.totals, self._earlier, self._seconds = totals, earlier, seconds

    def __call__(self, *key: str) -> Flow:
        total = self.totals[key]
        gain = max(total - self._earlier[key], 0)  # an edited query counts from zero again
        return Flow(total, round(gain / self._seconds, 3) if self._seconds else None)


class RateMeter:
    def __init__(self) -> None:
        self._looks: deque[tuple[float, Counter[Key]]] = deque()

    def measure(self, status: Status, now: float) -> Flows:
        totals, looks = Counter[Key](), self._looks
        for key, amount in _amounts(status):
            totals[key] += amount
        if looks and now - looks[-1][0] > _STALE:
            looks.clear()
        looks.append((now, totals))
        while len(looks) > 2 and now - looks[1][0] >= SPAN:
            looks.popleft()
        return Flows(totals, looks[0][1], now - looks[0][0])


_SUMMED_BY = {
    "received_records": ("tag", "tag"),
    "api_records": ("api", "target"),
    "records_to_target": ("target", "target"),
    "results_to_target": ("target", "target"),
    "delivered_rows": ("delivered", "output"),
    "output_failures": ("failures", "output"),
}


def _amounts(status: Status) -> Iterator[tuple[Key, int]]:
    for name, (kind, label) in _SUMMED_BY.items():
        for labels, amount in status.counters.get(name, {}).items():
            yield (kind, dict(labels)[label]), amount
            yield ("in",) if kind in ("tag", "api") else (kind,), amount
    for labels, amount in status.counters.get("dropped_records", {}).items():
        named = dict(labels)
        yield ("dropped", named.pop("reason"), *next(iter(named.items()), ("", ""))), amount
        yield ("dropped",), amount
    for name, stats in status.queries.items():
        yield ("received", name), stats.received
        yield ("rows", name), stats.rows
        yield ("rows",), stats.rows
