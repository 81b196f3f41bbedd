"""A query's memory budget. Over it, the query refuses records, and marks the rows that lack them."""

from collections.abc import Sequence

from sidecar.engine.state import Stateful, weigh

_FIRST_CHECK = 1000
_LONGEST_GAP = 400_000
_LEAST_GROWTH = 512
"""Bytes per record to allow for, whatever has been seen so far."""


class Budget(Stateful):
    saved = ("weight", "since", "gap", "last_refusal")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.weight = 0
        self.since, self.gap = 0, min(_FIRST_CHECK, limit // _LEAST_GROWTH)
        self.last_refusal: int | None = None

    @property
    def spent(self) -> bool:
        return self.weight > self._limit

    def note(self, records: int, operators: Sequence[Stateful]) -> None:
        """Weighs the state, more often the sooner its growth could pass the limit."""
        self.since += records
        if self.since >= self.gap:
            weight = sum(map(weigh, operators))
            growth = max((weight - self.weight) // max(self.since, 1), _LEAST_GROWTH)
            self.gap = min(2 * max(self.gap, 16), _LONGEST_GAP, (self._limit - weight) // (2 * growth))
            self.weight, self.since = weight, 0
