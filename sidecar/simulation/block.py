"""Recorded events, a few thousand at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

from sidecar.records.batch import Shape
from sidecar.records.projection import Projection
from sidecar.routing.fields import Keep, kept
from sidecar.values import MISSING, Record


class Event(NamedTuple):
    time: int
    tag: str
    record: Record


@dataclass(slots=True)
class Block:
    times: list[int]
    tags: list[str]
    records: list[Any]
    """Clean records, or rows of `layout` if there is one."""
    layout: Projection | None = None
    read_in_full: Callable[[], Block] | None = None
    shape: Shape = frozenset()

    @classmethod
    def of(cls, events: Iterable[tuple[int, str, Record]]) -> Block:
        columns = list(zip(*events, strict=True)) or [(), (), ()]
        return cls(list(columns[0]), list(columns[1]), list(columns[2]))

    def only(self, positions: Sequence[int]) -> Block:
        return Block(
            picked(self.times, positions),
            picked(self.tags, positions),
            picked(self.records, positions),
            self.layout,
            shape=self.shape,
        )

    def rows(self, positions: Sequence[int], projection: Projection, keep: Keep | None) -> list[Any]:
        records = picked(self.records, positions)
        if self.layout is None:
            return projection.rows(kept(records, keep))
        if keep is None and self.layout.slots == projection.slots:
            return records
        columns = [
            map(attrgetter(self.layout.slots[name]), records)
            if keep is None or keep(name)
            else repeat(MISSING, len(records))
            for name in projection.slots
        ]
        return list(map(projection.row_type, *columns, strict=True)) if columns else records


def picked[T](items: list[T], positions: Sequence[int]) -> list[T]:
    """`positions` are distinct and in order."""
    return items if len(positions) == len(items) else [items[position] for position in positions]
