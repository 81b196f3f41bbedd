"""Arguments that must be known when the query is loaded."""

import operator
from typing import Any

import msgspec

from sidecar.functions.table import VARYING
from sidecar.language.errors import QueryError
from sidecar.language.plan import Folded
from sidecar.language.tree import Call, Constant, Expr, Op, Period
from sidecar.values import Value

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def constant_of(expr: Expr) -> Any:
    """The value of an expression that reads no record, or else `VARYING`."""
    match expr:
        case Constant(value):
            return value
        case Folded(json):
            return msgspec.json.decode(json)
        case Period(months, millis):
            return {"months": months, "millis": millis} if months else millis
        case Op("array", args):
            items = [constant_of(arg) for arg in args]
            return VARYING if VARYING in items else items
        case Op(op, (first, second)) if op in _ARITHMETIC:
            left, right = constant_of(first), constant_of(second)
            if {type(left), type(right)} <= {int, float} and 1e-100 < abs(right) < 2**31 > abs(left):
                return _ARITHMETIC[op](left, right)
    return VARYING


def as_expr(value: Value) -> Expr:
    return Folded(msgspec.json.encode(value)) if isinstance(value, list | dict) else Constant(value)


def whole_constant(expr: Expr, what: str, least: int | None = 0) -> int:
    value = constant_of(expr)
    if type(value) is not int or abs(value) >= 2**53 or (least is not None and value < least):
        bound = "" if least is None else f", {least} or more"
        raise QueryError(f"{what} must be a whole number{bound}", expr.at)
    return value


def check_arity(call: Call, least: int, most: int | None, usage: str) -> None:
    if len(call.args) < least or (most is not None and len(call.args) > most):
        raise QueryError(f"wrong number of arguments; write {usage}", call.at)


def check_plain(call: Call) -> None:
    if call.distinct or call.filter or call.over:
        raise QueryError(f"{call.name} takes no DISTINCT, FILTER or OVER", call.at)


def period_of(expr: Expr) -> Period:
    seconds = None if isinstance(expr, Period) else constant_of(expr)
    period = (
        Period(0, round(seconds * 1000))
        if seconds and type(seconds) in (int, float) and abs(seconds) < 4e9
        else expr
    )
    if not isinstance(period, Period) or (period.months <= 0 and period.millis <= 0):
        raise QueryError("a period of at least 1 msec is needed here, such as 10 sec", expr.at)
    return period
