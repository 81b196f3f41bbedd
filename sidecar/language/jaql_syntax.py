"""Jaql's statements and stages. Its expressions are those of the common tree."""

from dataclasses import field, replace
from functools import cache
from itertools import batched
from typing import Any

from lark import Lark, Token, v_args

from sidecar.language import tree
from sidecar.language.errors import QueryError
from sidecar.language.expressions import ExpressionBuilder, Exprs, at, unquote_string
from sidecar.language.parser import build_parser, parse_with
from sidecar.language.tree import Column, Constant, Expr, Name, Node, Op, Ordering, node

_KEYWORDS = (
    "filter", "transform", "expand", "unroll", "sort", "top", "group", "window", "join", "preserve", "where",
    "into", "each", "timestamp by", "desc",
)  # fmt: skip


@node
class Stage(Node):
    each: str = "$"
    """What its expressions call the element in hand."""


@node
class Filter(Stage):
    condition: Expr = field(kw_only=True)


@node
class Transform(Stage):
    value: Expr = field(kw_only=True)


@node
class Expand(Stage):
    items: Expr = field(kw_only=True)
    unrolls: bool = False


@node
class Sort(Stage):
    order: tuple[Ordering, ...] = ()
    limit: Expr | None = None


@node
class Group(Stage):
    value: Expr = field(kw_only=True)
    key: Expr | None = None
    key_name: str | None = None
    members: str = "$"


@node
class Window(Stage):
    window: Expr = field(kw_only=True)
    timestamp: Expr | None = None


@node
class Pipe(Expr):
    head: Expr
    stages: tuple[Stage | tree.Call, ...]


@node
class Side(Node):
    name: str
    source: Expr
    preserved: bool


@node
class Join(Expr):
    sides: tuple[Side, ...]
    condition: Expr
    value: Expr


@node
class Assignment(Node):
    name: str
    value: Expr


@node
class Program(Node):
    statements: tuple[Assignment | Expr, ...]


def parse_jaql(text: str) -> Program:
    program: Program = parse_with(_parser(), text, _KEYWORDS)
    return program


@cache
def _parser() -> Lark:
    return build_parser("jaql", ("jaql.lark",), _Builder())


def _assigned(token: Token) -> str:
    return token.removesuffix("=").strip()


@v_args(inline=True)
class _Builder(ExpressionBuilder):
    def start(self, *statements: Assignment | Expr) -> Program:
        return Program(statements)

    def assignment(self, name: Token, value: Expr) -> Assignment:
        return Assignment(_assigned(name), value, at=at(name))

    def pipe(self, head: Expr, *rest: Any) -> Expr:
        stages = tuple(replace(stage, at=at(arrow)) for arrow, stage in batched(rest, 2, strict=True))
        return Pipe(head, stages, at=head.at) if stages else head

    def join(self, token: Token, *rest: Any) -> Join:
        return Join(rest[:-2], *rest[-2:], at=at(token))

    def side(self, preserved: Token | None, name: Token | None, source: Expr) -> Side:
        if not name and not isinstance(source, Name):
            raise QueryError("name this side of the join: $name in …", source.at)
        own = name.split()[0] if name else str(source.path[0])  # type: ignore[attr-defined]
        return Side(own, source, bool(preserved), at=source.at)

    def each(self, name: Token) -> str:
        return str(name)

    def filter(self, each: str | None, condition: Expr) -> Stage:
        return Filter(each or "$", condition=condition)

    def transformation(self, each: str | None, value: Expr) -> Stage:
        return Transform(each or "$", value=value)

    def expand(self, each: str | None, unrolls: Token | None, items: Expr | None) -> Stage:
        return Expand(each or "$", bool(unrolls), items=items or Name((each or "$",)))

    def sort(self, each: str | None, order: tuple[Ordering, ...]) -> Stage:
        return Sort(each or "$", order)

    def top(self, limit: Expr, each: str | None, order: tuple[Ordering, ...] | None) -> Stage:
        return Sort(each or "$", order or (), limit)

    def group(
        self, each: str | None, by: tuple[Token | None, Expr] | None, members: Token | None, value: Expr
    ) -> Stage:
        name, key = by or (None, None)
        return Group(each or "$", key, name and _assigned(name), str(members or "$"), value=value)

    def window(self, window: Expr, timestamp: Expr | None) -> Stage:
        return Window(timestamp=timestamp, window=window)

    def choice(self, token: Token, condition: Expr, then: Expr, otherwise: Expr | None) -> Expr:
        return tree.Case(None, ((condition, then),), otherwise, at=at(token))

    def is_null(self, operand: Expr) -> Expr:
        return Op("is", (operand, Constant(None)), at=operand.at)

    def among(self, operand: Expr, items: Expr) -> Expr:
        return Op("among", (operand, items), at=operand.at)

    def field(self, base: Expr, token: Token) -> Expr:
        key = token[1:].strip()
        return self.item(base, Constant(unquote_string(token.update(value=key)) if key[0] in "'\"" else key))

    def item(self, base: Expr, key: Expr) -> Expr:
        return Op("index", (base, key), at=base.at)

    def every_item(self, base: Expr) -> Expr:
        return Op("every", (base,), at=base.at)

    def function(self, name: Token, args: Exprs | None) -> Expr:
        return tree.Call(name[:-1], args or (), at=at(name))

    def array(self, bracket: Token, items: Exprs | None) -> Expr:
        return Op("array", items or (), at=at(bracket))

    def record(self, brace: Token, entries: tuple[Column, ...] | None) -> Expr:
        return tree.MapOf(entries or (), at=at(brace))

    def entry(self, key: Token, value: Expr) -> Column:
        return Column(value, unquote_string(key) if key.type == "STRING" else str(key))

    def short_entry(self, value: Expr) -> Column:
        match value:
            case Op("index", (_, Constant(str(key)))) | Name((str(key),)) if key != "$":
                return Column(value, key.removeprefix("$") if isinstance(value, Name) else key)
        raise QueryError("this field needs a name: {name: value}", value.at)

    def spread(self, value: Expr) -> Column:
        return Column(tree.Star(value))
