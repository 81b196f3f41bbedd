"""Results that no route matched, waiting for the API's fetch calls."""

from collections import deque

import msgspec

from sidecar import counters
from sidecar.values import Record

_OVERHEAD = 120
"""What Python spends on a waiting result besides its packed rows."""


class _Waiting(msgspec.Struct, array_like=True, gc=False):
    time: int
    count: int
    rows: bytes


class Lane(msgspec.Struct, array_like=True):
    """One query's waiting results, oldest first."""

    group: str | None
    results: list[_Waiting]


class FetchPool:
    """When it is full, the query that takes most room loses its oldest result."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.size = 0
        self.groups: dict[str, str | None] = {}
        """The group of each query that has results waiting."""
        self._results: dict[str, deque[_Waiting]] = {}
        self._sizes: dict[str, int] = {}

    def add(self, query: str, group: str | None, time: int, rows: list[Record]) -> None:
        self._keep(query, group, _Waiting(time, len(rows), msgspec.msgpack.encode(rows)))
        while self.size > self.limit:
            self._drop_oldest(max(self._sizes, key=self._sizes.__getitem__))

    def _keep(self, query: str, group: str | None, result: _Waiting) -> None:
        self.groups[query] = group
        self._results.setdefault(query, deque()).append(result)
        self._resize(query, len(result.rows) + _OVERHEAD)

    def _resize(self, query: str, change: int) -> None:
        self._sizes[query] = self._sizes.get(query, 0) + change
        self.size += change

    def _drop_oldest(self, query: str) -> None:
        result = self._results[query].popleft()
        self._resize(query, -len(result.rows) - _OVERHEAD)
        if not self._results[query]:
            self.discard(query)
        why = f"nobody fetched the results of {query} before limits.fetch_pool was spent"
        counters.drop("fetch_pool_full", result.count, why, query=query)

    def see(self, query: str) -> list[tuple[int, Record]]:
        """Each waiting row with its time in epoch milliseconds."""
        waiting = self._results.get(query, ())
        return [(result.time, row) for result in waiting for row in msgspec.msgpack.decode(result.rows)]

    def discard(self, query: str) -> None:
        if query in self._results:
            self.size -= self._sizes.pop(query)
            del self._results[query], self.groups[query]

    def snapshot(self) -> dict[str, Lane]:
        return {query: Lane(self.groups[query], list(results)) for query, results in self._results.items()}

    def restore(self, lanes: dict[str, Lane]) -> None:
        for query, lane in lanes.items():
            for result in lane.results:
                self._keep(query, lane.group, result)
