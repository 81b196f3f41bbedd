"""Replaces `*` in a step with the fields that later steps read, so that no more is decoded or stored."""

from sidecar.language.plan import INTERNAL, Field, Plan, Selection, Stream
from sidecar.language.scope import Relation
from sidecar.language.tree import Column, Expr, MapOf, walk
from sidecar.records.batch import Path
from sidecar.records.projection import WHOLE


def narrow(plan: Plan) -> None:
    stages = plan.stages
    for index, stage in reversed(list(enumerate(stages))):
        if stage.into and stage.into.startswith(INTERNAL) and not stage.selection.distinct:
            readers = [
                s for later in stages[index + 1 :] for s in later.selection.streams if s.target == stage.into
            ]
            paths = {
                leaf.path
                for s in readers
                for leaf in s.reads
                if isinstance(leaf, Field) and leaf.source == s.id
            }
            if WHOLE not in paths:
                _narrow_columns(stage.selection, paths)
    for name, table in plan.table_plans.items():
        paths = {
            leaf.path
            for stream in plan.streams
            for expansion in stream.expansions
            for leaf in stream.reads
            if expansion.table == name and isinstance(leaf, Field) and leaf.source == expansion.source
        }
        if () not in paths:
            _narrow_columns(table.stages[-1].selection, paths)
        narrow(table)


def _narrow_columns(selection: Selection, paths: set[Path]) -> None:
    streams = {stream.id: stream for stream in selection.source.streams}
    named = {name for name, _ in selection.columns}
    lone_spread = sum(name is None for name, _ in selection.columns) == 1
    columns: list[tuple[str | None, Expr]] = []
    for name, expr in selection.columns:
        stream = streams.get(expr.source) if isinstance(expr, Field) and expr.path == WHOLE else None
        inside = [path[1:] for path in paths if path[0] == name]
        if stream and name is None and lone_spread:
            columns += _fields(stream, [path for path in paths if path[0] not in named])
        elif stream and name and all(path and isinstance(path[0], str) for path in inside):
            columns.append((name, MapOf(tuple(Column(field, key) for key, field in _fields(stream, inside)))))
        else:
            columns.append((name, expr))
    selection.columns = tuple(columns)
    for stream in streams.values():
        whole = Field(stream.id, WHOLE)
        if whole in stream.reads and not _mentions(selection, whole):
            del stream.reads[whole]


def _fields(stream: Stream, paths: list[Path]) -> list[tuple[str, Expr]]:
    relation = Relation((), stream.id, stream)
    return [(name, relation.read((name,))) for name in sorted({str(path[0]) for path in paths})]


def _mentions(selection: Selection, field: Field) -> bool:
    steps = getattr(selection.source, "steps", ())
    expansions = [item for stream in selection.streams for item in stream.expansions]
    holders = [selection, *selection.streams, *selection.lags, *expansions, *steps]
    return any(field in walk(tuple(vars(holder).values())) for holder in holders)
