"""The decorators with which a plugin adds functions and aggregates to every dialect."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

from sidecar import counters
from sidecar.functions.binding import coerced
from sidecar.functions.parameters import Parameters
from sidecar.functions.table import Function, PluginAggregate, add_plugin, summary_of
from sidecar.functions.watchdog import watched
from sidecar.values import Value

DEFAULT_TIMEOUT = 2.0
_SPOILT = b"spoilt"
"""The state of an aggregate that has missed records, and so has no right result."""


@overload
def function[F: Callable[..., Any]](implementation: F, /) -> F: ...
@overload
def function[F: Callable[..., Any]](
    *, name: str = ..., pure: bool = ..., reads_files: bool = ..., timeout: float = ...
) -> Callable[[F], F]: ...
def function(
    implementation: Any = None,
    /,
    *,
    name: str = "",
    pure: bool = False,
    reads_files: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> Any:
    """Make a Python function callable from queries. Its annotations say how arguments are coerced.

    `pure` lets results be remembered. `reads_files` marks the first argument as a path.
    """
    if implementation is None:
        return partial(function, name=name, pure=pure, reads_files=reads_files, timeout=timeout)
    name = name or implementation.__name__
    entry = Function(name, implementation, pure=pure, reads_files=reads_files, timeout=timeout)
    _ = entry.parameters  # an annotation that queries cannot meet shows now, at the plugin's own line
    add_plugin(entry)
    return implementation


@overload
def aggregate[C: type](definition: C, /) -> C: ...
@overload
def aggregate[C: type](*, name: str = ..., timeout: float = ...) -> Callable[[C], C]: ...
def aggregate(definition: Any = None, /, *, name: str = "", timeout: float = DEFAULT_TIMEOUT) -> Any:
    """Make a class with `start`, `add`, `merge`, `result` and optionally `remove` an aggregate."""
    if definition is None:
        return partial(aggregate, name=name, timeout=timeout)
    add_plugin(_SafeAggregate(name or definition.__name__, definition(), timeout).entry())
    return definition


class _SafeAggregate:
    """Calls a plugin's aggregate so that no failure of its own reaches the engine."""

    def __init__(self, name: str, steps: Any, timeout: float) -> None:
        for needed in ("start", "add", "merge", "result"):
            if not hasattr(steps, needed):
                raise TypeError(f"aggregate {name} has no method {needed}")
        self._name, self._steps, self._timeout = name, steps, timeout
        self._parameters = Parameters.of(steps.add, skip=1)

    def entry(self) -> PluginAggregate:
        result = self._whole_step(lambda state: self._parameters.result.result(self._steps.result(state)))
        return PluginAggregate(
            name=self._name,
            summary=summary_of(self._steps),
            min_args=self._parameters.required,
            max_args=self._parameters.most,
            start=self._whole_step(self._steps.start),
            add=self._record_step(self._steps.add),
            merge=self._whole_step(self._steps.merge),
            result=lambda state: None if (value := result(state)) == _SPOILT else value,
            remove=self._record_step(self._steps.remove) if hasattr(self._steps, "remove") else None,
            check=partial(coerced, self._steps.add, self._parameters),
        )

    def _count_fault(self) -> None:
        counters.count("function_faults", function=self._name)

    def _whole_step(self, step: Callable[..., Any]) -> Callable[..., Any]:
        step = watched(self._name, step, self._timeout)

        def call(*states: Any) -> Any:
            try:
                return _SPOILT if _SPOILT in states else step(*states)
            except Exception:
                self._count_fault()
                return _SPOILT

        return call

    def _record_step(self, step: Callable[..., Any]) -> Callable[..., Any]:
        step = watched(self._name, step, self._timeout)

        def call(state: Any, *values: Value) -> Any:
            pairs = list(zip(self._parameters.for_call(len(values)), values, strict=True))
            if state == _SPOILT or any(value is None and not rule.takes_null for rule, value in pairs):
                return state
            try:
                return step(state, *[rule.argument(value) for rule, value in pairs])
            except Exception as error:
                self._count_fault()
                return _SPOILT if isinstance(error, TimeoutError) else state

        return call
