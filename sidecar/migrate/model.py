"""What converted plugins do with records, before it is written as routes, queries and outputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sidecar.migrate.reader import Element

ROOT = ""
"""The label of the rules that are outside any `<label>`."""


@dataclass(eq=False)
class Query:
    name: str
    entry: dict[str, Any]
    origin: Element
    label: str = ROOT
    """Where in fluentd its results entered."""
    tags: str | Callable[[str], str] = ""
    """The pattern of its results, or how it follows from the tags that it reads. Empty if unfetched."""


@dataclass(eq=False)
class Send:
    origin: Element
    options: dict[str, Any]
    remove_prefix: str = ""
    add_prefix: str = ""


@dataclass(eq=False)
class Feed:
    origin: Element
    target: str
    remove_prefix: str = ""
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    counter: Query | None = None


@dataclass(eq=False)
class Stay:
    origin: Element
    reason: str


type Action = Send | Feed | Stay


@dataclass(frozen=True)
class Branch:
    """In a list of these, the first whose pattern matches a tag takes its records."""

    pattern: str
    actions: tuple[Action, ...]

    @property
    def converted(self) -> tuple[Send | Feed, ...]:
        return tuple(action for action in self.actions if not isinstance(action, Stay))


class Names:
    """Hands out `file`, `file_2`, ..."""

    def __init__(self, taken: set[str] | None = None) -> None:
        self._taken = taken or set()

    def new(self, wish: str) -> str:
        name, number = wish, 1
        while name in self._taken:
            number += 1
            name = f"{wish}_{number}"
        self._taken.add(name)
        return name


class Notes:
    """Remarks on converted elements. Those on an element that then stays in fluentd are never shown."""

    def __init__(self) -> None:
        self.by_element: dict[Element, list[str]] = {}

    def add(self, element: Element, remark: str) -> None:
        if remark not in (remarks := self.by_element.setdefault(element, [])):
            remarks.append(remark)

    def needless(self, element: Element, options: list[str]) -> None:
        if options:
            self.add(element, f"not needed or not carried over: {', '.join(options)}")
