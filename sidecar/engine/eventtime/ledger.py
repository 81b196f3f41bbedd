"""What has been sent, kept on the shelf so that a late record can revise it."""

from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from sidecar.engine.context import Context
from sidecar.engine.emission import Emission
from sidecar.engine.packing import pack, unpack
from sidecar.engine.state import Stateful
from sidecar.values import Record

type Sent = tuple[int, Hashable, Record]
"""A row's time, what identifies it among the rows of that time, and the row."""

REVISION_GAP = 1000
_MOST_SPANS = 10_000


class Spans(Stateful):
    """A set of integers, as runs. Past a limit the oldest runs merge, which only ever adds to the set."""

    saved = ("starts", "stops")

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.stops: list[int] = []

    def add(self, start: int, stop: int) -> None:
        first, last = bisect_left(self.stops, start), bisect_right(self.starts, stop)
        self.starts[first:last] = [min([start, *self.starts[first:last]])]
        self.stops[first:last] = [max([stop, *self.stops[first:last]])]
        if len(self.starts) > _MOST_SPANS:
            del self.starts[1], self.stops[0]

    def touches(self, start: int, stop: int) -> bool:
        return bisect_right(self.stops, start) < bisect_left(self.starts, stop)

    def covers(self, start: int, stop: int) -> bool:
        index = bisect_right(self.starts, start) - 1
        return index >= 0 and self.stops[index] >= stop


class Archive(Stateful):
    """Values on the shelf, by number. In memory it keeps only their names."""

    saved = ("born", "versions", "writes")

    def __init__(self, context: Context, kind: str) -> None:
        self._context, self._kind = context, kind
        self.born = context.now
        self.versions: dict[int, int] = {}
        self.writes = 0

    def __contains__(self, number: int) -> bool:
        return number in self.versions

    def put(self, number: int, value: object) -> None:
        self.drop(number)
        self.versions[number] = self.writes = self.writes + 1
        self._context.around.shelf[self._key(number)] = pack(value)

    def get(self, number: int, default: Any = None) -> Any:
        return unpack(self._context.around.shelf[self._key(number)]) if number in self.versions else default

    def drop(self, number: int) -> None:
        if number in self.versions:
            del self._context.around.shelf[self._key(number)]
            del self.versions[number]

    def clear(self) -> None:
        for number in list(self.versions):
            self.drop(number)

    def _key(self, number: int) -> str:
        return f"{self._context.identity}.{self.born}.{self._kind}.{self.versions[number]}"


class Ledger(Stateful):
    """Rows are filed by scope, a window or a slice of time, which is retained from when it is first sent."""

    saved = ("rows", "sent", "expired", "revised_at")

    def __init__(self, context: Context, longer_by: int = 0) -> None:
        self._context = context
        self._retention = context.settings.retention + longer_by
        self.rows = Archive(context, "rows")
        self.sent: OrderedDict[int, int] = OrderedDict()
        self.expired = Spans()
        """Kept by the operator, in its own terms: where a record now comes too late."""
        self.revised_at: int | None = None

    def publish(
        self,
        scope: int,
        rows: list[Sent],
        ends_window: bool,
        replaces: Callable[[Hashable], bool] | None = None,
        marks_new: bool = False,
    ) -> list[Emission]:
        """Send what is new or changed.

        Earlier rows of the scope, or those that `replaces` picks, are taken back if they are not in `rows`.
        With `marks_new`, a row that is added to a scope already sent counts as its own first revision.
        """
        self.sent.setdefault(scope, self._context.now)
        if scope not in self.rows:
            if rows and not self._context.settings.bounded:
                self.rows.put(scope, [*map(list, zip(*rows, strict=True)), [0] * len(rows)])
            return self._emissions(scope, rows, ends_window)
        # A negative revision marks a row that has been taken back.
        known = {
            (time, key): (row, revision)
            for time, key, row, revision in zip(*self.rows.get(scope), strict=True)
        }
        current = {(time, key) for time, key, _ in rows}
        new, revised, retracted = list[Sent](), list[Sent](), list[Sent]()
        for (time, key), (row, revision) in known.items():
            if revision >= 0 and (time, key) not in current and (replaces is None or replaces(key)):
                known[time, key] = row, -revision - 1
                retracted.append((time, key, row | {"_revision": revision + 1, "_retracted": True}))
        for time, key, row in rows:
            before, revision = known.get((time, key), (None, 0))
            if before is None:
                known[time, key] = row, int(marks_new)
                new.append((time, key, row | {"_revision": 1} if marks_new else row))
            elif revision < 0 or before != row:
                known[time, key] = row, abs(revision) + 1
                revised.append((time, key, row | {"_revision": abs(revision) + 1}))
        if new or revised or retracted:
            self.rows.put(
                scope, [*map(list, zip(*(place + entry for place, entry in known.items()), strict=True))]
            )
        return [
            *self._emissions(scope, retracted, ends_window, revises=True, retracts=True),
            *self._emissions(scope, revised, ends_window, revises=True),
            *self._emissions(scope, new, ends_window),
        ]

    def revision_due(self) -> int:
        return 0 if self.revised_at is None else self.revised_at + REVISION_GAP

    def expiry_due(self) -> int | None:
        return next(iter(self.sent.values())) + self._retention if self.sent else None

    def expire(self, now: int) -> Iterator[int]:
        while (due := self.expiry_due()) is not None and due <= now:
            scope, _ = self.sent.popitem(last=False)
            self.rows.drop(scope)
            yield scope

    def _emissions(self, scope: int, rows: Iterable[Sent], ends_window: bool, **flags: Any) -> list[Emission]:
        emissions = []
        for time, run in groupby(rows, itemgetter(0)):
            prefix, alike = f"{self._context.identity}:{scope}:{time}:", list(run)
            keys = [f"{prefix}{key!r}" for _, key, _ in alike]
            emissions.append(
                Emission(time, [row for _, _, row in alike], keys, ends_window=ends_window, **flags)
            )
        return emissions
