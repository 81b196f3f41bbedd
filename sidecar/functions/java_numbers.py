"""Java's number classes."""

import re
import struct
import sys
from typing import Annotated

from sidecar.functions.java_math import clamp, fitting
from sidecar.functions.java_text import java_text
from sidecar.functions.sql_math import round_decimal
from sidecar.functions.table import built_in, built_in_constants
from sidecar.values import Number, Value, to_float

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_INTEGER = re.compile(r"[+-]?[^\W_]{1,100}")
_ROUNDING_MODES = ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN")

type Radix = Annotated[int, lambda value: value if type(value) is int and 2 <= value <= 36 else None]
type RoundingMode = Annotated[str, lambda value: f"ROUND_{value}" if value in _ROUNDING_MODES else None]


def _wrapped(number: int, bits: int) -> int:
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _in_radix(number: int, radix: int) -> str:
    if number < 0:
        return "-" + _in_radix(-number, radix)
    rest, last = divmod(number, radix)
    return (_in_radix(rest, radix) if rest else "") + _DIGITS[last]


def _define_unsigned_text(name: str, bits: int, radix: int) -> None:
    @built_in(name, description="The digits in that base, with negative numbers in two's complement.")
    def unsigned_text(x: int) -> str:
        return _in_radix(x % (1 << bits) if x < 0 else x, radix)


def _define_integer_class(name: str, primitive: str, bits: int) -> None:
    limits = {f"{name}.MIN_VALUE": -(1 << bits - 1), f"{name}.MAX_VALUE": (1 << bits - 1) - 1}
    built_in_constants(__name__, "The type's limits.", limits)

    @built_in(f"{name}.parse{primitive.title()}", f"{name}.valueOf", f"new {name}")
    def parse(text: str, radix: Radix = 10) -> int:
        """The integer that the text spells. NULL if it is anything else, or too large for the type."""
        if not _INTEGER.fullmatch(text) or any(int(digit, 36) >= radix for digit in text.lstrip("+-")):
            raise ValueError(f"{text!r:.80} is not an integer")
        return fitting(int(text, radix), bits)

    @built_in(f".{primitive}Value")
    def narrowed(x: Number) -> int:
        """Without its fraction, and narrowed as a Java cast does."""
        return _wrapped(x if isinstance(x, int) else clamp(int(x), max(bits, 32)), bits)

    if bits < 32:
        return

    @built_in(f"{name}.decode")
    def decode(text: str) -> int:
        """An integer in decimal, in hexadecimal after `0x` or `#`, or in octal after `0`."""
        found = re.fullmatch(r"([+-]?)(0[xX]|#|0(?=.)|)(\w*)", text)
        sign, prefix, digits = found.groups() if found else ("", "", "")
        return parse(sign + digits, {"": 10, "0": 8}.get(prefix, 16))

    @built_in(f"{name}.bitCount")
    def bit_count(x: int) -> int:
        """The number of bits that are set."""
        return (x % (1 << bits)).bit_count()

    for base, radix in (("Hex", 16), ("Octal", 8), ("Binary", 2)):
        _define_unsigned_text(f"{name}.to{base}String", bits, radix)


_define_integer_class("Integer", "int", 32)
_define_integer_class("Long", "long", 64)
_define_integer_class("Short", "short", 16)
_define_integer_class("Byte", "byte", 8)
built_in_constants(
    __name__,
    "The type's limits.",
    {
        "Double.MIN_VALUE": 5e-324,
        "Double.MAX_VALUE": sys.float_info.max,
        "Float.MIN_VALUE": 2.0**-149,
        "Float.MAX_VALUE": (2 - 2.0**-23) * 2.0**127,
    },
)
built_in_constants(__name__, "True and false.", {"Boolean.TRUE": True, "Boolean.FALSE": False})


@built_in("Integer.toString", "Long.toString")
def integer_text(x: int, radix: Radix = 10) -> str:
    """The integer's digits."""
    return _in_radix(x, radix)


@built_in("Double.parseDouble", "Double.valueOf", "new Double", ".doubleValue")
def parse_double(text: str) -> float:
    """The float that the text spells, with spaces around it or not."""
    number = to_float(re.sub("[dDfF]$", "", text.strip()))
    if number is None:
        raise ValueError(f"{text!r:.80} is not a number")
    return number


@built_in("Float.parseFloat", "Float.valueOf", "new Float", ".floatValue")
def parse_float(text: str) -> float:
    """The same, rounded to 32 bits."""
    return _single(parse_double(text))


def _single(x: float) -> float:
    return float(struct.unpack("<f", struct.pack("<f", x))[0])


@built_in("Double.toString")
def double_text(x: float) -> str:
    """As Java writes a double: `34.5`, `1.0E7`."""
    return java_text(x)


@built_in("Float.toString")
def float_text(x: float) -> str:
    """The same with only the digits that 32 bits need."""
    candidates = (float(f"{_single(x):.{digits}e}") for digits in range(9))
    return java_text(next(short for short in candidates if _single(short) == _single(x)))


@built_in("Double.isNaN", "Double.isInfinite", ".isNaN", ".isInfinite")
def is_not_finite(x: float) -> bool:
    """False for any number: what would be NaN or infinite is NULL already."""
    return False


@built_in("Boolean.parseBoolean", "Boolean.valueOf", "new Boolean", ".booleanValue")
def parse_boolean(text: Value) -> bool:
    """True for `true` in any case, and false for everything else."""
    return java_text(text).lower() == "true"


@built_in("new BigDecimal", "BigDecimal.valueOf")
def big_decimal(x: Number) -> Number:
    """The number itself, for `setScale`."""
    return x


@built_in(".setScale")
def set_scale(x: float, digits: int, mode: RoundingMode) -> float:
    """Rounded to that many decimal places."""
    return round_decimal(x, digits, mode)


for _prefix in ("RoundingMode.", "BigDecimal.ROUND_"):
    built_in_constants(__name__, "A mode for `setScale`.", {_prefix + mode: mode for mode in _ROUNDING_MODES})
