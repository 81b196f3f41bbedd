"""What a plan needs of the files that it reads."""

from collections.abc import Iterator

from sidecar.language.event_windows import LONGEST
from sidecar.language.plan import Aggregate, Field, Join, Meta, Plan, Selection, Stage
from sidecar.language.tree import walk
from sidecar.records.projection import WHOLE, Projection

_IN_FILE_ORDER = {"minby", " last by", "collect"}
"""first(), last() and Collect() order by time. Among equal times they keep the order of the file."""


def needs_times(plan: Plan, target: str) -> bool:
    """Whether the rows would be meaningless if these records had no times."""
    timed = {target}
    for stage in plan.stages:
        if any(stream.target in timed and not stream.timestamp for stream in stage.selection.streams):
            if _uses_time(stage.selection):
                return True
            timed.add(stage.into or target)
    return False


def _uses_time(selection: Selection) -> bool:
    if isinstance(selection.source, Join) or (selection.window and selection.window.kind != "whole"):
        return True
    if any(lag.within != LONGEST for lag in selection.lags):
        return True
    filters = tuple((stream.filter, stream.where) for stream in selection.streams)
    nodes = list(walk((selection.results, selection.keys, selection.where, filters)))
    uses = sum(map(_is_time, nodes))
    return uses > sum(
        isinstance(found, Aggregate) and found.name in _IN_FILE_ORDER and _is_time(found.args[0])
        for found in nodes
    )


def _is_time(found: object) -> bool:
    return isinstance(found, Meta) and found.what == "time"


def reads_tags(plan: Plan) -> bool:
    return any(isinstance(leaf, Meta) and leaf.what == "tag" for s in plan.streams for leaf in s.reads)


def field_names(plan: Plan, projection: Projection) -> frozenset[str]:
    """Where whole records are passed on, any name in the query may be one of their fields."""
    if WHOLE not in projection.paths:
        return frozenset(projection.slots)
    leaves = (leaf for stage in _stages(plan) for stream in stage.selection.streams for leaf in stream.reads)
    steps = {step for leaf in leaves if isinstance(leaf, Field) for step in leaf.path}
    return frozenset(step for step in steps - {*WHOLE} if isinstance(step, str))


def _stages(plan: Plan) -> Iterator[Stage]:
    yield from plan.stages
    for table in plan.table_plans.values():
        yield from _stages(table)
