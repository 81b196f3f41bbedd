"""SQL numbers and comparisons."""

import math
from collections.abc import Callable

from sidecar.functions.table import built_in
from sidecar.values import Number, Value, group_key, order_key, to_number

_MOST_DIGITS = 400


def round_decimal(number: Number, digits: int, mode: str) -> Number:
    """Rounds the number as it is written, so that 2.675 gives 2.68 though its float is a little less."""
    import decimal

    step = decimal.Decimal(1).scaleb(-max(-_MOST_DIGITS, min(digits, _MOST_DIGITS)))
    context = decimal.Context(prec=3 * _MOST_DIGITS, rounding=mode)
    return type(number)(context.quantize(decimal.Decimal(repr(number)), step)) + 0  # not -0.0


@built_in("abs", "Math.abs")
def absolute(x: Number) -> Number:
    """Without its sign."""
    return abs(x)


@built_in("sign", "Integer.signum", "Long.signum")
def sign(x: Number) -> int:
    """-1, 0 or 1."""
    return (x > 0) - (x < 0)


@built_in("ceiling", "ceil")
def ceiling(x: Number) -> Number:
    """Rounded up."""
    return type(x)(math.ceil(x))


@built_in("floor")
def floor(x: Number) -> Number:
    """Rounded down."""
    return type(x)(math.floor(x))


@built_in("round")
def round_half_up(x: Number, digits: int = 0) -> Number:
    """Rounded to that many decimal places, with halves away from zero."""
    return round_decimal(x, digits, "ROUND_HALF_UP")


@built_in("trunc", "truncate")
def trunc(x: Number, digits: int = 0) -> Number:
    """Cut to that many decimal places."""
    return round_decimal(x, digits, "ROUND_DOWN")


@built_in("mod")
def mod(x: Number, y: Number) -> Number:
    """The remainder, with the sign of `x`."""
    return sign(x) * (abs(x) % abs(y))


@built_in("power", "pow", "Math.pow")
def power(x: float, y: float) -> float:
    """`x` to the power `y`."""
    return math.pow(x, y)


@built_in("square")
def square(x: Number) -> Number:
    """`x` times itself."""
    return x * x


@built_in("atan2", "Math.atan2")
def atan2(y: float, x: float) -> float:
    """The angle of a point, in radians."""
    return math.atan2(y, x)


@built_in("pi")
def pi() -> float:
    """π."""
    return math.pi


def _define(compute: Callable[[float], float], summary: str, *names: str) -> None:
    @built_in(*names, description=summary)
    def of_float(x: float) -> float:
        return compute(x)


_define(math.sqrt, "The square root.", "sqrt", "Math.sqrt")
_define(math.cbrt, "The cube root.", "cbrt", "Math.cbrt")
_define(math.exp, "e to the power `x`.", "exp", "Math.exp")
_define(math.expm1, "The same, less 1.", "Math.expm1")
_define(math.log, "The natural logarithm.", "log", "ln", "Math.log")
_define(math.log1p, "That of `1 + x`.", "Math.log1p")
_define(math.log10, "The logarithm to base 10.", "log10", "Math.log10")
_define(math.log2, "The logarithm to base 2.", "log2")
_define(math.degrees, "Radians as degrees.", "degrees", "Math.toDegrees")
_define(math.radians, "Degrees as radians.", "radians", "Math.toRadians")
for _ratio in (
    math.sin,
    math.cos,
    math.tan,
    math.asin,
    math.acos,
    math.atan,
    math.sinh,
    math.cosh,
    math.tanh,
):
    _define(_ratio, "Trigonometry, in radians.", _ratio.__name__, f"Math.{_ratio.__name__}")


def same(a: Value, b: Value) -> bool:
    """Equality under the value rules: a numeric string equals its number, but not another spelling of it."""
    if (type(a) is str) != (type(b) is str) and (number := to_number(a)) is not None:
        return number == to_number(b)
    return group_key(a) == group_key(b)


@built_in("nullif")
def nullif(value: Value, unwanted: Value) -> Value:
    """NULL if the two are equal, or else the first."""
    return None if same(value, unwanted) else value


@built_in("greatest")
def greatest(first: Value, *others: Value) -> Value:
    """The largest that is not NULL."""
    return max((value for value in (first, *others) if value is not None), key=order_key, default=None)


@built_in("least")
def least(first: Value, *others: Value) -> Value:
    """The smallest that is not NULL."""
    return min((value for value in (first, *others) if value is not None), key=order_key, default=None)
