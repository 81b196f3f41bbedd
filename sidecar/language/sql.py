"""Plans the event-time dialect. Each WITH step, subquery and join of streams becomes a stage."""

from dataclasses import replace
from itertools import count

from sidecar.config.schema import Dialect
from sidecar.language import tree
from sidecar.language.clauses import split_equalities
from sidecar.language.errors import QueryError
from sidecar.language.join_bounds import compares_times, time_bounds
from sidecar.language.narrowing import narrow
from sidecar.language.plan import (
    FILE,
    INTERNAL,
    Expansion,
    Field,
    Join,
    JoinStep,
    Plan,
    Selection,
    Settings,
    SourcePlan,
    Stage,
    Stream,
    leaves_in,
)
from sidecar.language.scope import Columns, Relation, Scope
from sidecar.language.sql_select import SelectPlanner, time_of
from sidecar.language.time_comparisons import is_time
from sidecar.language.tree import Column, Constant, Expr, Op, Select, Source, Star, Union, all_of, conjuncts
from sidecar.suggest import did_you_mean

MOST_STAGES = 200


class SqlPlanner:
    def __init__(self, text: str, dialect: Dialect, settings: Settings) -> None:
        self._plan = Plan(text, dialect, settings, [])
        self._settings = settings
        self._ids = count()
        self._steps: dict[str, tree.Step] = {}
        self._read_steps: set[str] = set()
        self._step_streams: dict[str, str] = {}
        self._open_steps: list[str] = []
        self._any_case = dialect == "sql"
        """Names that the query itself gives are SQL's, and so known and of any letter case."""
        self._columns: dict[str | None, Columns | None] = {}

    def plan(self, script: tree.Script) -> Plan:
        for part in script.parts:
            if isinstance(part, tree.Union):
                self._union(part, part.selects[0].into)
            elif self._steps.setdefault(part.name.casefold(), part) is not part:
                raise QueryError(f'two steps are named "{part.name}"', part.at)
        for name, step in self._steps.items():
            if name not in self._read_steps:
                raise QueryError(f'nothing reads the step "{step.name}"', step.at)
        windows = {stage.selection.window.kind for stage in self._plan.stages if stage.selection.window}
        if self._settings.zero_rows and not windows & {"hopping", "cumulative"}:
            raise QueryError("zero_rows needs a tumbling, hopping or cumulative window")
        narrow(self._plan)
        return self._plan

    def _union(self, union: Union, into: str | None) -> None:
        for index, select in enumerate(union.selects):
            if select.into and (index or select.into != into):
                raise QueryError(
                    "INTO belongs in the first SELECT of a statement, not in a step or subquery", select.at
                )
        *firsts, last = union.selects
        distinct = union.distinct and self._settings.bounded
        if firsts and self._settings.bounded and (distinct or last.order or last.limit is not None):
            inner = [
                replace(select, into=None)
                for select in (*firsts, replace(last, order=(), limit=None, offset=0))
            ]
            source = Source(Union(tuple(inner)))
            outer = Select((Column(Star()),), source, order=last.order, limit=last.limit, offset=last.offset)
            self._select(replace(outer, distinct=distinct), into)
            return
        first = len(self._plan.stages)
        made = []
        for select in union.selects:
            self._select(select, into)
            made.append(self._columns[into])
        by_name = any(isinstance(column.expr, Star) for select in union.selects for column in select.columns)
        self._columns[into] = _merged(made) if by_name else made[0]
        _name_alike([stage.selection for stage in self._plan.stages[first:] if stage.into == into], union)

    def _select(self, select: Select, into: str | None) -> None:
        planner, scope = SelectPlanner(select, self._settings, self._ids.__next__, self._any_case), Scope()
        joins = list(select.joins)
        source: SourcePlan
        if joins and isinstance(joins[0], tree.Join) and joins[0].kind in {"right", "full"}:
            source = self._right_or_full_join(planner, scope, joins.pop(0))  # type: ignore[arg-type]
        else:
            source = self._stream(planner, select.source, scope)
        for join in joins:
            reach = source.within.reach if isinstance(source, Join) and source.within else 0
            stream = source if isinstance(source, Stream) else self._nest(source, scope)
            if isinstance(join, tree.Apply):
                scope.add(planner.expand(scope, join.items, join.alias, join.outer), join.at)
                source = stream
            else:
                source = self._join(planner, stream, scope, join, reach)
        if isinstance(source, Join) and not planner.is_plain:
            source = self._nest(source, scope)
        selection = planner.plan(source, scope)
        if selection.lags and selection.window:
            raise QueryError(
                "LAG cannot share a SELECT with DISTINCT, ORDER BY or LIMIT; put it in a step", select.at
            )
        self._add(selection, into, select.at)
        self._columns[into] = _columns_of(selection, scope) if self._any_case else None

    def _add(self, selection: Selection, into: str | None, at: int = 0) -> None:
        if next(self._ids) > 5 * MOST_STAGES or len(self._plan.stages) >= MOST_STAGES:
            raise QueryError(f"the query has more than {MOST_STAGES} steps", at)
        self._plan.stages.append(Stage(selection, into))

    def _stream(self, planner: SelectPlanner, source: Source, scope: Scope) -> Stream:
        if source.views or source.flags:
            hint = "a window here is GROUP BY TumblingWindow(minute, 1)"
            raise QueryError(f"this is written as in epl, but the query is sql: {hint}", source.at)
        stream = Stream(next(self._ids), self._target(source), skips_missing=False)
        relation = self._relation(source, stream.target, stream.id, stream)
        scope.add(relation, source.at)
        binder = planner.binder(Scope([relation]))
        stream.filter = all_of([binder.within("a stream's filter").bind(item) for item in source.filters])
        stream.timestamp = source.timestamp and binder.within("TIMESTAMP BY").bind(source.timestamp)
        if stream.expansions or any(not isinstance(leaf, Field) for leaf in leaves_in(stream.timestamp)):
            raise QueryError(
                "a stream's filter and TIMESTAMP BY read only the record's own fields", source.at
            )
        return stream

    def _relation(self, source: Source, target: str, number: int, stream: Stream) -> Relation:
        given = [name for name in _names(source) if name == source.alias or target.startswith(INTERNAL)]
        folded = tuple(map(str.casefold, given)) if self._any_case else ()
        columns = self._columns.get(target) if target.startswith(INTERNAL) else None
        return Relation(_names(source), number, stream, columns=columns, folded_names=folded)

    def _target(self, source: Source) -> str:
        match source.origin:
            case Union() as query:
                name = f"{INTERNAL}{next(self._ids)}"
                self._union(query, name)
                return name
            case tree.File(path) if self._settings.bounded:
                return FILE + path
            case tree.File():
                raise QueryError(
                    "a running query reads a file by its name under tables:, in a JOIN", source.at
                )
            case str(written) if (name := written.casefold()) in self._steps and name not in self._open_steps:
                if name not in self._step_streams:
                    self._open_steps.append(name)
                    self._step_streams[name] = self._target(Source(self._steps[name].query))
                    self._read_steps.add(self._open_steps.pop())
                return self._step_streams[name]
            case str(name) if self._settings.bounded:
                hint = (
                    did_you_mean(name, (step.name for step in self._steps.values()))
                    or f"; a file is written dfs.`{name}.json`"
                )
                raise QueryError(f'"{name}" is no step{hint}', source.at)
            case str(name) if name in self._settings.tables:
                raise QueryError(
                    f'the table "{name}" can only be joined to a stream, which comes first', source.at
                )
            case str(name) if not name.startswith((INTERNAL, FILE)):
                return name
        raise QueryError("the sql dialect reads targets, steps, subqueries and files", source.at)

    def _join(
        self, planner: SelectPlanner, left: Stream, scope: Scope, join: tree.Join, reach: int
    ) -> SourcePlan:
        if join.kind in {"right", "full"}:
            raise QueryError("only the first join of a SELECT can be RIGHT or FULL", join.at)
        origin = join.source.origin
        is_table = origin in self._settings.tables and str(origin).casefold() not in self._steps
        if is_table or (self._settings.bounded and not compares_times(join, set(_names(join.source)))):
            self._join_table(
                planner, left, scope, join, str(origin) if is_table else self._table(join.source)
            )
            return left
        right = self._stream(planner, join.source, scope)
        binder = planner.binder(scope).within("ON")
        within = time_bounds(join, binder, scope.relations[-1])
        # The left side's time is that of its latest part, which may not be the part that ON names.
        within = replace(within, least=within.least - reach)
        return Join([left, right], [JoinStep(join.kind, join.on and binder.bind(join.on))], within)

    def _join_table(
        self, planner: SelectPlanner, stream: Stream, scope: Scope, join: tree.Join, table: str
    ) -> None:
        source = join.source
        if table in self._settings.tables and (
            source.views or source.flags or source.filters or source.timestamp
        ):
            raise QueryError("a table takes no window, filter or TIMESTAMP BY", source.at)
        expansion = Expansion(next(self._ids), join.kind == "left", table=table)
        scope.add(self._relation(source, table, expansion.source, stream), source.at)
        conditions = conjuncts(join.on and planner.binder(scope).within("ON").bind(join.on))
        if join.kind == "inner" and not join.on:  # The comma form, which has its equalities in WHERE.
            conditions = _ties(planner, scope)
        expansion.keys, _ = split_equalities(conditions, {expansion.source})
        expansion.condition = all_of(conditions)
        stream.expansions.append(expansion)

    def _table(self, source: Source) -> str:
        """Over bounded input, the right side of a join is worked out first, by a plan of its own."""
        name = f"{INTERNAL}{next(self._ids)}"
        plan, streams = self._plan, self._step_streams
        self._plan, self._step_streams = replace(plan, stages=[], table_plans={}), {}
        self._select(Select((Column(Star()),), source), None)
        plan.table_plans[name], self._columns[name] = self._plan, self._columns[None]
        self._plan, self._step_streams = plan, streams
        return name

    def _right_or_full_join(self, planner: SelectPlanner, scope: Scope, join: tree.Join) -> Stream:
        """The right side, left-joined to the left; for FULL, then the left side's records with no match."""
        if not self._settings.bounded:
            raise QueryError("streams join with JOIN or LEFT JOIN; RIGHT and FULL are for files", join.at)
        name, sides = f"{INTERNAL}{next(self._ids)}", (planner.select.source, join.source)
        for first, second in (sides[::-1], sides)[: 1 + (join.kind == "full")]:
            inner = Scope()
            stream = self._stream(planner, first, inner)
            self._join_table(planner, stream, inner, tree.Join(second, "left", join.on), self._table(second))
            if first is sides[0]:
                stream.where = Op("is", (inner.relations[1].read(()), Constant(None)))
            else:
                inner.relations.reverse()
            nested = self._nest(stream, inner, name)
            scope.relations = inner.relations
        return nested

    def _nest(self, source: SourcePlan, scope: Scope, name: str | None = None) -> Stream:
        """End a stage here. Its rows hold each relation's record and time, which `scope` then reads."""
        stream = Stream(next(self._ids), name or f"{INTERNAL}{next(self._ids)}", skips_missing=False)
        columns: list[tuple[str | None, Expr]] = []
        for index, relation in enumerate(scope.relations):
            key = f"side{index}"
            columns.append((key, relation.read(())))
            columns += [(f"{key} time", time_of(relation))] if isinstance(source, Join) else []
            scope.relations[index] = replace(relation, source=stream.id, stream=stream, prefix=(key,))
        self._add(Selection(source, tuple(columns), event_time=True), stream.target)
        return stream


def _names(source: Source) -> tuple[str, ...]:
    names = tuple(name for name in (source.alias, source.origin) if isinstance(name, str))
    return names or (f"the input at {source.at}",)


def _columns_of(selection: Selection, scope: Scope) -> Columns | None:
    records: dict[Expr, Columns | None] = {relation.whole: relation.columns for relation in scope.relations}
    return _merged(
        [
            records.get(expr) if name is None else {name: is_time(expr, scope)}
            for name, expr in selection.columns
        ]
    )


def _merged(parts: list[Columns | None]) -> Columns | None:
    return None if None in parts else {name: time for part in parts for name, time in (part or {}).items()}


def _ties(planner: SelectPlanner, scope: Scope) -> list[Expr]:
    """The equalities of WHERE between qualified fields of the relations so far."""

    def is_known(side: Expr) -> bool:
        return isinstance(side, tree.Name) and len(side.path) > 1 and scope.relation(side.path[0]) is not None

    equalities = [item for item in conjuncts(planner.select.where) if isinstance(item, Op) and item.op == "="]
    return [planner.binder(scope).bind(item) for item in equalities if all(map(is_known, item.args))]


def _name_alike(selections: list[Selection], union: Union) -> None:
    """A union's columns go by position, under the first SELECT's names. With `*` they go by name."""
    names = [name for name, _ in selections[0].columns]
    if any(name is None for selection in selections for name, _ in selection.columns):
        return
    for selection, select in zip(selections, union.selects, strict=True):
        if len(selection.columns) != len(names):
            raise QueryError(
                f"each SELECT of this UNION needs {len(names)} column(s), as the first has", select.at
            )
        selection.columns = tuple(zip(names, (expr for _, expr in selection.columns), strict=True))
