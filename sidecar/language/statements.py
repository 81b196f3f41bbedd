"""Builds the tree's statements as the parser recognises them: one method for each rule."""

from dataclasses import replace
from typing import Any

from lark import Token, v_args

from sidecar.language import tree
from sidecar.language.errors import QueryError
from sidecar.language.expressions import (
    Exprs,
    at,
    unquote_name,
    unquote_string,
    whole_number,
    words,
)
from sidecar.language.pattern_syntax import PatternBuilder
from sidecar.language.tree import Expr, Select, Source, Union


@v_args(inline=True)
class StatementBuilder(PatternBuilder):
    def start(self, *parts: Union | tuple[tree.Step, ...]) -> tree.Script:
        return tree.Script(tuple(tree.children(parts)))  # type: ignore[arg-type]

    def step(self, name: Token, query: Union) -> tree.Step:
        return tree.Step(unquote_name(name), query, at=at(name))

    def union(self, first: Select, *rest: Any) -> Union:
        kinds = {words(token) for token in rest[::2]}
        if len(kinds) > 1:
            raise QueryError(
                "UNION and UNION ALL cannot be mixed; put one of them in a subquery", at(rest[-2])
            )
        return Union((first, *rest[1::2]), "union" in kinds, at=first.at)

    def select(
        self, token: Token, side: Token | None, distinct: Token | None, top: Token | None, *rest: Any
    ) -> Select:
        columns, into, source, joins, where, group, having, output, order, limits = rest
        if top and limits:
            raise QueryError("give TOP or LIMIT, not both", at(top))
        limit, offset = limits or (int(top.split()[1][:19]) if top else None, 0)
        return Select(
            *(columns, source, joins, where, group or (), having, output, order or (), limit, offset),
            distinct=bool(distinct),
            side=words(side) if side else None,
            into=into,
            at=at(token),
        )

    def column(self, expr: Expr, alias: str | None = None) -> tree.Column:
        return tree.Column(expr, alias, at=expr.at)

    def named_star(self, star: Expr, name: Token) -> tree.Column:
        return self.column(star, unquote_name(name))

    def alias(self, token: Token) -> str:
        return unquote_string(token) if token.type == "STRING" else unquote_name(token)

    destination = alias

    def named_origin(self, name: Token) -> Source:
        return Source(unquote_name(name), at=at(name))

    def file_origin(self, name: Token, path: Token) -> Source:
        if name.lower() != "dfs":
            target = f"{name}_{unquote_name(path[1:].strip())}"
            hint = f'the tag "{name}{path}" feeds the target "{target}", and a window is written .win:time(…)'
            raise QueryError(f"a target's name has no dots: {hint}", at(name))
        return Source(tree.File(unquote_name(path[1:].strip()), at=at(path)), at=at(name))

    def query_origin(self, query: Union) -> Source:
        return Source(query, at=query.at)

    def source(self, origin: Source, filters: Exprs | None, *rest: Any) -> Source:
        views, alias, flags, recognize, timestamp = rest
        source = replace(origin, filters=filters or (), views=views, alias=alias)
        if recognize:
            source = Source(replace(recognize, source=source), at=recognize.at)
        return replace(source, flags=frozenset(map(words, flags)), timestamp=timestamp)

    def filters(self, conditions: Exprs | None) -> Exprs | None:
        return conditions

    def view(self, name: Token, args: Exprs | None) -> tree.Call:
        return tree.Call("".join(name[1:].split()), args or (), at=at(name) + 1)

    def comma_join(self, source: Source) -> tree.Join:
        return tree.Join(source, at=source.at)

    def join(self, token: Token, source: Source, on: Expr | None) -> tree.Join:
        kind: Any = token.lower().split()[0]
        return tree.Join(source, "inner" if kind in {"join", "cross"} else kind, on, at=at(token))

    def apply(self, token: Token, items: Expr, alias: str) -> tree.Apply:
        return tree.Apply(items, alias, token.lower().startswith("outer"), at=at(token))

    def amount(self, written: tree.Period | Token) -> tree.Period | int:
        return whole_number(written) if isinstance(written, Token) else written

    def output(self, token: Token, after: Any, mode: Token | None, every: Any) -> tree.OutputRate:
        name: Any = words(mode or "every")
        return tree.OutputRate(name, every, after, at=at(token))

    def output_after(self, token: Token, after: tree.Period | int) -> tree.OutputRate:
        return self.output(token, after, None, 1)

    def limit(self, count: Token, offset: Token | None) -> tuple[int, int]:
        return whole_number(count), whole_number(offset) if offset else 0

    def skip_and_limit(self, offset: Token, count: Token) -> tuple[int, int]:
        return self.limit(count, offset)
