"""Finds how far apart in time the two sides of a join may be, from the DATEDIFF conditions in its ON."""

from math import ceil, inf

from sidecar.language.binder import Binder
from sidecar.language.constants import constant_of
from sidecar.language.errors import QueryError
from sidecar.language.event_windows import LONGEST, unit_length
from sidecar.language.plan import Interval
from sidecar.language.scope import Relation
from sidecar.language.tree import Call, Expr, Join, Name, Op, conjuncts, walk

_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def compares_times(join: Join, names: set[str]) -> bool:
    calls = (found for found in walk(join.on) if _is_datediff(found))
    args = (arg for call in calls for arg in call.args[1:])  # type: ignore[attr-defined]
    folded = set(map(str.casefold, names))
    return any(isinstance(arg, Name) and str(arg.path[-1]).casefold() in folded for arg in args)


def time_bounds(join: Join, binder: Binder, right: Relation) -> Interval:
    least, most, slack = -inf, inf, 0
    for condition in map(_constant_last, conjuncts(join.on)):
        if not isinstance(condition, Op) or not (counts := _counts(condition)):
            continue
        call, (low, high) = condition.args[0], counts
        if isinstance(call, Call) and call.name.lower() == "abs" and len(call.args) == 1:
            call, low = call.args[0], -high
        if not isinstance(call, Call) or not _is_datediff(call):
            continue
        start, end = map(binder.named_relation, call.args[1:])
        if start and end and (start is right) != (end is right):
            unit = unit_length(call.args[0])
            low, high = (low, high) if end is right else (-high, -low)
            least, most, slack = max(least, low * unit), min(most, high * unit), max(slack, ceil(unit) - 1)
    if not -LONGEST < least <= most < LONGEST:
        example = f"DATEDIFF(second, {binder.scope.relations[0].names[0]}, {right.names[0]}) BETWEEN 0 AND 30"
        raise QueryError(
            f"a join of two streams needs a bound on both sides in ON, such as {example}", join.at
        )
    return Interval(int(least), ceil(most), slack)


def _constant_last(condition: Expr) -> Expr:
    match condition:
        case Op(op, (left, right)) if op in _MIRRORED and type(constant_of(left)) in (int, float):
            return Op(_MIRRORED[op], (right, left))
    return condition


def _is_datediff(expr: object) -> bool:
    return isinstance(expr, Call) and expr.name.lower() == "datediff" and len(expr.args) == 3


def _counts(condition: Op) -> tuple[float, float] | None:
    args: tuple[Expr, ...] = condition.args[1:]
    limits = [constant_of(arg) for arg in args]
    if not limits or not all(type(limit) in (int, float) for limit in limits):
        return None
    ranges = {
        "between": (min(limits), max(limits)),
        "in": (min(limits), max(limits)),
        "=": (limits[0], limits[0]),
        "<=": (-inf, limits[0]),
        "<": (-inf, limits[0]),
        ">=": (limits[0], inf),
        ">": (limits[0], inf),
    }
    return ranges.get(condition.op)
