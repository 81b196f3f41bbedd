"""Lowers Jaql's pipelines to SELECTs. Neighbouring stages share one for as long as they can."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from sidecar.language import jaql_syntax as syntax
from sidecar.language import tree
from sidecar.language.constants import whole_constant
from sidecar.language.errors import QueryError
from sidecar.language.event_windows import window_name
from sidecar.language.jaql_values import (
    AS_ROW,
    Members,
    Relation,
    Row,
    Variables,
    as_sql,
    columns_of,
    evaluate,
    exceeds,
    index,
)
from sidecar.language.plan import BOX, Invoke
from sidecar.language.tree import Call, Column, Constant, Expr, MapOf, Name, Op, Select, Source, Star, all_of
from sidecar.suggest import did_you_mean

MOST_STAGES = 60
_LARGEST_SHARED = (300, 12)
"""Nodes and levels. A later stage would copy the expression for each mention of `$`."""
_ONE_EMPTY_RECORD = tree.File("")
_LOCATIONS = {"hdfs", "file", "lines", "jsonText"}
_STAGES = ("filter", "transform", "expand", "sort", "top", "group", "window", "write")


@dataclass(frozen=True)
class _Draft:
    """A SELECT that later stages may still add to."""

    select: Select
    value: Expr
    """Each element that comes out."""
    window: Call | None = None
    grouped: bool = False


def lower_jaql(text: str, bounded: bool) -> Iterator[tuple[tree.Script, str | None]]:
    """Each statement that gives rows, and the file that it writes them to, if any."""
    variables: dict[str, Expr] = {}
    for statement in syntax.parse_jaql(text).statements:
        match statement:
            case Name(("quit",)):
                return
            case syntax.Assignment(name, value):
                if _is_relation(value, variables):
                    _Lowering(bounded).script(value, variables)  # A fault shows even if nothing reads it.
                    variables[name] = Relation(value, dict(variables))
                else:
                    variables[name] = evaluate(value, variables)
            case syntax.Pipe(head, (*stages, Call("write", args) as write)):
                if not bounded:
                    raise QueryError("a running query's rows go to its tag, so it has no write", write.at)
                file = _location(args, variables, write.at)
                yield _Lowering(bounded).script(syntax.Pipe(head, tuple(stages)), variables), file
            case Expr():
                yield _Lowering(bounded).script(statement, variables), None


def _is_relation(expr: Expr, variables: Variables) -> bool:
    match expr:
        case Name((str(name),)):
            return isinstance(variables.get(name), Relation) or not (name in variables or name[0] == "$")
        case Call(name, args):
            return name == "read" or any(_is_relation(arg, variables) for arg in args[:1] if _is_total(expr))
    return isinstance(expr, syntax.Pipe | syntax.Join)


def _is_total(call: Call) -> bool:
    return call.name in {"count", "sum", "avg", "min", "max", "distinct"}


def _location(args: tuple[Expr, ...], variables: Variables, at: int) -> str:
    match args:
        case (Call(name, inner),) if name in _LOCATIONS:
            return _location(inner, variables, at)
        case (Constant() | Name() as arg,):
            if isinstance(path := evaluate(arg, variables), Constant) and path.kind is str and path.value:
                return str(path.value)
    raise QueryError('a file is named as hdfs("path")', at)


class _Lowering:
    def __init__(self, bounded: bool) -> None:
        self._bounded = bounded
        self._steps: list[tree.Step] = []
        self._numbers = count()
        self._stages = 0

    def script(self, source: Expr, variables: Variables) -> tree.Script:
        draft = self._source(source, variables)
        if not self._bounded and columns_of(draft.value) is None:
            draft = replace(draft, value=MapOf((Column(Star(Invoke(AS_ROW, (draft.value,)))),)))
        last = self._finished(draft)
        return tree.Script((*self._steps, last))

    def _alias(self) -> str:
        return f"${next(self._numbers)}"

    def _count_stage(self, at: int) -> None:
        self._stages += 1
        if self._stages > MOST_STAGES:
            raise QueryError(f"with its variables, this pipeline has more than {MOST_STAGES} stages", at)

    def _reading(self, origin: str | tree.File, at: int, may_be_boxed: bool = False) -> _Draft:
        alias = self._alias()
        return _Draft(Select((), Source(origin, alias, at=at), at=at), Row(alias, may_be_boxed, at=at))

    def _finished(self, draft: _Draft) -> tree.Union:
        if draft.window and not draft.grouped:
            raise QueryError("a window needs a group stage after it", draft.window.at)
        columns = columns_of(draft.value)
        columns = (Column(draft.value, BOX),) if columns is None else columns
        return tree.Union((as_sql(replace(draft.select, columns=columns)),))

    def _next_step(self, draft: _Draft) -> _Draft:
        name = self._alias()
        self._steps.append(tree.Step(name, self._finished(draft)))
        may_be_boxed = isinstance(draft.value, Row) and draft.value.may_be_boxed
        fresh = self._reading(name, draft.select.at, may_be_boxed)
        is_boxed = columns_of(draft.value) is None
        return replace(fresh, value=index(fresh.value, Constant(BOX))) if is_boxed else fresh

    def _ungrouped(self, draft: _Draft) -> _Draft:
        """With nothing in it that SQL would do after a grouping."""
        select = draft.select
        is_late = draft.grouped or select.order or select.limit is not None
        return self._next_step(draft) if is_late else draft

    def _source(self, source: Expr, variables: Variables) -> _Draft:
        self._count_stage(source.at)
        match source:
            case syntax.Pipe(head, stages):
                draft = self._source(head, variables)
                for stage in stages:
                    if exceeds(draft.value, *_LARGEST_SHARED) and (draft.grouped or not draft.window):
                        draft = self._next_step(draft)
                    draft = self._stage(draft, stage, variables)
                return draft
            case syntax.Join():
                return self._join(source, variables)
            case Call("read", args) if self._bounded:
                file = tree.File(_location(args, variables, source.at))
                return self._reading(file, source.at, may_be_boxed=True)
            case Call(_, (first, *rest)) if _is_total(source) and _is_relation(first, variables):
                return self._source(syntax.Pipe(first, (replace(source, args=tuple(rest)),)), variables)
            case Name((str(name),)) if isinstance(known := variables.get(name), Relation):
                return self._source(known.source, known.variables)
            case Name((str(name),)) if not self._bounded and _is_relation(source, variables):
                return self._reading(name, source.at)
        if not self._bounded:
            raise QueryError("a running query's pipeline starts with a target's name", source.at)
        value, draft = evaluate(source, variables), self._reading(_ONE_EMPTY_RECORD, source.at)
        is_array = isinstance(value, Op) and value.op == "array"
        draft = self._expanded(draft, value if is_array else Op("array", (value,)))
        if is_array and all(isinstance(item, MapOf) for item in value.args):  # type: ignore[attr-defined]
            return replace(draft, value=MapOf((Column(Star(draft.value)),)))
        return draft

    def _stage(self, draft: _Draft, stage: syntax.Stage | Call, variables: Variables) -> _Draft:
        self._count_stage(stage.at)
        if isinstance(stage, Call):
            return self._stage(draft, _as_stage(stage), variables)

        def value_of(expr: Expr) -> Expr:
            return evaluate(expr, {**variables, stage.each: draft.value})

        match stage:
            case syntax.Transform():
                return replace(draft, value=value_of(stage.value))
            case syntax.Filter():
                draft = draft if draft.select.limit is None else self._next_step(draft)
                clause = "having" if draft.grouped else "where"
                conditions = [*tree.conjuncts(getattr(draft.select, clause)), value_of(stage.condition)]
                return _with(draft, **{clause: all_of(conditions)})
            case syntax.Sort(order=order, limit=limit):
                self._need_window(draft, "sort and top", stage.at)
                if order and draft.select.limit is not None:
                    draft = self._next_step(draft)
                    self._need_window(draft, "sort and top, after a top,", stage.at)
                items = [replace(item, expr=part) for item in order for part in _parts(value_of(item.expr))]
                limits = [whole_constant(evaluate(limit, variables), "top's count")] if limit else []
                limits += [] if draft.select.limit is None else [draft.select.limit]
                return _with(draft, order=(*items, *draft.select.order), limit=min(limits, default=None))
            case syntax.Window():
                draft = self._ungrouped(draft)
                if draft.window:
                    raise QueryError("a window needs a group stage after it", draft.window.at)
                if stage.timestamp and draft.select.joins:
                    draft = self._next_step(draft)
                source = replace(draft.select.source, timestamp=stage.timestamp and value_of(stage.timestamp))
                return replace(_with(draft, source=source), window=_window(stage.window))
            case syntax.Group():
                draft = self._ungrouped(draft)
                self._need_window(draft, "group", stage.at)
                key = value_of(stage.key) if stage.key else Constant(None)
                inside = {**variables, stage.members: Members(draft.value), stage.key_name or "": key}
                keys = (*_parts(key), *filter(None, [draft.window]))
                # An aggregate makes it one group even if `into` has none.
                having = (
                    None if keys else Op(">", (Call("count", (Star(),)), Constant(0 if stage.key else -1)))
                )
                grouped = _with(draft, group=keys, having=having)
                return replace(grouped, value=evaluate(stage.value, inside), grouped=True)
        assert isinstance(stage, syntax.Expand)
        return self._expand(self._ungrouped(draft), stage, variables)

    def _need_window(self, draft: _Draft, what: str, at: int) -> None:
        if not self._bounded and not draft.window:
            raise QueryError(f"{what} over a stream must follow a window: -> window tumbling(minute, 1)", at)

    def _expand(self, draft: _Draft, stage: syntax.Expand, variables: Variables) -> _Draft:
        variables = {**variables, stage.each: draft.value}
        pipe = stage.items if isinstance(stage.items, syntax.Pipe) else syntax.Pipe(stage.items, ())
        draft = self._expanded(draft, evaluate(pipe.head, variables))
        for inner in pipe.stages:
            if not isinstance(inner, syntax.Filter | syntax.Transform | syntax.Expand):
                raise QueryError("inside expand, a pipeline can filter, transform and expand", inner.at)
            draft = self._stage(draft, inner, variables)
        if not stage.unrolls:
            return draft
        path, value = pipe.head, draft.value
        while not isinstance(path, Name):
            match path:
                case Op("index", (parent, Constant(str(key)))):
                    path, value = (
                        parent,
                        MapOf((Column(Star(evaluate(parent, variables))), Column(value, key))),
                    )
                case _:
                    raise QueryError("unroll takes a field, such as $.items", pipe.head.at)
        return replace(draft, value=value)

    def _expanded(self, draft: _Draft, items: Expr) -> _Draft:
        alias = self._alias()
        joins = (*draft.select.joins, tree.Apply(items, alias))
        return replace(_with(draft, joins=joins), value=Name((alias,)))

    def _join(self, join: syntax.Join, variables: Variables) -> _Draft:
        drafts = [self._plain(self._source(side.source, variables)) for side in join.sides]
        named = {side.name: draft.value for side, draft in zip(join.sides, drafts, strict=True)}
        if len(named) < len(drafts):
            raise QueryError("two sides of this join have one name; write $other in …", join.at)
        first, *others = (side.preserved for side in join.sides)
        if any(others) and len(others) > 1:
            raise QueryError("in a join of three or more, only the first can be preserved", join.at)
        kind: tree.JoinKind = ("full" if first else "right") if any(others) else "left" if first else "inner"
        variables = {**variables, **named}
        conditions = tree.conjuncts(evaluate(join.condition, variables))
        joins: list[tree.Join] = []
        for draft in reversed(drafts[1:]):  # A condition goes with the last side that it names.
            source = draft.select.source
            own = [item for item in conditions if draft is drafts[1] or _mentions(item, source.alias)]
            conditions = [item for item in conditions if item not in own]
            joins.insert(0, tree.Join(source, kind, all_of(own), at=source.at))
        return replace(_with(drafts[0], joins=tuple(joins)), value=evaluate(join.value, variables))

    def _plain(self, draft: _Draft) -> _Draft:
        is_bare = draft.select == Select((), draft.select.source) and isinstance(draft.value, Row)
        return draft if is_bare and not draft.window else self._next_step(draft)


def _with(draft: _Draft, **clauses: Any) -> _Draft:
    return replace(draft, select=replace(draft.select, **clauses))


def _parts(key: Expr) -> list[Expr]:
    """What a key is built from. SQL would take a constant for a column's position."""
    match key:
        case MapOf(columns) if all(column.alias for column in columns):
            return [part for column in columns for part in _parts(column.expr)]
        case Op("array", items):
            return [part for item in items for part in _parts(item)]
    return [] if isinstance(key, Constant) else [key]


def _mentions(expr: Expr, alias: str | None) -> bool:
    return any(isinstance(found, Name) and found.path[0] == alias for found in tree.walk(as_sql(expr)))


def _as_stage(call: Call) -> syntax.Stage:
    """`-> count()` and its kin."""
    element = Name(("$",))
    if call.name == "distinct" and not call.args:
        return syntax.Group(key=element, key_name="$key", value=Name(("$key",)), at=call.at)
    if _is_total(call):
        return syntax.Group(value=replace(call, args=(element, *call.args)), at=call.at)
    if call.name == "write":
        raise QueryError("write ends a statement of its own, and nothing follows it", call.at)
    raise QueryError(f'unknown stage "{call.name}"{did_you_mean(call.name, _STAGES)}', call.at)


def _window(expr: Expr) -> Call:
    if isinstance(expr, tree.Period):
        return Call("TumblingWindow", (expr,), at=expr.at)
    if not isinstance(expr, Call) or not window_name(expr):
        kinds = "tumbling, hopping, cumulative, sliding or session"
        raise QueryError(f"a window is {kinds}, as in tumbling(minute, 1)", expr.at)
    return expr
