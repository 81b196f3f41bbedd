"""What a value is, and the rules for untidy ones. Every part of a query gets these rules from here."""

import enum
from collections.abc import Callable, Hashable, Sequence
from math import isfinite
from typing import Any

import msgspec

type Number = int | float
type Value = str | int | float | bool | list[Value] | dict[str, Value] | None
"""Floats are finite and text is valid Unicode: `clean` makes it so at the door."""
type Record = dict[str, Any]

MISSING = msgspec.UNSET
"""A field that the record lacks, as opposed to one that holds null."""

_WIRE_INTEGERS = range(-(2**63), 2**64)


class Kind(enum.Enum):
    """What is known of a value before it is seen."""

    STRING = "string"
    NUMBER = "number"
    BOOLEAN = "boolean"
    ANY = "any"


def clean(value: object) -> Value:
    """Turn whatever a decoder or a plugin produced into a `Value`."""
    match value:
        case str() | bool() | None:
            return value
        case int():
            return value if value in _WIRE_INTEGERS else finite(value)
        case float():
            return value if isfinite(value) else None
        case bytes():
            return value.decode(errors="replace")
        case dict():
            return {to_text(clean(key)) or "": clean(item) for key, item in value.items()}
        case list() | tuple():
            return [clean(item) for item in value]
    return None


def finite(number: Number) -> Number | None:
    """Bring a computed number into the range that every output can carry."""
    if type(number) is int:
        if number in _WIRE_INTEGERS:
            return number
        return float(number) if number.bit_length() < 1024 else None
    return number if isfinite(number) else None


def to_number(value: Any) -> Number | None:
    """A number, or a string that is wholly a number, as that number."""
    kind = type(value)
    if kind is not str:
        return value if kind is int or kind is float else None
    # Rules out what float() would also take: spaces, underscores, "nan" and other scripts' digits.
    if value.strip("0123456789.+-eE") or value == "-":
        return None
    try:
        if "." in value or "e" in value or "E" in value:
            number = float(value)
            return number if isfinite(number) else None
        return int(value) if len(value) < 19 else finite(int(value))
    except ValueError:
        return None


def to_text(value: Any) -> str | None:
    """A value as text: strings as they are, the rest as JSON."""
    if type(value) is str or value is None:
        return value
    return msgspec.json.encode(value).decode()


def to_integer(value: Any) -> int | None:
    number = to_number(value)
    return None if number is None or int(number) not in _WIRE_INTEGERS else int(number)


def to_float(value: Any) -> float | None:
    number = to_number(value)
    return None if number is None else float(number)


def to_boolean(value: Any) -> bool | None:
    if type(value) is str:
        return {"true": True, "false": False}.get(value.lower())
    return value if type(value) is bool else None


def order_key(value: Any) -> tuple[Any, ...]:
    """Sorts any values: NULL, booleans, numbers and numeric strings, other strings, containers."""
    if type(value) is float or type(value) is int:
        return (2, value)
    if (number := to_number(value)) is not None:
        return (2, number)
    if value is None:
        return (0, 0)
    if type(value) is bool:
        return (1, value)
    return (3, value) if type(value) is str else (4, msgspec.json.encode(value, order="sorted"))


def sort_rows[T](rows: list[T], values: Callable[[T], Sequence[Any]], descending: Sequence[bool]) -> list[T]:
    """Sort in place, stably, by several values that each have a direction."""
    for index in reversed(range(len(descending))):
        rows.sort(key=lambda row: order_key(values(row)[index]), reverse=descending[index])
    return rows


def equality_key(value: Any) -> Hashable:
    """The same for any two values that `=` could find equal, such as `200` and `"200"`."""
    if type(value) is int:
        return value
    number = to_number(value)
    return group_key(value) if number is None else number


def group_key(value: Any) -> Hashable:
    """A hashable stand-in that keeps `true` apart from `1`. `key_value` is its inverse."""
    kind = type(value)
    if kind is bool or kind is list or kind is dict:
        return msgspec.json.encode(value, order="sorted")
    return value  # type: ignore[no-any-return]


def key_value(key: Any) -> Any:
    return msgspec.json.decode(key) if type(key) is bytes else key
