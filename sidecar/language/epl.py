"""Plans Norikra's dialect: windows on the arrival clock, and Esper's rules for which rows come out."""

from dataclasses import replace
from itertools import count

from sidecar.language import tree
from sidecar.language.binder import Binder
from sidecar.language.clauses import plan_clauses
from sidecar.language.constants import check_arity, check_plain, period_of, whole_constant
from sidecar.language.crontab import Crontab
from sidecar.language.errors import QueryError
from sidecar.language.esper_forms import bind_esper_form, has_aggregate
from sidecar.language.pattern_tree import Pattern, Recognize
from sidecar.language.patterns import PatternPlanner
from sidecar.language.plan import (
    Join,
    JoinStep,
    Lookup,
    LookupRef,
    Previous,
    Prior,
    Selection,
    SourcePlan,
    Stream,
    sources_in,
)
from sidecar.language.printing import reprint
from sidecar.language.recognize import RecognizePlanner
from sidecar.language.row_rules import choose_rows
from sidecar.language.scope import Relation, Scope
from sidecar.language.subqueries import plan_lookup
from sidecar.language.tags import Tag, bind_group_method, events_of
from sidecar.language.tree import Call, Constant, Expr, Node, Select, all_of, conjuncts
from sidecar.language.views import plan_views

_FURTHEST_PRIOR = 100_000


class EplPlanner:
    def __init__(self) -> None:
        self.ids = count()
        self.lookups: list[Lookup] = []

    def plan(self, select: Select) -> Selection:
        binder = Binder(Scope(), self._special)
        source = self._source(select, binder)
        selection = plan_clauses(_with_stars_spelt_out(select, binder.scope), source, binder, reprint)
        if isinstance(source, Join):
            _order_inner_join(source, selection.where)
        if (rate := select.output) and not isinstance(rate.every, Crontab):
            period_of(Constant(rate.every, at=rate.at) if isinstance(rate.every, int) else rate.every)
        if select.side == "rstream":
            selection.columns = tree.rewrite(selection.columns, _without_window)
        selection.output, selection.leaving, selection.lookups = rate, select.side == "rstream", self.lookups
        choose_rows(selection, select)
        return selection

    def stream(self, source: tree.Source, scope: Scope) -> Stream:
        """Plan one target or pattern with its filters and windows, and add it to `scope`."""
        origin = source.origin
        if isinstance(origin, Recognize):
            rows = Scope()
            if not isinstance(origin.source.origin, str):
                raise QueryError("MATCH_RECOGNIZE reads a target, not a pattern", origin.at)
            self.stream(replace(origin.source, flags=source.flags), rows)
            scope.add(
                measures := RecognizePlanner(origin, rows.relations[0], next(self.ids)).plan(), source.at
            )
            return measures.stream
        relations: list[Relation]
        if isinstance(origin, Pattern):
            if source.filters:
                raise QueryError("a pattern takes no filter; use WHERE", source.filters[0].at)
            match = PatternPlanner(self.ids).plan(origin, source.alias)
            relations = [match, *match.tags.values()]
        else:
            assert isinstance(origin, str)
            names = filter(None, (source.alias, origin))
            relations = [events_of(Stream(next(self.ids), origin, skips_missing=True), *names)]
        for relation in relations:
            scope.add(relation, source.at)
        stream = relations[0].stream
        binder = Binder(Scope(relations), self._special, clause="a stream's filter")
        stream.filter = all_of([binder.bind(condition) for condition in source.filters])
        stream.views = plan_views(source.views, binder)
        stream.retains_union = "retain-union" in source.flags
        stream.unidirectional = "unidirectional" in source.flags
        if stream.retains_union and any(view.batches for view in stream.views):
            raise QueryError("retain-union does not apply to a batch window", source.at)
        return stream

    def _source(self, select: Select, binder: Binder) -> SourcePlan:
        joins = [join for join in select.joins if isinstance(join, tree.Join)]
        sources = [select.source, *(join.source for join in joins)]
        streams = [self.stream(source, binder.scope) for source in sources]
        triggers = [source for source in sources if "unidirectional" in source.flags]
        if triggers and (len(triggers) > 1 or not joins):
            raise QueryError("unidirectional marks one side of a join", triggers[-1].at)
        if not joins:
            return streams[0]
        for stream, source in zip(streams, sources, strict=True):
            if isinstance(source.origin, Recognize):
                raise QueryError("MATCH_RECOGNIZE cannot stand in a join", source.at)
            _need_window(stream, source, "each side of a join")
        steps = [JoinStep(join.kind, join.on and binder.within("ON").bind(join.on)) for join in joins]
        for index, (step, join) in enumerate(zip(steps, joins, strict=True)):
            if not sources_in(step.condition) <= {stream.id for stream in streams[: index + 2]}:
                raise QueryError("ON can read only the streams named before it", join.at)
        return Join(streams, steps)

    def _special(self, binder: Binder, expr: Node) -> Expr | None:
        match expr:
            case tree.Subquery(select):
                if binder.scope.outer or select.joins or not isinstance(select.source.origin, str):
                    raise QueryError("a subquery reads one target, and holds no other subquery", expr.at)
                inner = Binder(Scope(outer=binder.scope), self._special)
                stream = self.stream(select.source, inner.scope)
                self.lookups.append(lookup := plan_lookup(expr, stream, inner, binder))
                if lookup.outer or not has_aggregate(select.columns):
                    _need_window(stream, select.source, "a subquery")
                return LookupRef(len(self.lookups) - 1, lookup.outer)
            case tree.Name((alias,)) if len(binder.scope.relations) > 1:
                relation = binder.scope.relation(alias)
                if relation and relation.names[1:] and relation.names[0] == alias:
                    return relation.read(())
            case Call(name) if name.lower() in {"prior", "prev", "prevtail", "prevcount", "prevwindow"}:
                return _earlier(binder, expr, name.lower())
        return bind_esper_form(binder, expr) or bind_group_method(binder, expr)


def _with_stars_spelt_out(select: Select, scope: Scope) -> Select:
    """`*` is the one stream's fields, a pattern's tags, or each side of a join under its name."""
    sides = [relation.names[0] for relation in scope.relations if not isinstance(relation, Tag)]
    stars = [tree.Column(tree.Star(tree.Name((name,))), name if sides[1:] else None) for name in sides]
    columns = (stars if column.expr == tree.Star() else [column] for column in select.columns)
    return replace(select, columns=tuple(column for some in columns for column in some))


def _earlier(binder: Binder, call: Call, how: str) -> Expr:
    indexed = how in {"prior", "prev", "prevtail"}
    check_plain(call)
    check_arity(call, 1, 1 + indexed, f"{how}({'n, ' * indexed}field)")
    expr = binder.within(how).record_or_value(call.args[-1])
    relations = [relation for relation in binder.scope.relations if sources_in(expr) == {relation.source}]
    if not relations:
        raise QueryError(f"{how} reads the fields of one stream", call.at)
    stream = relations[0].stream
    index = call.args[0] if len(call.args) == 2 else Constant(int(how != "prevtail"))
    if how == "prior":
        if (back := whole_constant(index, "the distance")) > _FURTHEST_PRIOR:
            raise QueryError(f"prior reaches at most {_FURTHEST_PRIOR:,} events back", index.at)
        return relations[0].carry(Prior(stream.id, back, expr))
    if binder.scope.outer:
        raise QueryError(f"{how} is not supported in a subquery; use nth(x, n) or first(x)", call.at)
    if not stream.views:
        raise QueryError(f"{how} needs a window, such as .win:length(2); prior needs none", call.at)
    stream.looks_back = True
    return Previous(stream.id, how, binder.bind(index), expr)


def _without_window(part: Node) -> Node | None:
    """An event that has left has no window to look back in."""
    return Constant(None) if isinstance(part, Previous) else None


def _need_window(stream: Stream, source: tree.Source, where: str) -> None:
    if not stream.views and not stream.unidirectional:
        raise QueryError(f"{where} needs a window, such as .win:time(1 min) or .std:lastevent()", source.at)


def _order_inner_join(join: Join, where: Expr | None) -> None:
    """Order the sides so that each is tied to an earlier one, and give each step what it can test."""
    if any(step.kind != "inner" for step in join.steps):
        return
    conditions = [part for step in join.steps for part in conjuncts(step.condition)]
    # WHERE is tested again afterwards: here it only spares the join from making rows that would fail it.
    conditions += [part for part in conjuncts(where) if isinstance(part, tree.Op) and part.op == "="]
    placed, waiting = join.streams[:1], join.streams[1:]
    join.steps = []
    while waiting:

        def testable(stream: Stream) -> list[Expr]:
            known = {side.id for side in (*placed, stream)}
            return [condition for condition in conditions if sources_in(condition) <= known]  # noqa: B023

        chosen = max(waiting, key=lambda stream: any(len(sources_in(item)) > 1 for item in testable(stream)))
        tested = testable(chosen)
        join.steps.append(JoinStep("inner", all_of(tested)))
        conditions = [condition for condition in conditions if condition not in tested]
        placed.append(chosen)
        waiting.remove(chosen)
    join.streams = placed
