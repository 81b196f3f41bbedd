"""Everything that generated code can name. These are the slow, general forms of what it inlines."""

import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from math import fmod, inf
from typing import Any

import msgspec
from sortedcontainers import SortedList

from sidecar import values
from sidecar.aggregates import results, state
from sidecar.engine.context import Context
from sidecar.functions.timestamps import format_timestamp, parse_timestamp
from sidecar.records.batch import Path
from sidecar.records.projection import dig
from sidecar.values import MISSING, Number, Value, group_key, order_key, to_number


class _MismatchError(Exception):
    pass


_numbers: dict[str, Number | None] = {}
"""Logs that spell numbers as text repeat few of them, and looking one up beats parsing it."""


def _known_number(value: Any) -> Number | None:
    number = to_number(value)
    if type(value) is str and len(value) < 32:
        if len(_numbers) >= 2**15:
            _numbers.clear()
        _numbers[value] = number
    return number


def _comparable(left: Any, right: Any) -> tuple[Any, Any]:
    if type(left) is type(right) and type(left) is not str:
        return (left, right) if type(left) in (int, float) else (order_key(left), order_key(right))
    first, second = to_number(left), to_number(right)
    if first is not None and second is not None:
        return first, second
    if type(left) is not type(right):
        raise _MismatchError
    return order_key(left), order_key(right)


def _remainder(left: Number, right: Number) -> Number:
    """Takes the dividend's sign, as Java does."""
    if type(left) is int and type(right) is int:
        return abs(left) % abs(right) * (-1 if left < 0 else 1)
    return fmod(left, right)


def _reach(value: Any, steps: Path) -> Any:
    return None if (found := dig(value, steps)) is MISSING else found


def _index(value: Value, key: Value) -> Any:
    step = key if type(value) is dict else values.to_integer(key)
    return _reach(value, (step,)) if isinstance(step, str | int) else None


def _to_datetime(value: Value) -> str | None:
    return None if (millis := parse_timestamp(value)) is None else format_timestamp(millis)


def _to_boolean(value: Value) -> bool | None:
    return value != 0 if type(value) is int else values.to_boolean(value)


def _to_integer(value: Value) -> int | None:
    return int(value) if type(value) is bool else values.to_integer(value)


def _joint_key(*parts: Value) -> Any:
    """What an index files values under. None if any is NULL, which equals nothing."""
    return None if None in parts else tuple(map(values.equality_key, parts))


CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "string": values.to_text,
    "integer": _to_integer,
    "float": values.to_float,
    "boolean": _to_boolean,
    "datetime": _to_datetime,
    "array": lambda value: value if type(value) is list else None,
    "record": lambda value: value if type(value) is dict else None,
    "number": _known_number,
}
OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "/": operator.truediv,
    "%": _remainder,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_SHARED: dict[str, Any] = {
    "__builtins__": {},
    **{
        item.__name__: item
        for item in (
            type,
            len,
            int,
            float,
            str,
            bytes,
            list,
            dict,
            zip,
            enumerate,
            range,
            reversed,
            round,
            sum,
            KeyError,
        )
    },
    **{item.__name__: item for item in (OrderedDict, deque, SortedList, dig, format_timestamp)},
    **{
        name: item
        for module in (values, results, state)
        for name, item in vars(module).items()
        if getattr(item, "__module__", None) == module.__name__ and not name.startswith("_")
    },
    "MISSING": MISSING,
    "inf": inf,
    "numbers": _numbers,
    "known_number": _known_number,
    "reach": _reach,
    "index": _index,
    "joint_key": _joint_key,
    "size": lambda value: len(msgspec.msgpack.encode(value)),
}


def namespace_for(context: Context) -> dict[str, Any]:
    """Adds the helpers that count mismatches against this query."""

    def converter(convert: Callable[[Any], Any], cause: str) -> Callable[[Any], Any]:
        def converted(value: Any) -> Any:
            if (result := convert(value)) is None and value is not None:
                context.mismatch(cause, value)
            return result

        return converted

    def calculate(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
        try:
            return None if left is None or right is None else operation(left, right)
        except ArithmeticError, TypeError, ValueError:
            return context.mismatch("a calculation on {} and {} has no result", left, right)

    def compare(test: Callable[[Any, Any], bool], left: Any, right: Any) -> bool | None:
        try:
            return None if left is None or right is None else test(*_comparable(left, right))
        except _MismatchError:
            context.mismatch("{} cannot be compared with {}", left, right)
            return None

    def equal(left: Any, right: Any) -> bool | None:
        if type(left) is type(right) and left is not None:
            return bool(group_key(left) == group_key(right))
        return compare(operator.eq, left, right)

    def among(value: Any, *candidates: Any) -> bool | None:
        outcomes = []
        for candidate in candidates:
            for item in candidate if type(candidate) is list and type(value) is not list else (candidate,):
                if outcome := equal(value, item):
                    return True
                outcomes.append(outcome)
        return None if None in outcomes else False

    def within(value: Any, low: Any, high: Any, low_test: Any, high_test: Any, wanted: bool) -> bool:
        """BETWEEN and ranges: reversed bounds are swapped, and NULL gives false."""
        if compare(operator.gt, low, high):
            low, high = high, low
        above, below = compare(low_test, low, value), compare(high_test, value, high)
        return above is not None and below is not None and (above and below) is wanted

    return _SHARED | {
        **{f"as_{name}": converter(convert, f"{{}} is no {name}") for name, convert in CONVERSIONS.items()},
        "tidy": converter(
            lambda number: None if number is None else values.finite(number), "a result is too large"
        ),
        **{helper.__name__: helper for helper in (calculate, compare, equal, among, within)},
        "context": context,
        "stats": context.stats,
    }
