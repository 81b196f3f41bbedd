"""A query's plan and generated code, for people."""

import inspect

from sidecar.engine.context import Declared, Surroundings
from sidecar.engine.query import Query
from sidecar.language.plan import Plan, Stream
from sidecar.language.printing import path_text


def explain(plan: Plan, declared: Declared) -> str:
    listing: list[str] = []
    query = Query("explain", plan, Surroundings(declared=declared), 0, listing=listing)
    lines = [f"dialect: {plan.dialect}"]
    for number, (stage, operator) in enumerate(zip(plan.stages, query.operators, strict=True), 1):
        selection = stage.selection
        summary = (inspect.getdoc(inspect.getmodule(operator)) or "").split("\n")[0]
        lines += [f"stage {number}: {type(operator).__name__}. {summary}"]
        lines += [f"  clock: {'event time' if selection.event_time else 'arrival'}"]
        lines += [f"  reads: {_describe(stream, query)}" for stream in selection.streams]
        lines += [f"  window: {selection.window}"] if selection.window else []
        lines += [f"  rows: one for each {'event' if selection.per_event else 'group'}"]
        lines += [f"  columns: {', '.join(name or '*' for name, _ in selection.columns)}"]
        lines += [f"  into: {stage.into}"] if stage.into else []
    note = (
        "generated code (loops over rows are generated again, with fewer checks, for the types that arrive):"
    )
    return "\n".join([*lines, "", note, "", "\n\n".join(listing)])


def _describe(stream: Stream, query: Query) -> str:
    fields = sorted(map(path_text, query.projections[stream.target].paths))
    windows = "".join(f", through {view.name}" for view in stream.views)
    return f"{stream.target} ({', '.join(fields) or 'no field'}){windows}"
