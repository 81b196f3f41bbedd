"""Sorting a block's events by where they go."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sidecar.files.shapes import completed
from sidecar.pipeline.admission import count_unread
from sidecar.pipeline.pipeline import Pipeline
from sidecar.records.batch import Batch, ListedTimes, Shape
from sidecar.routing.fields import Keep
from sidecar.routing.router import Router
from sidecar.simulation.block import Block, picked

type Sources = dict[tuple[str, str | None], Sequence[int]]
"""The positions of a block's events, by tag and target."""


@dataclass(slots=True, eq=False)
class Lane:
    """The events of a block that can share a batch."""

    target: str
    tag: str
    positions: Sequence[int]
    rows: list[Any]
    times: list[int] | None
    shape: Shape
    taken: int = 0

    def take_before(self, position: int, prompt: bool) -> Batch:
        first = self.taken
        self.taken = last = bisect_left(self.positions, position, first)
        times = None if self.times is None else ListedTimes(self.times[first:last], in_order=prompt)
        return Batch(self.rows[first:last], self.tag, self.shape, times, prompt=prompt)

    def has_before(self, position: int) -> bool:
        return self.taken < len(self.rows) and self.positions[self.taken] < position


def sources_of(block: Block, router: Router) -> Sources:
    sources: Sources = {}
    for tag, positions in _positions_by(block.tags, range(len(block.tags))).items():
        destination = router.destination(tag)
        if destination.by_record:
            targets = destination.targets_of(tag, picked(block.records, positions))
            sources |= {(tag, target): own for target, own in _positions_by(targets, positions).items()}
        sources |= {(tag, target): positions for target in destination.targets}
    return sources


def _positions_by[Key](keys: list[Key], positions: Sequence[int]) -> dict[Key, Sequence[int]]:
    if keys and keys.count(keys[0]) == len(keys):
        return {keys[0]: positions}
    found = defaultdict[Key, list[int]](list)
    for key, position in zip(keys, positions, strict=True):
        found[key].append(position)
    return dict(found)


def lanes_of(block: Block, sources: Sources, pipeline: Pipeline) -> list[Lane]:
    """Counts the events that no query reads."""
    wiring = pipeline.wiring
    tag_shows = {
        target for query in wiring.queries.values() if query.reads_tag for target in query.plan.targets
    }
    shared = defaultdict[tuple[str, Keep | None, str], list[Sequence[int]]](list)
    for (tag, target), positions in sources.items():
        destination = wiring.router.destination(tag)
        if target not in wiring.readers:
            if target not in destination.targets[0 if destination.by_record else 1 :]:  # copies count once
                count_unread(tag, destination, target, len(positions), wiring)
            continue
        shared[target, destination.keep, tag if target in tag_shows else ""].append(positions)

    lanes = []
    for (target, keep, _), parts in shared.items():
        projection = pipeline.flow.projection(target)
        positions = parts[0] if len(parts) == 1 else sorted(chain(*parts))
        rows = block.rows(positions, projection, keep)
        times = picked(block.times, positions) if projection.times else None
        shape = completed(block.shape if keep is None else frozenset(), projection, rows)
        lanes.append(Lane(target, block.tags[positions[0]], positions, rows, times, shape))
    return lanes
