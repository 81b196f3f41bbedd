"""Checks a call of an aggregate, in any of the ways that people write one."""

from typing import TYPE_CHECKING, Any

from sidecar.aggregates.table import AGGREGATES, ALIASES
from sidecar.functions.table import find_aggregate
from sidecar.language.constants import check_arity, constant_of, period_of, whole_constant
from sidecar.language.errors import QueryError
from sidecar.language.plan import Aggregate
from sidecar.language.tree import Call, Constant, Expr, Op, Ordering, Period, Star, all_of

if TYPE_CHECKING:
    from sidecar.language.binder import Binder

BY_RANK = {"maxby", "minby", "maxbyever", "minbyever"}
_CONDITIONS = {
    "and",
    "or",
    "not",
    "=",
    "!=",
    "<",
    "<=",
    ">",
    ">=",
    "is",
    "is not",
    "like",
    "regexp",
    "between",
}


def builtin_aggregate(call: Call) -> str | None:
    name = call.name.lower()
    if name in {"min", "max"} and len(call.args) > 1 and not _is_condition(call.args[1]):
        return None
    return ALIASES.get(name) or (name if name in AGGREGATES else None)


def bind_aggregate(binder: Binder, call: Call, name: str) -> Aggregate:
    inner = binder.inside_aggregate(call)
    if call.over and name not in {"collecttop", "topone"}:
        raise QueryError(f"{call.name} takes no OVER; put the window in GROUP BY", call.at)
    name, args, parameters, extra = _arguments(inner, call, name)
    if call.distinct and (len(args) != 1 or call.args[:1] == (Star(),) or name.endswith("ever")):
        raise QueryError(f"DISTINCT does not apply to this use of {call.name}", call.at)
    only = all_of([inner.bind(condition) for condition in (*extra, call.filter) if condition])
    return Aggregate(name, args, parameters, call.distinct, only, at=call.at)


def _arguments(binder: Binder, call: Call, name: str) -> tuple[str, tuple[Expr, ...], Any, tuple[Expr, ...]]:
    """The aggregate to use, its arguments, its constant parameters, and any filter argument."""
    given = call.args
    if name not in AGGREGATES and (plugin := find_aggregate(name)):
        check_arity(
            call, plugin.min_args, plugin.max_args, f"{plugin.name} with {plugin.min_args} argument(s)"
        )
        args = tuple(map(binder.bind, given))
        try:
            plugin.check([constant_of(arg) for arg in args])
        except ValueError as error:
            raise QueryError(f"{plugin.name}: {error}", call.at) from None
        return name, (Op("array", args),), plugin, ()

    def takes(least: int, most: int) -> None:
        check_arity(call, least, most, AGGREGATES[name].signature)

    def value(index: int) -> Expr:
        return binder.record_or_value(given[index] if len(given) > index else Star(at=call.at))

    match name:
        case "count" | "countever":
            takes(1, 2)
            return name, (Constant(1) if given[0] == Star() else binder.bind(given[0]),), None, given[1:]
        case "percentile" | "percentiles":
            takes(2, 3)
            return name, (binder.bind(given[0]),), _shares(given[1], name == "percentiles"), given[2:]
        case "first" | "last" | "nth" if name == "nth" or (len(given) == 2 and not _is_condition(given[1])):
            takes(2, 2)
            if binder.event_time:
                raise QueryError(
                    f"{call.name} with an index depends on arrival order; use CollectTop", call.at
                )
            index = whole_constant(given[1], "the index")
            return " after first" if name == "first" else "nth", (value(0),), index, ()
        case "first" | "last" | "collect" if binder.event_time or name == "collect":
            takes(0, 2)
            name = {"first": "minby", "last": " last by"}.get(name, name)
            return name, (binder.time(call.at), value(0)), None, given[1:]
        case "first" | "last" | "firstever" | "lastever" | "window":
            takes(0, 2)
            return name, (value(0),), None, given[1:]
        case _ if name in BY_RANK:
            takes(1, 2)
            return name, (binder.bind(given[0]), value(1)), None, ()
        case "rate":
            takes(1, 2)
            period = period_of(given[0]) if isinstance(given[0], Constant) else given[0]
            if isinstance(period, Period) and period.millis and not period.months:
                return " recent rate", (Op("now", ()),), period.millis, given[1:]
            amount = Op("positive", (binder.bind(given[1]),)) if given[1:] else Constant(1)
            return name, (Op("array", (binder.bind(given[0]), amount)),), None, ()
        case "sorted":
            takes(1, 16)
            order = [item if isinstance(item, Ordering) else Ordering(item) for item in given]
            ranks = Op("array", tuple(binder.bind(item.expr) for item in order))
            return name, (ranks, value(len(given))), tuple(item.descending for item in order), ()
        case "collecttop" | "topone":
            takes(*(1, 1) if name == "collecttop" else (0, 0))
            over = call.over
            if not over or not over.order or over.partition or over.limit or over.when:
                raise QueryError(f"write {AGGREGATES[name].signature}", call.at)
            count = whole_constant(given[0], "the count", 1) if given else 1
            ranks = Op("array", tuple(binder.bind(item.expr) for item in over.order))
            return name, (ranks, value(1)), (count, tuple(item.descending for item in over.order)), ()
    takes(1, 2)
    return name, (binder.bind(given[0]),), None, given[1:]


def _shares(expr: Expr, several: bool) -> Any:
    value = constant_of(expr)
    shares = value if several and isinstance(value, list) else [value]
    if not shares or not all(type(share) in (int, float) and 0 <= share <= 100 for share in shares):
        raise QueryError("a percentile must be a number from 0 to 100", expr.at)
    return tuple(shares) if several else value


def _is_condition(expr: Expr) -> bool:
    return isinstance(expr, Op) and (expr.op in _CONDITIONS or "in" in expr.op.split())
