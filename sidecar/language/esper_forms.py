"""What only Esper writes, or means its own way, put in terms that the binder knows."""

from dataclasses import replace
from functools import reduce

from sidecar.functions.table import find_aggregate, find_function
from sidecar.language.aggregate_calls import builtin_aggregate
from sidecar.language.binder import Binder
from sidecar.language.constants import check_arity, check_plain
from sidecar.language.errors import QueryError
from sidecar.language.tree import Call, Constant, Expr, Method, Name, Node, Op, Subquery, walk

_CLASSES = {"string": "String", "boolean": "Boolean", "map": "Map", "list": "List"}
_CLASSES |= dict.fromkeys(("long", "int", "integer", "short", "byte"), "Long")
_CLASSES |= dict.fromkeys(("double", "float"), "Double")
_ENUMERATING = {
    "average",
    "min",
    "max",
    "take",
    "takeLast",
    "mostFrequent",
    "leastFrequent",
    "orderBy",
    "orderByDesc",
}
_ENUMERATING |= {"countOf", "sumOf", "firstOf", "lastOf", "distinctOf", "reverse"}


def is_aggregate(call: Call) -> bool:
    return bool(builtin_aggregate(call) or (not find_function(call.name) and find_aggregate(call.name)))


def has_aggregate(written: object) -> bool:
    return any(isinstance(found, Call) and is_aggregate(found) for found in walk(written))


def bind_esper_form(binder: Binder, expr: Node) -> Expr | None:
    plain = _call(expr) if isinstance(expr, Call) else _enumeration(expr)
    return plain and binder.bind(plain)


def _call(call: Call) -> Expr | None:
    match name := call.name.lower():
        case "min" | "max" if not builtin_aggregate(call):
            check_plain(call)
            check_arity(call, 2, 30, f"{name}(a, b, …), with at most 30 values")
            return reduce(lambda left, right: Call(f"Math.{name}", (left, right), at=call.at), call.args)
        case "instanceof":
            check_plain(call)
            check_arity(call, 2, None, "instanceof(x, type, …)")
            classes = (Constant(found) for written in call.args[1:] for found in _classes(written))
            return Op("in", (Call("coalesce", (Call("typeof", call.args[:1]), Constant(""))), *classes))
        case "grouping_id":
            check_plain(call)
            check_arity(call, 1, 16, "grouping_id(key, …)")
            bits: list[Expr] = [Call("grouping", (key,), at=key.at) for key in call.args]
            return reduce(lambda high, low: Op("+", (Op("*", (high, Constant(2))), low)), bits)
        case "leaving" | "istream":
            raise QueryError(
                f"{name}() is not supported; SELECT rstream gives the events that leave", call.at
            )
    return None


def _classes(written: Expr) -> list[str]:
    name = str(written.path[-1]).lower() if isinstance(written, Name) else ""
    if name != "number" and name not in _CLASSES:
        raise QueryError(f"a type is needed here: number, {', '.join(_CLASSES)}", written.at)
    return ["Long", "Double"] if name == "number" else [_CLASSES[name]]


def _enumeration(expr: Node) -> Expr | None:
    """`(SELECT v FROM …).sumOf()` runs over all of the subquery's rows."""
    if not isinstance(expr, Method) or expr.name not in _ENUMERATING:
        return None
    subquery = expr.receiver
    if not isinstance(subquery, Subquery) or subquery.mode != "scalar":
        return None
    first, *others = subquery.select.columns
    if others or has_aggregate(first):
        return None
    rows = Call("coalesce", (Call("window", (first.expr,), subquery.select.distinct), Op("array", ())))
    select = replace(subquery.select, columns=(replace(first, expr=rows),))
    return replace(expr, receiver=replace(subquery, select=select))
