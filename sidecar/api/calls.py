"""Methods as remote calls: their signatures say what the arguments are called, and check their types."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from typing import Any, get_type_hints

import msgspec

from sidecar.api.backend import Refusal, Unavailable

type Method = Callable[..., Awaitable[Any]]

_log = logging.getLogger(__name__)


class ServerFault(Exception):
    """What Norikra reports as its own error rather than the caller's."""


@cache
def _parameters(function: Callable[..., Any]) -> dict[str, tuple[Any, Any]]:
    """Each one's type and default."""
    hints = get_type_hints(function, include_extras=True)
    _, *parameters = inspect.signature(function).parameters.values()
    return {each.name: (hints[each.name], each.default) for each in parameters}


def by_name(
    name: str, parameters: list[str], arguments: Sequence[Any] | Mapping[str, Any]
) -> Mapping[str, Any]:
    if isinstance(arguments, Mapping):
        if unknown := arguments.keys() - parameters:
            known = ", ".join(parameters) or "none"
            raise Refusal(f"{name} has no argument {min(unknown):.100}; it takes {known}")
        return arguments
    if len(arguments) > len(parameters):
        raise Refusal(f"{name} takes {len(parameters)} argument(s), and got {len(arguments)}")
    return dict(zip(parameters, arguments, strict=False))


async def call(method: Method, arguments: Sequence[Any] | Mapping[str, Any]) -> Any:
    """Raises only Refusal, Unavailable and ServerFault."""
    name, parameters = method.__name__, _parameters(method.__func__)  # type: ignore[attr-defined]
    arguments = by_name(name, list(parameters), arguments)
    values = []
    for key, (kind, default) in parameters.items():
        if (given := arguments.get(key)) is None and default is inspect.Parameter.empty:
            raise Refusal(f"{name} needs the argument {key}")
        try:
            values.append(default if given is None else msgspec.convert(given, kind, strict=False))
        except msgspec.ValidationError as error:
            raise Refusal(f"{name}, argument {key}: {error}") from None
    return await guarded(name, method(*values))


async def guarded[T](name: str, work: Awaitable[T]) -> T:
    try:
        return await work
    except Refusal, Unavailable, ServerFault:
        raise
    except Exception as error:
        _log.exception("the API call %s failed", name)
        raise ServerFault(f"{type(error).__name__}: {error}") from None
