"""Timestamps travel as text, so whatever is compared with one is first written the same way."""

from dataclasses import replace

from sidecar.functions.timestamps import format_timestamp, parse_timestamp
from sidecar.language.errors import QueryError
from sidecar.language.plan import Aggregate, Field, Invoke
from sidecar.language.scope import Scope
from sidecar.language.tree import Cast, Constant, Expr, Op

COMPARISONS = {"=", "!=", "<", "<=", ">", ">=", "between", "not between", "in"}
_MAKE_TIMES = {
    "dateadd", "timestampadd", "datetrunc", "date_trunc", "date_add", "date_sub",
    "datetimefromparts", "to_timestamp", "from_unixtime",
}  # fmt: skip


def is_time(bound: Expr, scope: Scope) -> bool:
    match bound:
        case Op("timestamp") | Cast(to="datetime"):
            return True
        case Invoke(function):
            return function.name.lower() in _MAKE_TIMES
        case Aggregate("min" | "max", (value,)) | Aggregate("minby" | "maxby" | " last by", (_, value)):
            return is_time(value, scope)
        case Field(source, path):
            return any(
                (relation.source, relation.prefix) == (source, path[:-1]) and path[-1:] == (name,)
                for relation in scope.relations
                for name, holds_time in (relation.columns or {}).items()
                if holds_time
            )
    return False


def compare_as_times(comparison: Op, scope: Scope) -> Op:
    if not any(is_time(arg, scope) for arg in comparison.args):
        return comparison
    return replace(comparison, args=tuple(_as_timestamp(arg, scope) for arg in comparison.args))


def _as_timestamp(bound: Expr, scope: Scope) -> Expr:
    if not isinstance(bound, Constant) or bound.value is None:
        return bound if is_time(bound, scope) else Cast(bound, "datetime")
    if (time := parse_timestamp(bound.value)) is None:
        raise QueryError(
            f"{bound.value!r} is compared with a time; write it as '2026-01-31T09:00:00Z'", bound.at
        )
    return Constant(format_timestamp(time))
