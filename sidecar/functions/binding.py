"""Turns a function and the constants at one call site into a callable that never raises."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from sidecar.functions.parameters import Parameters
from sidecar.values import Value

MEMO_ENTRIES = 4096
LONGEST_REMEMBERED = 256


class Varying(enum.Enum):
    VARYING = enum.auto()


VARYING = Varying.VARYING
"""Stands for an argument that is not a constant."""

type Constants = Sequence[Value | Varying]


def coerced(
    implementation: Callable[..., Any], parameters: Parameters, constants: Constants
) -> Callable[..., Value]:
    """Coerce constants now, and other arguments at each call. A fault is an exception in both cases."""
    coercions = parameters.for_call(len(constants))
    prepared: list[Any] = []
    varying, always_null = [], False
    for position, (coercion, constant) in enumerate(zip(coercions, constants, strict=True)):
        if constant is VARYING:
            varying.append((position, coercion.argument, coercion.takes_null))
            prepared.append(None)
        else:
            prepared.append(coercion.argument(constant))
            always_null |= constant is None and not coercion.takes_null
    if always_null:
        return lambda *_: None
    finish = parameters.result.result

    def call(*values: Value) -> Value:
        arguments = prepared.copy()
        for position, convert, takes_null in varying:
            if values[position] is None and not takes_null:
                return None
            arguments[position] = convert(values[position])
        return finish(implementation(*arguments))

    return call


def faultless(call: Callable[..., Value], on_fault: Callable[[], None]) -> Callable[..., Value]:
    def safely(*values: Value) -> Value:
        try:
            return call(*values)
        except Exception:
            on_fault()
            return None

    return safely


def memoised(call: Callable[..., Value], position: int, on_fault: Callable[[], None]) -> Callable[..., Value]:
    """Like `faultless`, for a call with one varying argument, whose recent results are remembered.

    `lru_cache` will not do: it raises for an array, keeps long strings, and would hide repeated faults.
    Only strings and integers are keys, since `true` and `1.0` both equal `1`.
    """
    memo: dict[Value, Value] = {}

    def recall(*values: Any) -> Value:
        key = values[position]
        is_key = type(key) is str or type(key) is int
        if is_key and key in memo:
            return memo[key]
        try:
            result = call(*values)
        except Exception:
            on_fault()
            return None
        if is_key and _is_small(key) and _is_small(result):
            if len(memo) >= MEMO_ENTRIES:
                memo.clear()
            memo[key] = result
        return result

    recall.memo = memo  # type: ignore[attr-defined]  # generated code looks here first, to save the call
    return recall


def _is_small(value: Value) -> bool:
    return not isinstance(value, str | list | dict) or len(value) <= LONGEST_REMEMBERED
