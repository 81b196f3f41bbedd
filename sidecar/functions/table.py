"""The table of functions that the compiler, the manual and the console read.

A query can call what is registered here and nothing else. Modules load only until a name is found.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from sidecar.functions.binding import VARYING, Constants, coerced, faultless, memoised
from sidecar.functions.parameters import Parameters
from sidecar.values import Kind, Value

__all__ = ["VARYING", "Function", "PluginAggregate"]

BUILT_IN_MODULES = ("matching",)


@dataclass(frozen=True)
class Function:
    name: str
    implementation: Callable[..., Any]
    is_method: bool = False
    unit_first: bool = False
    """The first argument is a bare word such as `second`, which arrives as a string."""
    constant: bool = False
    """Named without brackets, like `Math.PI`."""
    reads_files: bool = False
    pure: bool = False
    """The same arguments always give the same result, so results may be remembered."""

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.of(self.implementation)

    @property
    def min_args(self) -> int:
        return self.parameters.required

    @property
    def max_args(self) -> int | None:
        return self.parameters.most

    @property
    def returns(self) -> Kind:
        return self.parameters.result.kind

    @property
    def summary(self) -> str:
        return " ".join((inspect.getdoc(self.implementation) or "").split("\n\n")[0].split())

    @property
    def signature(self) -> str:
        labels = self.parameters.labels
        if self.is_method:
            return f"{labels[0]}.{self.name}({', '.join(labels[1:])})"
        return self.name if self.constant else f"{self.name}({', '.join(labels)})"

    def bind(self, constants: Constants, on_fault: Callable[[], None]) -> Callable[..., Value]:
        """A callable for one call site, which takes all arguments. Raises ValueError for a bad constant."""
        call = coerced(self.implementation, self.parameters, constants)
        varying = [position for position, constant in enumerate(constants) if constant is VARYING]
        if self.pure and len(varying) == 1:
            return memoised(call, varying[0], on_fault)
        return faultless(call, on_fault)


@dataclass(frozen=True)
class PluginAggregate:
    name: str
    summary: str
    min_args: int
    max_args: int | None
    start: Callable[[], Any]
    add: Callable[..., Any]
    merge: Callable[[Any, Any], Any]
    result: Callable[[Any], Value]
    remove: Callable[..., Any] | None


_functions: dict[str, Function] = {}
_methods: dict[str, Function] = {}
_aggregates: dict[str, PluginAggregate] = {}


def register(entry: Function | PluginAggregate) -> None:
    key = entry.name.lower()
    if isinstance(entry, PluginAggregate):
        _aggregates[key] = entry
    else:
        (_methods if entry.is_method else _functions)[key] = entry


def _load_built_ins() -> Iterator[object]:
    return (import_module(f"sidecar.functions.{name}") for name in BUILT_IN_MODULES)


def _find[T](table: dict[str, T], name: str) -> T | None:
    key = name.lower()
    for _ in _load_built_ins():
        if key in table:
            break
    return table.get(key)


def _names(table: dict[str, Function] | dict[str, PluginAggregate]) -> list[str]:
    list(_load_built_ins())
    return [entry.name for entry in table.values()]


def find_function(name: str) -> Function | None:
    return _find(_functions, name)


def find_method(name: str) -> Function | None:
    """The receiver is the method's first argument."""
    return _find(_methods, name)


def find_aggregate(name: str) -> PluginAggregate | None:
    return _find(_aggregates, name)


def function_names() -> list[str]:
    return _names(_functions)


def method_names() -> list[str]:
    return _names(_methods)


def aggregate_names() -> list[str]:
    return _names(_aggregates)


def built_in[F: Callable[..., Any]](*names: str, pure: bool = True, **traits: bool) -> Callable[[F], F]:
    """Register a function under each name. A name with a leading dot is a method."""

    def decorate(implementation: F) -> F:
        for name in names:
            is_method = name.startswith(".")
            register(Function(name.removeprefix("."), implementation, is_method, pure=pure, **traits))
        return implementation

    return decorate
