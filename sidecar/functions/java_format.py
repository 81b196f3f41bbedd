"""Java's formatters."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from sidecar.functions.date_patterns import date_format
from sidecar.functions.java_strings import Locale
from sidecar.functions.java_text import code_points, code_units, java_text
from sidecar.functions.parameters import check_length, from_text
from sidecar.functions.table import built_in
from sidecar.functions.timestamps import Date, as_date
from sidecar.values import Number, Record, Value, to_number

_SPECIFIER = re.compile(r"%(?:([1-9]\d*)\$)?([-#+ 0,(<]*)(\d*)(?:\.(\d+))?([tT].|.?)")
_TIME_PATTERNS = {
    "H": "HH", "I": "hh", "k": "H", "l": "h", "M": "mm", "S": "ss", "L": "SSS", "z": "Z", "Z": "z",
    "B": "MMMM", "b": "MMM", "h": "MMM", "A": "EEEE", "a": "EEE", "Y": "yyyy", "y": "yy", "j": "DDD",
    "m": "MM", "d": "dd", "e": "d", "R": "HH:mm", "T": "HH:mm:ss", "r": "hh:mm:ss a", "D": "MM/dd/yy",
    "F": "yyyy-MM-dd", "c": "EEE MMM dd HH:mm:ss z yyyy",
}  # fmt: skip
_CONVERSIONS = {*"sSbBcCdoxXfeEgGn%", *(t + letter for t in "tT" for letter in _TIME_PATTERNS)}
_DECIMAL_PATTERN = re.compile(r"([^#0,.;']*)([#,]*[0,]*)(?:\.(0*)(#*))?([^#0,.;'E]*)")
_DEFAULT_DATE_PATTERN = "M/d/yy, h:mm a"


@dataclass(frozen=True, slots=True)
class _Specifier:
    argument: int
    flags: str
    width: int
    precision: int | None
    conversion: str

    def render(self, value: Value) -> str:
        kind = self.conversion[0].lower()
        text = (
            self._number(value, kind) if kind in "doxfeg" and value is not None else self._text(value, kind)
        )
        fill = " " * (self.width - len(code_units(text)))
        text = text + fill if "-" in self.flags else fill + text
        return text.upper() if self.conversion[0].isupper() else text

    def _text(self, value: Value, kind: str) -> str:
        if kind == "b":
            value = value is not None and value is not False
        elif kind == "c" and type(value) is int:
            value = chr(value)
        elif kind == "t" and value is not None:
            value = date_format(_TIME_PATTERNS[self.conversion[1]]).format(_date(value))
        return code_points(code_units(java_text(value))[: self.precision])

    def _number(self, value: Value, kind: str) -> str:
        number = to_number(value)
        if number is None or (kind in "dox" and number != int(number)):
            raise ValueError(f"{value!r:.80} does not suit %{self.conversion}")
        before = after = ""
        if kind in "ox":
            digits = format(int(number) % 2**64, kind)
            before = {"o": "0", "x": "0x"}[kind] if "#" in self.flags else ""
        else:
            digits = self._digits(abs(number), kind)
            if repr(number).startswith("-"):
                before, after = ("(", ")") if "(" in self.flags else ("-", "")
            else:
                before = next((flag for flag in "+ " if flag in self.flags), "")
        zeros = self.width - len(before + after) if "0" in self.flags else 0
        return before + digits.rjust(zeros, "0") + after

    def _digits(self, number: Number, kind: str) -> str:
        from decimal import ROUND_HALF_UP, Decimal, localcontext

        grouping = "," if "," in self.flags else ""
        places = 0 if kind == "d" else 6 if self.precision is None else self.precision
        with localcontext(rounding=ROUND_HALF_UP):  # Java rounds the shortest decimal, not the binary value
            written = Decimal(repr(number))
            if kind == "g":
                places = max(places, 1) - 1
                magnitude = Decimal(f"{written:.{places}e}").adjusted() if number else 0
                kind, places = ("f", places - magnitude) if -4 <= magnitude <= places else ("e", places)
            if kind != "e":
                return f"{written:{grouping}.{places}f}"
            digits, _, exponent = f"{written:.{places}e}".partition("e")
            return f"{digits}e{int(exponent) if number else 0:+03}"


@lru_cache(maxsize=256)
def _parse_format(pattern: str) -> list[str | _Specifier]:
    parts: list[str | _Specifier] = []
    end, next_argument, argument = 0, 0, 0
    for found in _SPECIFIER.finditer(pattern):
        position, flags, width, precision, conversion = found.groups("")
        if conversion not in _CONVERSIONS:
            raise ValueError(
                f"bad format {pattern!r:.200}: {found[0]} means nothing; write %% for a percent sign"
            )
        check_length(max(int(width or 0), int(precision or 0)))
        parts.append(pattern[end : found.start()])
        end = found.end()
        if conversion in ("%", "n"):
            parts.append("%" if conversion == "%" else "\n")
            continue
        if position:
            argument = int(position) - 1
        elif "<" not in flags:
            argument, next_argument = next_argument, next_argument + 1
        parts.append(
            _Specifier(argument, flags, int(width or 0), int(precision) if precision else None, conversion)
        )
    return [*parts, pattern[end:]]


type Format = Annotated[list[str | _Specifier], from_text(_parse_format)]


@built_in("String.format", ".formatted")
def string_format(format: Format, *values: Value) -> str:
    """Java's `%s`, `%,d`, `%.2f`, `%tF` and the rest, for the values or for one array such as `{a, b}`."""
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    pieces, length = [], 0
    for part in format:
        pieces.append(part if isinstance(part, str) else part.render(items[part.argument]))
        check_length(length := length + len(pieces[-1]))
    return "".join(pieces)


def _decimal_format(pattern: str, number: Number) -> str:
    found = _DECIMAL_PATTERN.fullmatch(pattern)
    if not found:
        raise ValueError(f"bad number pattern {pattern!r:.200}; write it like '#,##0.00'")
    prefix, whole_pattern, zeros, optional, suffix = found.groups("")
    scaled = abs(number) * (100 if "%" in prefix + suffix else 1)
    whole, _, fraction = f"{scaled:.{len(zeros + optional)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(len(zeros), "0")
    fewest_digits = whole_pattern.count("0") or int(bool(whole_pattern and not zeros) or not fraction)
    whole = whole.lstrip("0").rjust(fewest_digits, "0")
    if "," in whole_pattern:
        whole = re.sub(rf"(?<=\d)(?=(?:\d{{{len(whole_pattern.rpartition(',')[2]) or 3}}})+$)", ",", whole)
    return "-" * (number < 0) + prefix + whole + ("." + fraction if fraction else "") + suffix


def _checked(key: str, check: Any) -> Any:
    """A formatter is a map that holds its pattern, so that it is a value like any other."""

    def formatter(pattern: str) -> Record:
        check(pattern)
        return {key: pattern}

    return from_text(formatter)


type _DateFormatter = Annotated[Record, _checked("date_pattern", date_format)]
type _NumberFormatter = Annotated[Record, _checked("number_pattern", lambda text: _decimal_format(text, 0))]


@built_in("new SimpleDateFormat")
def new_date_format(pattern: _DateFormatter, locale: Locale = "ROOT") -> Record:
    """A formatter for a Java date pattern, in UTC."""
    return pattern


@built_in("new DecimalFormat")
def new_decimal_format(pattern: _NumberFormatter) -> Record:
    """A formatter for a pattern such as `#,##0.00` or `0.0%`."""
    return pattern


def _date(value: Value) -> Date:
    if (time := as_date(value)) is None:
        raise ValueError(f"{value!r:.80} is not a date")
    return time


@built_in(".format", probe=0)
def format_method(subject: Record | Number | str, other: str | Number = _DEFAULT_DATE_PATTERN) -> str:
    """`formatter.format(value)`, or `date.format([pattern])`."""
    match subject, other:
        case ({"date_pattern": str(pattern)}, time) | (time, {"date_pattern": str(pattern)} | str(pattern)):
            return date_format(pattern).format(_date(time))
        case {"number_pattern": str(pattern)}, _ if (number := to_number(other)) is not None:
            return _decimal_format(pattern, number)
    raise ValueError("format takes a formatter and a value, or a date and a pattern")


@built_in(".parse")
def parse_method(formatter: Record, text: str) -> int:
    """The date that a `SimpleDateFormat` reads from the text."""
    return date_format(formatter["date_pattern"]).parse(text)
