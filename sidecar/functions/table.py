"""The table of functions that the compiler, the manual and the console read.

A query can call what is registered here and nothing else. Modules load only until a name is found.
"""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

from sidecar.functions.binding import VARYING, Constants, coerced, faultless, memoised
from sidecar.functions.parameters import Parameters
from sidecar.functions.watchdog import watched
from sidecar.values import Kind, Value

__all__ = ["VARYING", "Function", "PluginAggregate"]

BUILT_IN_MODULES = (
    "matching", "sql_text", "sql_math", "sql_dates", "containers",
    "java_strings", "java_math", "java_numbers", "java_format", "java_dates",
)  # fmt: skip


def summary_of(definition: object) -> str:
    return " ".join((inspect.getdoc(definition) or "").split("\n\n")[0].split())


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
    """The first argument is a path. It must be a constant, so that no record chooses a file."""
    pure: bool = False
    """The same arguments always give the same result, so results may be remembered."""
    probe: Value = None
    """A first argument that cannot fail, for trying the other arguments together when they are constants."""
    timeout: float | None = None
    """Seconds that a plugin's call may take. Built-in functions have none."""
    description: str = ""
    serial: int = field(default_factory=count().__next__)
    """The order of definition, which is the manual's."""

    @property
    def module(self) -> str:
        return self.implementation.__module__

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
        return self.description or summary_of(self.implementation)

    @property
    def signature(self) -> str:
        labels = self.parameters.labels
        if self.is_method:
            return f"{labels[0]}.{self.name}({', '.join(labels[1:])})"
        return self.name if self.constant else f"{self.name}({', '.join(labels)})"

    def bind(self, constants: Constants, on_fault: Callable[[], None]) -> Callable[..., Value]:
        """A callable for one call site, which takes all arguments. Raises ValueError for a bad constant."""
        if self.reads_files:
            if not isinstance(constants[0], str):
                raise ValueError("the path must be a constant string")
            constants = [str(_file_root.absolute() / constants[0]), *constants[1:]]
        implementation = self.implementation
        if self.timeout is not None:
            implementation = watched(self.name, implementation, self.timeout)
        varying = [position for position, constant in enumerate(constants) if constant is VARYING]
        try:
            call = coerced(implementation, self.parameters, constants)
            if self.probe is not None and varying == [0]:
                call(self.probe, *constants[1:])
        except Exception as error:  # a plugin's converter may raise anything
            raise ValueError(str(error)) from error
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
    check: Callable[[Constants], object]
    """Raises ValueError for a constant argument that `add` could never take."""


_functions: dict[str, Function] = {}
_methods: dict[str, Function] = {}
_aggregates: dict[str, PluginAggregate] = {}
_packs_requested = False
_file_root = Path()


def _load_modules() -> Iterator[object]:
    yield from (import_module(f"sidecar.functions.{name}") for name in BUILT_IN_MODULES)
    _load_packs()


def _load_packs() -> None:
    global _packs_requested
    if not _packs_requested:
        _packs_requested = True  # before loading: each pack's decorators come back here
        from importlib.metadata import entry_points

        for pack in entry_points(group="sidecar.functions"):
            try:
                pack.load()
            except Exception as error:
                logging.getLogger("sidecar").error("cannot load function pack %s: %r", pack.value, error)


def _find[T](table: dict[str, T], name: str) -> T | None:
    key = name.lower()
    for _ in _load_modules():
        if key in table:
            break
    return table.get(key)


def _names(table: dict[str, Function] | dict[str, PluginAggregate]) -> list[str]:
    list(_load_modules())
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


def all_functions() -> list[Function]:
    """Functions and methods, in the order of their definition."""
    list(_load_modules())
    return sorted([*_functions.values(), *_methods.values()], key=lambda entry: entry.serial)


def set_file_root(folder: Path) -> None:
    """Say where the relative paths of functions that read files start."""
    global _file_root
    _file_root = folder


def add_plugin(entry: Function | PluginAggregate) -> None:
    """Register a plugin's function or aggregate, in place of an earlier plugin's of that name."""
    list(_load_modules())
    key = entry.name.lower()
    if key in _functions and _functions[key].timeout is None:
        raise ValueError(f'"{entry.name}" is the name of a built-in function')
    _functions.pop(key, None)
    _aggregates.pop(key, None)
    if isinstance(entry, Function):
        _functions[key] = entry
    else:
        _aggregates[key] = entry


def built_in[F: Callable[..., Any]](*names: str, **traits: Any) -> Callable[[F], F]:
    """Register a function under each name. A name with a leading dot is a method."""

    def decorate(implementation: F) -> F:
        for name in names:
            is_method = name.startswith(".")
            entry = Function(name.removeprefix("."), implementation, is_method, pure=True, **traits)
            (_methods if is_method else _functions)[entry.name.lower()] = entry
        return implementation

    return decorate


def built_in_constants(module: str, summary: str, values: Mapping[str, Value]) -> None:
    for name, value in values.items():
        built_in(name, constant=True, description=summary)(_giving(value, module))


def _giving(value: Value, module: str) -> Callable[[], Value]:
    def constant() -> Value:
        return value

    constant.__module__ = module
    return constant
