"""Java's Math. The functions that SQL shares are with SQL's."""

import math

from sidecar.functions.sql_math import sign
from sidecar.functions.table import built_in, built_in_constants
from sidecar.values import Number

built_in_constants(__name__, "π and e.", {"Math.PI": math.pi, "Math.E": math.e})


def clamp(number: int, bits: int) -> int:
    return max(-(1 << bits - 1), min(number, (1 << bits - 1) - 1))


def fitting(number: int, bits: int) -> int:
    if number != clamp(number, bits):
        raise ValueError(f"{number} does not fit in {bits} bits")
    return number


@built_in("Math.round")
def round_to_long(x: Number) -> int:
    """The nearest integer, with halves upward."""
    below = math.floor(x)
    return clamp(below + (x - below >= 0.5), 64)


@built_in("Math.rint")
def rint(x: float) -> float:
    """The nearest whole float, with halves to the even one."""
    return round(x, 0)


@built_in("Math.floor")
def floor(x: float) -> float:
    """Rounded down, as a float."""
    return float(math.floor(x))


@built_in("Math.ceil")
def ceil(x: float) -> float:
    """Rounded up, as a float."""
    return float(math.ceil(x))


@built_in("Math.signum")
def signum(x: float) -> float:
    """-1.0, 0.0 or 1.0."""
    return float(sign(x))


def _widened(result: Number, a: Number, b: Number) -> Number:
    return result if type(a) is type(b) else float(result)


@built_in("Math.max", "Integer.max", "Long.max", "Double.max")
def larger(a: Number, b: Number) -> Number:
    """The larger; a float if either is."""
    return _widened(max(a, b), a, b)


@built_in("Math.min", "Integer.min", "Long.min", "Double.min")
def smaller(a: Number, b: Number) -> Number:
    """The smaller; a float if either is."""
    return _widened(min(a, b), a, b)


@built_in("Math.hypot")
def hypot(x: float, y: float) -> float:
    """The distance of a point from the origin."""
    return math.hypot(x, y)


@built_in("Math.copySign")
def copy_sign(x: float, y: float) -> float:
    """`x` with the sign of `y`."""
    return math.copysign(x, y)


@built_in("Math.IEEEremainder")
def ieee_remainder(x: float, y: float) -> float:
    """`x` less the nearest multiple of `y`."""
    return math.remainder(x, y)


@built_in("Math.floorDiv")
def floor_div(x: int, y: int) -> int:
    """The quotient, rounded down."""
    return x // y


@built_in("Math.floorMod")
def floor_mod(x: int, y: int) -> int:
    """The remainder, with the sign of `y`."""
    return x % y


@built_in("Math.addExact")
def add_exact(x: int, y: int) -> int:
    """The sum; NULL beyond 64 bits."""
    return fitting(x + y, 64)


@built_in("Math.subtractExact")
def subtract_exact(x: int, y: int) -> int:
    """The difference; NULL beyond 64 bits."""
    return fitting(x - y, 64)


@built_in("Math.multiplyExact")
def multiply_exact(x: int, y: int) -> int:
    """The product; NULL beyond 64 bits."""
    return fitting(x * y, 64)


@built_in("Math.toIntExact")
def to_int_exact(x: int) -> int:
    """The same number; NULL beyond 32 bits."""
    return fitting(x, 32)
