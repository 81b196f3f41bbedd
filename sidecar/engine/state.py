"""Saving and weighing an operator's state."""

from collections import deque
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, ClassVar

from sortedcontainers import SortedList

_SAMPLES = (16, 4, 3, 2)
"""How many items to weigh at each end of a container, by how many large containers it is inside."""
_SMALL = frozenset([int, float, bool, type(None)])


class Stateful:
    saved: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold state: plain data, another `Stateful`, or a fixed tuple of them.

    Their names and contents are the state format.
    """

    def save(self) -> dict[str, Any]:
        return {name: _save(getattr(self, name)) for name in self.saved}

    def load(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            current = getattr(self, name)
            if isinstance(current, Stateful):
                current.load(state[name])
            elif _is_parts(current):
                for part, part_state in zip(current, state[name], strict=True):
                    part.load(part_state)
            else:
                setattr(self, name, state[name])


def _is_parts(value: object) -> bool:
    return type(value) is tuple and bool(value) and isinstance(value[0], Stateful)


def _save(value: Any) -> Any:
    if _is_parts(value):
        return [part.save() for part in value]
    return value.save() if isinstance(value, Stateful) else value


def weigh(value: Any, depth: int = 0) -> int:
    """Estimate the bytes that a value takes, by sampling. Equal values weigh the same after a restore."""
    if type(value) in _SMALL:
        return 24
    if isinstance(value, str | bytes | bytearray):
        return 48 + len(value)
    if isinstance(value, Stateful):
        return sum(weigh(getattr(value, name), depth) for name in value.saved)
    if isinstance(value, dict):
        return _weigh_items(value.items(), depth)
    if isinstance(value, list | tuple | deque | SortedList):
        return _weigh_items(value, depth)
    return 24 + sum(weigh(getattr(value, name), depth) for name in getattr(value, "__slots__", ()))


def _weigh_items(items: Any, depth: int) -> int:
    count, ends = len(items), _SAMPLES[min(depth, len(_SAMPLES) - 1)]
    if count <= max(2 * ends, 12):
        return 56 + sum(8 + weigh(item, depth + (count > 12)) for item in items)
    sample: Iterable[Any] = chain(islice(items, ends), islice(reversed(items), ends))
    weights = [8 + weigh(item, depth + 1) for item in sample]
    # The median keeps one huge group from being taken for the rule.
    return sum(weights) + sorted(weights)[ends - 1] * (count - len(weights))
