"""Reads a function's annotations as rules for coercing its arguments and its result."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, TypeAliasType, Union, get_args, get_origin

from sidecar.values import Kind, Number, Value, clean, to_boolean, to_float, to_integer, to_number, to_text

type Converter = Callable[[Any], Any]
"""Takes a value that is not NULL. For a mismatch it gives None, or raises ValueError to say why."""

LONGEST_TEXT = 1 << 20
"""Characters in a string that a function builds up from shorter ones."""


def check_length(length: int) -> None:
    if length > LONGEST_TEXT:
        raise ValueError(f"the result would be longer than {LONGEST_TEXT:,} characters")


def check_growth(text: str, length: int) -> None:
    """Refuse to make `text` this long, unless it is nearly so already."""
    if length > 4 * len(text):
        check_length(length)


def scalar_text(value: Value) -> str | None:
    """A string, or a number as its text."""
    return to_text(value) if type(value) in (str, int, float) else None


def from_text(parse: Callable[[str], Any]) -> Converter:
    """A converter for a parameter that is written as a string, such as a pattern."""
    return lambda value: None if (text := scalar_text(value)) is None else parse(text)


def _as_is(value: Any) -> Any:
    return value


_PLAIN_TYPES: dict[frozenset[Any], tuple[Converter, Kind, str]] = {
    frozenset({str}): (scalar_text, Kind.STRING, "a string"),
    frozenset({int}): (to_integer, Kind.NUMBER, "an integer"),
    frozenset({float}): (to_float, Kind.NUMBER, "a number"),
    frozenset(get_args(Number.__value__)): (to_number, Kind.NUMBER, "a number"),
    frozenset({bool}): (to_boolean, Kind.BOOLEAN, "true or false"),
    frozenset({list}): (lambda value: value if type(value) is list else None, Kind.ANY, "an array"),
    frozenset({dict}): (lambda value: value if type(value) is dict else None, Kind.ANY, "a map"),
}
_VALUE_TYPES = {str, int, float, bool, list, dict, Any, object}


def _alternatives(annotation: Any) -> list[Any]:
    if isinstance(annotation, TypeAliasType):
        return _alternatives(annotation.__value__)
    origin = get_origin(annotation)
    if origin is Union:
        return [found for member in get_args(annotation) for found in _alternatives(member)]
    if annotation is inspect.Parameter.empty:
        return [Any]
    return [annotation if origin in (None, Annotated) else origin]


@dataclass(frozen=True, slots=True)
class Coercion:
    convert: Converter
    kind: Kind
    expected: str
    takes_null: bool

    @classmethod
    def of(cls, annotation: Any) -> Coercion:
        alternatives = _alternatives(annotation)
        takes_null = NoneType in alternatives
        types = frozenset(alternatives) - {NoneType}
        if types in _PLAIN_TYPES:
            return cls(*_PLAIN_TYPES[types], takes_null)
        if types <= _VALUE_TYPES:
            return cls(_as_is, Kind.ANY, "a value", takes_null)
        if len(types) == 1 and get_origin(annotated := next(iter(types))) is Annotated:
            return cls(get_args(annotated)[1], Kind.ANY, "valid", takes_null)
        raise TypeError(f"queries have no values of type {annotation}")

    def argument(self, value: Value) -> Any:
        if value is None:
            return None
        converted = self.convert(value)
        if converted is None:
            raise ValueError(f"{value!r:.80} is not {self.expected}")
        return converted

    def result(self, returned: object) -> Value:
        if returned is None:
            return None
        if type(returned) is bool and self.kind is Kind.BOOLEAN:
            return returned
        value = clean(returned)
        if value is not None and self.kind is not Kind.ANY:
            value = self.convert(value)
        if type(value) is str and not value.isascii():
            value.encode()  # refuses a lone surrogate, which no output could write
        if value is None:
            raise ValueError(f"the result is not {self.expected}")
        return value


@dataclass(frozen=True, slots=True)
class Parameters:
    """The positional parameters of a Python function, as a query sees them."""

    fixed: tuple[Coercion, ...]
    rest: Coercion | None
    required: int
    labels: tuple[str, ...]
    result: Coercion

    @classmethod
    def of(cls, implementation: Callable[..., Any], skip: int = 0) -> Parameters:
        signature = inspect.signature(implementation, eval_str=True)
        fixed, rest, required, labels = [], None, 0, []
        for parameter in list(signature.parameters.values())[skip:]:
            if parameter.kind is parameter.VAR_POSITIONAL:
                rest = Coercion.of(parameter.annotation)
                labels.append(f"{parameter.name}...")
            elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                fixed.append(Coercion.of(parameter.annotation))
                needed = parameter.default is parameter.empty
                required += needed
                labels.append(parameter.name if needed else f"[{parameter.name}]")
        result = Coercion.of(Any if skip else signature.return_annotation)
        return cls(tuple(fixed), rest, required, tuple(labels), result)

    @property
    def most(self) -> int | None:
        return None if self.rest else len(self.fixed)

    def for_call(self, count: int) -> Sequence[Coercion]:
        return self.fixed[:count] + ((self.rest,) * (count - len(self.fixed)) if self.rest else ())
