"""The syntax tree that every dialect parses to. Nodes compare by content, not by position."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, dataclass_transform

from sidecar.language.crontab import Crontab
from sidecar.records.batch import Path

type JoinKind = Literal["inner", "left", "right", "full"]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def node[T](cls: type[T]) -> type[T]:
    return dataclass(frozen=True)(cls)


@node
class Node:
    at: int = field(default=0, compare=False, repr=False, kw_only=True)


class Expr(Node):
    pass


@node
class Constant(Expr):
    value: str | int | float | bool | None
    kind: type = field(init=False, repr=False)
    """Keeps `1`, `1.0` and `true` apart."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", type(self.value))


@node
class Period(Expr):
    months: int
    millis: int


@node
class Name(Expr):
    path: Path


@node
class Star(Expr):
    """`*` or `a.*`."""

    of: Expr | None = None


@node
class Op(Expr):
    """An operator, or a construct that is nothing more than its operands: `array`, `tuple`, `index`."""

    op: str
    args: tuple[Expr, ...]


@node
class MapOf(Expr):
    columns: tuple[Column, ...]


@node
class Ordering(Expr):
    expr: Expr
    descending: bool = False


@node
class Over(Node):
    partition: tuple[Expr, ...] = ()
    order: tuple[Ordering, ...] = ()
    limit: Expr | None = None
    when: Expr | None = None


@node
class Call(Expr):
    name: str
    args: tuple[Expr, ...] = ()
    distinct: bool = False
    filter: Expr | None = None
    over: Over | None = None


@node
class Method(Expr):
    receiver: Expr
    name: str
    args: tuple[Expr, ...]


@node
class Case(Expr):
    subject: Expr | None
    branches: tuple[tuple[Expr, Expr], ...]
    otherwise: Expr | None


@node
class Cast(Expr):
    expr: Expr
    to: str
    size: tuple[int, ...] = ()


@node
class Subquery(Expr):
    select: Select
    mode: Literal["scalar", "exists", "any", "all"] = "scalar"
    op: str = "="
    operand: Expr | None = None


@node
class Column(Node):
    expr: Expr
    alias: str | None = None


@node
class File(Node):
    path: str


@node
class Union(Node):
    selects: tuple[Select, ...]
    distinct: bool = False


@node
class Source(Node):
    origin: str | Node
    """A name, a `File`, a `Union` of subqueries, or a pattern."""
    alias: str | None = None
    filters: tuple[Expr, ...] = ()
    views: tuple[Call, ...] = ()
    flags: frozenset[str] = frozenset()
    timestamp: Expr | None = None


@node
class Join(Node):
    source: Source
    kind: JoinKind = "inner"
    on: Expr | None = None


@node
class Apply(Node):
    """One row for each item of an array."""

    items: Expr
    alias: str
    outer: bool = False


@node
class OutputRate(Node):
    mode: Literal["every", "first", "last", "all", "snapshot"]
    every: Period | int | Crontab
    after: Period | int | None = None


@node
class Select(Node):
    columns: tuple[Column, ...]
    source: Source
    joins: tuple[Join | Apply, ...] = ()
    where: Expr | None = None
    group: tuple[Expr, ...] = ()
    having: Expr | None = None
    output: OutputRate | None = None
    order: tuple[Ordering, ...] = ()
    limit: int | None = None
    offset: int = 0
    distinct: bool = False
    side: str | None = None
    into: str | None = None


@node
class Step(Node):
    name: str
    query: Union


@node
class Script(Node):
    parts: tuple[Step | Union, ...]


def children(parent: object) -> Iterator[Node]:
    for item in vars(parent).values() if isinstance(parent, Node) else parent:  # type: ignore[attr-defined]
        if isinstance(item, Node):
            yield item
        elif isinstance(item, tuple):
            yield from children(item)


def walk(root: object, stop: Callable[[Node], bool] = lambda _: False) -> Iterator[Node]:
    """Every node of a tree, or of a tuple of trees, in reading order; it looks no further into a `stop`."""
    pending = list(children((root,)))[::-1]
    while pending:
        current = pending.pop()
        yield current
        if not stop(current):
            pending += reversed(list(children(current)))


def rewrite[T](root: T, change: Callable[[Node], Node | None]) -> T:
    """Copy a tree from the top down, putting in what `change` returns and looking no further there."""
    result: Any = root
    if isinstance(root, tuple):
        result = tuple(rewrite(item, change) for item in root)
    elif isinstance(root, Node) and (result := change(root)) is None:
        parts: dict[str, Any] = {
            name: rewrite(part, change) for name, part in vars(root).items() if isinstance(part, Node | tuple)
        }
        result = replace(root, **parts)
    return result  # type: ignore[no-any-return]


def conjuncts(condition: Expr | None) -> list[Expr]:
    if isinstance(condition, Op) and condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition is None else [condition]


def all_of(conditions: list[Expr] | tuple[Expr, ...]) -> Expr | None:
    if len(conditions) > 1:
        return Op("and", tuple(conditions))
    return conditions[0] if conditions else None
