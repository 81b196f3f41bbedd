"""Finding an output's class by the `type` that the config gives."""

from collections.abc import Callable
from functools import cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from sidecar.outputs.contract import Output
from sidecar.suggest import did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

_declared: dict[str, type[Output[Any]]] = {}


@cache
def _installed() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group="sidecar.outputs")


def output[Class: type[Output[Any]]](name: str) -> Callable[[Class], Class]:
    """Make an output in a `plugin_dirs` folder available as `type: name`."""

    def declare(output_class: Class) -> Class:
        owner = _owner(name)
        if owner is not None and owner != output_class.__module__:
            raise ValueError(f'the output type "{name}" is already defined by {owner}')
        _declared[name] = _checked(name, output_class)
        return output_class

    return declare


def _owner(name: str) -> str | None:
    if name in _declared:
        return _declared[name].__module__
    return _installed()[name].module if name in _installed().names else None


def _checked(name: str, candidate: object) -> type[Output[Any]]:
    if not (isinstance(candidate, type) and issubclass(candidate, Output)):
        raise ValueError(f'the output type "{name}" is not a subclass of sidecar.plugin.Output')
    if "write" in candidate.__abstractmethods__:
        raise ValueError(f'the output type "{name}" has no write method')
    for method in ("open", "write", "tick", "close"):
        if not iscoroutinefunction(getattr(candidate, method)):
            raise ValueError(f'in the output type "{name}", {method} must be an async def')
    return candidate


def output_types() -> list[str]:
    return sorted(_installed().names | _declared.keys())


def find_output(name: str) -> type[Output[Any]]:
    """Imports only that output. Raises ValueError if it is unknown or broken."""
    if name in _declared:
        return _declared[name]
    if name not in _installed().names:
        hint = did_you_mean(name, output_types()) or f"; there are {', '.join(output_types())}"
        raise ValueError(f'unknown output type "{name}"{hint}')
    try:
        loaded = _installed()[name].load()
    except Exception as error:
        raise ValueError(f'the output type "{name}" failed to load: {error!r}') from error
    return _checked(name, loaded)
