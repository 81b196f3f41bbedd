"""The latest numbers of each query's groups."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from sidecar.plugin import NANOSECONDS, Number, Parcel, Record, Row, field_value, to_number, to_text

if TYPE_CHECKING:
    from prometheus_client import Metric

type Labels = tuple[tuple[str, str], ...]
type Sample = tuple[str, Labels, Number]

_BOOKKEEPING = ("_revision", "_retracted")
_MISSED_ROWS = 3
_SHORTEST_RETENTION = 60
_FIRST_RETENTION = 300
"""Until a query's pace is known, and for raw records."""


@dataclass(slots=True)
class _Group:
    time: int
    arrival: float
    samples: list[Sample]


@dataclass(slots=True)
class _Source:
    """A query, or the tag of raw records."""

    newest_time: int
    arrival: float
    is_query: bool
    pace: float | None = None
    """Seconds between its last two times."""
    groups: dict[Labels, _Group] = field(default_factory=dict)


class Gauges:
    """Rows arrive on the output's thread and scrapes on others, hence the lock."""

    def __init__(
        self, prefix: str, labels: tuple[str, ...] | None, retention: float | None, most: int
    ) -> None:
        self._prefix = prefix
        self._label_columns = labels
        self._retention = retention
        self._room = most
        self._sources: dict[str, _Source] = {}
        self._lock = threading.Lock()

    def update(self, parcel: Parcel, now: float) -> int:
        """Returns the number of rows for which there was no room."""
        name = parcel.query or parcel.tag
        columns = parcel.group_columns if self._label_columns is None else self._label_columns
        rows = parcel.rows()
        with self._lock:
            source = self._sources.setdefault(name, _Source(0, now, is_query=parcel.query is not None))
            source.arrival = now
            return sum(not self._take(source, name, row, columns, now) for row in rows)

    def _take(
        self, source: _Source, name: str, row: Row, columns: tuple[str, ...] | None, now: float
    ) -> bool:
        record = row.record
        if columns is None:
            columns = tuple(
                key for key, value in record.items() if type(value) is str and to_number(value) is None
            )
        labels = _labels(record, columns)
        earlier = source.groups.get(labels)
        is_revision = row.key is not None and ("_revision" in record or row.retracted)
        # A revision must not bring back a group that has been quiet since.
        if row.nanoseconds < (earlier.time if earlier else source.newest_time if is_revision else 0):
            return True
        if row.nanoseconds > source.newest_time:
            source.pace = (row.nanoseconds - source.newest_time) / NANOSECONDS if source.newest_time else None
            source.newest_time = row.nanoseconds
        samples = [] if row.retracted else list(_samples(self._prefix + name, record, columns, labels))
        # A group without numbers takes room too: it is kept to outrank stale rows.
        needed = _size(samples) - (_size(earlier.samples) if earlier else 0)
        if needed > self._room:
            return False
        self._room -= needed
        source.groups[labels] = _Group(
            row.nanoseconds, earlier.arrival if earlier and is_revision else now, samples
        )
        return True

    def expire(self, now: float) -> None:
        with self._lock:
            for name, source in list(self._sources.items()):
                horizon = now - self._retention_of(source)
                for labels in [labels for labels, group in source.groups.items() if group.arrival < horizon]:
                    self._room += _size(source.groups.pop(labels).samples)
                # A quiet query is remembered for a day, so that a slow one's pace can be learnt.
                if not source.groups and source.arrival < horizon - 86400:
                    del self._sources[name]

    def _retention_of(self, source: _Source) -> float:
        if self._retention is not None:
            return self._retention
        if source.pace is None or not source.is_query:
            return _FIRST_RETENTION
        return max(_SHORTEST_RETENTION, _MISSED_ROWS * source.pace)

    def collect(self) -> list[Metric]:
        from prometheus_client import Metric

        with self._lock:
            groups = [group for source in self._sources.values() for group in source.groups.values()]
        # Names that differ only in punctuation meet here, and a repeated series would fail the scrape.
        values = {(name, labels): value for group in groups for name, labels, value in group.samples}
        families: dict[str, Metric] = {}
        for (name, labels), value in values.items():
            if name not in families:
                families[name] = Metric(name, "The latest value that sidecar computed.", "gauge")
            families[name].add_sample(name, dict(labels), value)
        return list(families.values())


def _size(samples: list[Sample]) -> int:
    return len(samples) or 1


@lru_cache(maxsize=4096)
def _identifier(text: str) -> str:
    """`avg(reqtime)` becomes `avg_reqtime`."""
    name = "_".join(re.findall(r"[a-zA-Z0-9]+", text)) or "value"
    return "_" + name if name[0].isdigit() else name


def _unused(name: str, taken: dict[str, str] | set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _labels(record: Record, columns: tuple[str, ...]) -> Labels:
    labels: dict[str, str] = {}
    for column in columns:
        labels[_unused(_identifier(column), labels)] = to_text(field_value(record, column)) or ""
    # To Prometheus, an empty label is no label.
    return tuple(sorted(pair for pair in labels.items() if pair[1]))


def _samples(source: str, record: Record, columns: tuple[str, ...], labels: Labels) -> Iterator[Sample]:
    names: set[str] = set()
    for column, value in record.items():
        if column in columns or column in _BOOKKEEPING:
            continue
        name = _unused(_identifier(f"{source}_{column}"), names)
        names.add(name)
        if type(value) is dict:
            label = _unused("key", dict(labels))
            for key, item in value.items():
                if (number := to_number(item)) is not None:
                    yield name, (*labels, (label, key)), number
        elif (number := int(value) if type(value) is bool else to_number(value)) is not None:
            yield name, labels, number
