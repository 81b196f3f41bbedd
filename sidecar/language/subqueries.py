"""Plans a subquery as aggregates over a window, so that every kind is kept up to date the same way."""

from dataclasses import replace

from sidecar.language import tree
from sidecar.language.binder import Binder
from sidecar.language.clauses import split_equalities
from sidecar.language.errors import QueryError
from sidecar.language.plan import Aggregate, Lookup, Stream, aggregates_in, leaves_in, sources_in
from sidecar.language.printing import reprint
from sidecar.language.tree import Case, Constant, Expr, Node, Op, Star, Subquery, all_of, conjuncts

_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ROWS = Aggregate("count", (Constant(1),))


def plan_lookup(subquery: Subquery, stream: Stream, inner: Binder, outer: Binder) -> Lookup:
    select = subquery.select
    if (
        select.group
        or select.order
        or select.output
        or select.limit is not None
        or select.side
        or select.into
    ):
        raise QueryError("a subquery takes no GROUP BY, OUTPUT, ORDER BY, LIMIT, INTO or rstream", select.at)
    value = _value(subquery, inner)
    having = select.having and inner.bind(select.having)
    if having and not aggregates_in(value):
        raise QueryError("HAVING in a subquery needs an aggregate in its SELECT", select.at)
    if aggregates_in(value):
        value = _with_bare_fields_sampled(value, stream)
        value = Case(None, ((_with_bare_fields_sampled(having, stream), value),), None) if having else value
    result = _result(subquery, value, subquery.operand and outer.bind(subquery.operand))

    conditions = conjuncts(select.where and inner.within("WHERE").bind(select.where))
    local = [condition for condition in conditions if sources_in(condition) <= {stream.id}]
    keys, rest = split_equalities([item for item in conditions if item not in local], {stream.id})
    foreign = tuple(leaf for leaf in leaves_in((result, *conditions)) if leaf.source != stream.id)
    return Lookup(stream, keys, all_of(local), all_of(rest), result, foreign)


def _value(subquery: Subquery, binder: Binder) -> Expr:
    columns = subquery.select.columns
    if subquery.mode == "exists" and columns[0].expr == Star():
        return Constant(1)
    if len(columns) == 1:
        return binder.record_or_value(columns[0].expr)
    if subquery.mode != "scalar":
        raise QueryError("this subquery must select one value", columns[1].at)
    named = (
        column
        if isinstance(column.expr, Star)
        else replace(column, alias=column.alias or reprint(column.expr))
        for column in columns
    )
    return binder.bind(tree.MapOf(tuple(named)))


def _with_bare_fields_sampled(value: Expr, stream: Stream) -> Expr:
    def sample(part: Node) -> Node | None:
        if isinstance(part, Aggregate):
            return part
        return Aggregate("last", (part,)) if part in stream.reads else None

    return tree.rewrite(value, sample)


def _result(subquery: Subquery, value: Expr, operand: Expr | None) -> Expr:
    if aggregates_in(value):
        if operand:
            return Op(subquery.op, (operand, value))
        if subquery.mode == "exists":
            return Op("is not", (value, Constant(None))) if subquery.select.having else Constant(True)
        return value
    if subquery.mode == "exists":
        return Op(">", (_ROWS, Constant(0)))
    if not operand:
        rows = Aggregate("count", (value,), distinct=True) if subquery.select.distinct else _ROWS
        return Case(None, ((Op("=", (rows, Constant(1))), Aggregate("last", (value,))),), None)
    if subquery.mode == "all":
        return Op(
            "not", (_result(replace(subquery, mode="any", op=_OPPOSITES[subquery.op]), value, operand),)
        )
    if subquery.op == "=":
        return Op("holds", (Aggregate(" tally", (value,)), operand))
    ends = {"<": ["max"], "<=": ["max"], ">": ["min"], ">=": ["min"], "!=": ["min", "max"]}[subquery.op]
    reaches = Op("or", tuple(Op(subquery.op, (operand, Aggregate(end, (value,)))) for end in ends))
    has_no_null = Op("=", (Aggregate("count", (value,)), _ROWS))
    empty = Op("=", (_ROWS, Constant(0)))
    return Case(None, ((empty, Constant(False)), (Op("or", (reaches, has_no_null)), reaches)), None)
