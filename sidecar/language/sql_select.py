"""Plans one SELECT of the event-time dialect, given the streams and tables that it reads."""

from collections.abc import Callable
from dataclasses import replace

from sidecar.aggregates.table import AGGREGATES, ALIASES
from sidecar.language import tree
from sidecar.language.binder import Binder
from sidecar.language.clauses import bare_parts, plan_clauses
from sidecar.language.constants import check_arity, check_plain, whole_constant
from sidecar.language.errors import QueryError
from sidecar.language.event_windows import LONGEST, lengths_of, plan_window, window_name
from sidecar.language.plan import (
    EventWindow,
    Expansion,
    Field,
    Join,
    Lag,
    Meta,
    Selection,
    Settings,
    SourcePlan,
)
from sidecar.language.printing import path_text, reprint
from sidecar.language.scope import Relation, Scope
from sidecar.language.time_comparisons import COMPARISONS, compare_as_times
from sidecar.language.tree import Call, Constant, Expr, Method, Name, Node, Op, Select

_EPL_ONLY = {"prev", "prior", "prevtail", "prevcount", "prevwindow", "rate", "nth", "window"}
_ITEM_COLUMNS = {
    "getarrayelements": ("ArrayIndex", "ArrayValue"),
    "getelements": ("ArrayIndex", "ArrayValue"),
    "getrecordproperties": ("PropertyName", "PropertyValue"),
}


class SelectPlanner:
    def __init__(self, select: Select, settings: Settings, new_id: Callable[[], int], any_case: bool) -> None:
        if select.output or select.side:
            raise QueryError(
                "OUTPUT, istream and rstream belong to the epl dialect, and this query is sql", select.at
            )
        self._settings, self._new_id, self._any_case = settings, new_id, any_case
        windows = [
            (item, name) for item in select.group if (name := window_name(item)) and isinstance(item, Call)
        ]
        if len(windows) > 1:
            raise QueryError("GROUP BY takes one window", windows[1][0].at)
        self.window = plan_window(*windows[0]) if windows else None
        meant = {item: _column_meant(item, select) for item in select.group if not window_name(item)}
        keys = (item for item, expr in meant.items() if not (windows and _is_timestamp(expr)))
        self._keys_from_time = [
            expr
            for expr in meant.values()
            if not _is_timestamp(expr) and any(map(_is_timestamp, tree.walk(expr)))
        ]
        self.select = replace(select, group=tuple(keys))
        self._lags: list[Lag] = []
        self._flattened: dict[Expr, Expr] = {}

    @property
    def is_plain(self) -> bool:
        """It makes a row of each record, and can do so straight from a join."""
        select = self.select
        calls = (found for found in tree.walk((select.columns, select.where)) if isinstance(found, Call))
        special = any(call.over or call.name.lower() == "flatten" for call in calls)
        return not (self.window or special or self._settings.bounded)

    def binder(self, scope: Scope) -> Binder:
        return Binder(scope, self._special, event_time=True)

    def plan(self, source: SourcePlan, scope: Scope) -> Selection:
        select = self.select
        selection = plan_clauses(select, source, self.binder(scope), _column_name, self._any_case)
        selection.event_time, selection.lags, selection.window = True, self._lags, self.window
        grouped = bool(self.window or selection.keys or selection.aggregates)
        arranged = select.order or select.distinct or select.limit is not None
        if not self.window and (grouped or arranged):
            if not self._settings.bounded:
                what = "an aggregate" if grouped else "DISTINCT, ORDER BY or LIMIT"
                raise QueryError(
                    f"{what} over a stream needs a window: GROUP BY TumblingWindow(minute, 1)", select.at
                )
            selection.window = EventWindow("whole")
        if select.having and not grouped:
            raise QueryError("HAVING needs GROUP BY or an aggregate; use WHERE", select.having.at)
        if grouped:
            self._check_grouped(selection)
        if not isinstance(source, Join) and not self._lags:
            source.where, selection.where = selection.where, None
        return selection

    def expand(self, scope: Scope, items: Expr, alias: str | None, outer: bool) -> Relation:
        stream = scope.only("APPLY or FLATTEN", items.at).stream
        expansion = Expansion(
            self._new_id(), outer, self.binder(scope).within("APPLY or FLATTEN").bind(items)
        )
        stream.expansions.append(expansion)
        names = (alias,) if alias else ()
        relation = Relation(names, expansion.source, stream, is_item=True)
        if self._any_case:
            relation.folded_names = tuple(map(str.casefold, names))
            if isinstance(items, Call) and (columns := _ITEM_COLUMNS.get(items.name.lower())):
                relation.columns = dict.fromkeys(columns, False)
        return relation

    def _check_grouped(self, selection: Selection) -> None:
        selection.per_event = False
        if self._lags:
            raise QueryError(
                "LAG cannot share a SELECT with GROUP BY; put one of them in a WITH step", self.select.at
            )
        for part in bare_parts(selection):
            what = (
                f'"{path_text(part.path)}"' if isinstance(part, Field) and part.path else "a record's value"
            )
            names = (found for found in tree.walk(self.select) if isinstance(found, Name))
            at = next(
                (name.at for name in names if f'"{path_text(name.path)}"'.endswith(what[1:])), self.select.at
            )
            raise QueryError(f"{what} must be in GROUP BY or inside an aggregate such as last()", at)
        kind = selection.window.kind if selection.window else None
        if selection.grouping_sets and kind == "session":
            raise QueryError("ROLLUP, CUBE and GROUPING SETS do not apply to sessions", self.select.at)

    def _special(self, binder: Binder, expr: Node) -> Expr | None:
        if _is_timestamp(expr):
            in_window = self.window and not binder.clause
            return Op("timestamp", (Op("window_end", ()) if in_window else _row_time(binder, expr.at),))
        if not binder.clause and isinstance(expr, Expr) and expr in self._keys_from_time:
            return binder.within("GROUP BY").bind(expr)
        if isinstance(expr, Op) and expr.op in COMPARISONS:
            return compare_as_times(replace(expr, args=tuple(map(binder.bind, expr.args))), binder.scope)
        if isinstance(expr, tree.Subquery):
            raise QueryError("in this dialect a subquery stands in FROM or WITH, and is then joined", expr.at)
        if isinstance(expr, Op) and expr.op == "record":  # Jaql's `$`
            return binder.record_or_value(tree.Star(expr.args[0]))
        if not isinstance(expr, Call):
            return None
        name = expr.name.lower()
        if name in _EPL_ONLY or ((found := AGGREGATES.get(ALIASES.get(name, name))) and found.ever):
            raise QueryError(f"{expr.name} belongs to the epl dialect; this one has LAG and Collect", expr.at)
        if window_name(expr):
            raise QueryError("a window stands in GROUP BY", expr.at)
        if name in {"window_start", "window_end"}:
            check_plain(expr)
            check_arity(expr, 0, 0, f"{name}()")
            if not self.window or binder.clause:
                raise QueryError(
                    f"{name}() needs a window, and cannot stand in WHERE or an aggregate", expr.at
                )
            return Op("timestamp", (Op(name, ()),))
        if name == "flatten":
            check_plain(expr)
            check_arity(expr, 1, 1, "FLATTEN(array)")
            if expr not in self._flattened:
                self._flattened[expr] = self.expand(binder.scope, expr.args[0], None, outer=False).read(())
            return self._flattened[expr]
        if name == "lag" or (name == "last" and expr.over):
            return self._lag(binder, expr)
        if name == "datediff" and any(map(binder.named_relation, expr.args[1:])):
            return binder.bind(
                replace(expr, args=(expr.args[0], *(_as_time(binder, arg) for arg in expr.args[1:])))
            )
        return None

    def _lag(self, binder: Binder, call: Call) -> Expr:
        lags = call.name.lower() == "lag"
        usage = "LAG(x[, n[, default]])" if lags else "LAST(x)"
        usage += " OVER ([PARTITION BY …] LIMIT DURATION(hour, 1) [WHEN …])"
        check_arity(call, 1, 3 if lags else 1, usage)
        over = call.over or tree.Over()
        if over.order or call.distinct or call.filter or not (over.limit or self._settings.bounded):
            raise QueryError(f"write {usage}; the order is that of event time", call.at)
        if binder.clause not in {None, "WHERE"}:
            raise QueryError(f"{call.name} cannot stand in {binder.clause}", call.at)
        lengths = lengths_of((over.limit,)) if over.limit else [LONGEST]
        if len(lengths) != 1 or lengths[0] <= 0:
            raise QueryError(f"write {usage}", call.at)
        bind = binder.within("LAG").bind
        lag = Lag(
            bind(call.args[0]),
            whole_constant(call.args[1], "the offset", 1) if call.args[1:] else int(lags),
            bind(call.args[2] if call.args[2:] else Constant(None)),
            tuple(map(bind, over.partition)),
            lengths[0],
            over.when and bind(over.when),
        )
        if lag not in self._lags:
            self._lags.append(lag)
        return Op("lag", (Constant(self._lags.index(lag)),))


def time_of(relation: Relation) -> Expr:
    """When a relation's own record happened, even once it is part of a joined row."""
    if relation.prefix:
        return relation.carry(Field(relation.source, (f"{relation.prefix[0]} time",)))
    return relation.carry(Meta(relation.stream.id, "time"))


def _as_time(binder: Binder, arg: Expr) -> Expr:
    relation = binder.named_relation(arg)
    return Op("timestamp", (time_of(relation),)) if relation and not relation.is_item else arg


def _row_time(binder: Binder, at: int) -> Expr:
    joined = len({relation.stream.id for relation in binder.scope.relations}) > 1
    return Op("window_end", ()) if joined else binder.time(at)


def _is_timestamp(expr: Node) -> bool:
    match expr:
        case Name((str(owner), str(name))) | Method(Name((str(owner),)), str(name), ()):
            return (owner.lower(), name.lower()) == ("system", "timestamp")
    return False


def _column_meant(key: Expr, select: Select) -> Expr:
    """What a group key stands for, if it is a column's alias or number."""
    for number, column in enumerate(select.columns, 1):
        if key == Constant(number) or (column.alias and key == Name((column.alias,))):
            return column.expr
    return key


def _column_name(expr: Expr) -> str:
    match expr:
        case Name((*_, str(last))) | Op("index", (_, Constant(str(last)))):
            return last
        case Call(name, (inner,)) if name.lower() == "flatten":
            return _column_name(inner)
    return "Timestamp" if _is_timestamp(expr) else reprint(expr)
