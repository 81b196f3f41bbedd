"""Which queries the shards can aggregate by themselves, and why the others cannot."""

from sidecar.engine.context import Declared, Surroundings
from sidecar.engine.eventtime.panes import Panes
from sidecar.engine.operators.base import Operator
from sidecar.engine.operators.batched import Batched
from sidecar.engine.query import Query
from sidecar.language.plan import Join, Plan, Selection, Stream

_IN_ARRIVAL_ORDER = {"first", "last", "nth", "window", " after first"}


def outer_stages(plan: Plan) -> list[int]:
    """Those that read a target, rather than only another stage."""
    return [
        index
        for index, stage in enumerate(plan.stages)
        if any(stream.target in plan.targets for stream in stage.selection.streams)
    ]


def obstacle(query: Query) -> str | None:
    """None if the query splits."""
    stages = outer_stages(query.plan)
    found = (_obstacle(query.plan.stages[index].selection, query.operators[index]) for index in stages)
    return next(filter(None, found), None) if stages else "it reads no target"


def _obstacle(selection: Selection, operator: Operator) -> str | None:
    source = selection.source
    if isinstance(source, Join):
        return "a join must see the records of all its sides"
    if type(source) is not Stream:
        return "a pattern must see all records in order"
    if selection.lookups:
        return "a subquery must see the records of its own window"
    if any(view.size for view in source.views):
        return "its window counts records, whichever shard they come to"
    if isinstance(operator, Batched | Panes):
        ordered = any(aggregate.name in _IN_ARRIVAL_ORDER for aggregate in selection.aggregates)
        return "one of its aggregates depends on the order of the records" if ordered else None
    if selection.per_event:
        return "it gives a row for each record"
    if selection.output or selection.leaving:
        return "it has an OUTPUT clause, or reports what leaves its window"
    return "its window moves with each record, or its bounds depend on the records"


def describe(plan: Plan, declared: Declared) -> str:
    if why := obstacle(Query("explain", plan, Surroundings(declared=declared), 0)):
        return f"runs on the merger, and shards ship the fields that it reads: {why}"
    return "splits, into one partial per shard, window and group: its aggregates merge in fixed windows"
