"""What routing needs to know about a plan."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from sidecar.functions.table import Function
from sidecar.language.plan import Meta, Plan


def parts(plan: Plan) -> Iterator[object]:
    """Every object in a plan, whatever clause or dialect put it there."""
    pending: list[object] = [plan]
    visited = set()
    while pending:
        part = pending.pop()
        if id(part) in visited or isinstance(part, Function | type):
            continue
        visited.add(id(part))
        yield part
        if isinstance(part, dict):
            pending += [*part, *part.values()]
        elif isinstance(part, list | tuple | set | frozenset):
            pending += part
        elif is_dataclass(part):
            pending += [getattr(part, each.name) for each in fields(part)]


def reads_tag(plan: Plan) -> bool:
    return any(
        isinstance(leaf, Meta) and leaf.what == "tag" for stream in plan.streams for leaf in stream.reads
    )


def columns(plan: Plan) -> list[str] | None:
    """The names in its results, or None if the records decide them."""
    results = (stage.selection for stage in plan.stages if stage.into is None or stage.into in plan.intos)
    names = [name for selection in results for name, _ in selection.columns]
    return None if None in names else list(dict.fromkeys(filter(None, names)))


def group_columns(plan: Plan) -> dict[str | None, tuple[str, ...]]:
    """The columns that are group keys, for each INTO name and for None."""
    return {
        stage.into: tuple(
            name for name, expr in stage.selection.columns if name and expr in stage.selection.keys
        )
        for stage in plan.stages
    }


def revises(plan: Plan) -> bool:
    """Whether a late record can make it send a row again."""
    views = (view.name for stream in plan.streams for view in stream.views)
    return "ext_timed_batch" in views or any(stage.selection.window for stage in plan.stages)


def uses_event_time(plan: Plan) -> bool:
    return plan.dialect != "epl" or revises(plan)
