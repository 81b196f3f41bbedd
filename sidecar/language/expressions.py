"""Builds the tree's expressions as the parser recognises them: one method for each rule."""

import re
from math import isfinite
from typing import Any

from lark import Token, Transformer, v_args

from sidecar.language import tree
from sidecar.language.errors import QueryError
from sidecar.language.tree import Constant, Expr, Name, Op, Select, Subquery

_ESCAPES = {"\\": "\\", "'": "'", '"': '"', "n": "\n", "t": "\t", "r": "\r"}
_UNITS = {"mse": 1, "mil": 1, "sec": 1000, "min": 60_000, "hou": 3_600_000, "day": 86_400_000}
_UNITS["wee"] = 7 * _UNITS["day"]
_MONTHS = {"mon": 1, "yea": 12}
_SPELLINGS = {"<>": "!=", "==": "="}
_LONGEST_PERIOD_MONTHS = 1200

type Exprs = tuple[Expr, ...]


def at(token: Token) -> int:
    return token.start_pos or 0


def words(token: str) -> str:
    return " ".join(token.lower().split())


def unquote_name(text: str) -> str:
    return text[1:-1] if text.startswith(("`", "[")) else str(text)


def unquote_string(token: Token) -> str:
    """An unknown escape keeps its backslash, so that regular expressions can be written either way."""

    def unescape(found: re.Match[str]) -> str:
        if found[0] == "''":
            return "'" if token[0] == "'" else "''"
        return chr(int(found[1][1:], 16)) if len(found[1]) == 5 else _ESCAPES.get(found[1], found[0])

    text = re.sub(r"\\(u[0-9a-fA-F]{4}|.)|''", unescape, token[1:-1])
    # Joins surrogate pairs that were written as two escapes.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def number_of(token: Token) -> int | float:
    text = token.lower().removesuffix("l")
    value: int | float
    if text.startswith("0x"):
        value = int(text, 16)
    else:
        value = int(text) if text.isdigit() and len(text) < 30 else float(text.rstrip("df"))
    if value >= 2**64 if type(value) is int else not isfinite(value):
        raise QueryError("this number is too large", at(token))
    return value


def whole_number(token: Token) -> int:
    value = number_of(token)
    if not isinstance(value, int):
        raise QueryError("a whole number is needed here", at(token))
    return value


def _negated(negation: Token | None, expr: Expr) -> Expr:
    return Op("not", (expr,), at=expr.at) if negation else expr


@v_args(inline=True)
class ExpressionBuilder(Transformer[Token, Any]):
    def items(self, *items: object) -> tuple[object, ...]:
        return items

    def maybe(self, part: object = None) -> object:
        return part

    clause = maybe

    def number(self, token: Token) -> Expr:
        return Constant(number_of(token), at=at(token))

    def string(self, token: Token) -> Expr:
        return Constant(unquote_string(token), at=at(token))

    def word_constant(self, token: Token) -> Expr:
        return Constant({"true": True, "false": False}.get(token.lower()), at=at(token))

    def period(self, *parts: Token) -> tree.Period:
        months = millis = 0.0
        for part in parts:
            unit = part.lstrip("0123456789.")
            amount, unit = float(part.removesuffix(unit)), unit.strip().lower()[:3]
            months += amount * _MONTHS.get(unit, 0)
            millis += amount * _UNITS.get(unit, 0)
        if months + millis / (31 * _UNITS["day"]) > _LONGEST_PERIOD_MONTHS:
            raise QueryError("this period is longer than 100 years", at(parts[0]))
        if not months.is_integer():
            raise QueryError("months must be whole", at(parts[0]))
        return tree.Period(int(months), round(millis), at=at(parts[0]))

    def name(self, token: Token) -> Expr:
        return Name((unquote_name(token),), at=at(token))

    def member(self, base: Expr, token: Token) -> Expr:
        key = token[1:].strip()
        if key.startswith("$") and key[1:].isdecimal():
            return self.index(base, Constant(int(key[1:20])))
        return self.index(base, Constant(unquote_name(key.removeprefix("$$"))))

    def index(self, base: Expr, key: Expr) -> Expr:
        if isinstance(base, Name) and isinstance(key, Constant) and key.kind in {int, str}:
            return Name((*base.path, key.value), at=base.at)  # type: ignore[arg-type]
        return Op("index", (base, key), at=base.at)

    def method(self, receiver: Expr, token: Token, args: Exprs | None) -> Expr:
        return tree.Method(receiver, token[1:].strip(), args or (), at=at(token) + 1)

    def call(
        self,
        name: Token,
        distinct: Token | None,
        args: Exprs | None,
        only: Expr | None,
        over: tree.Over | None,
    ) -> Expr:
        once = words(distinct or "") == "distinct"
        return tree.Call(" ".join(name.split()), args or (), once, only, over, at=at(name))

    def dynamic(self, field: Expr) -> Expr:
        return tree.Call("nullable", (field,), at=field.at)

    def member_value(self, name: Token, value: Expr | None) -> tree.Column:
        return tree.Column(value or self.name(name), unquote_name(name), at=at(name))

    def map_of(self, token: Token, *members: tree.Column) -> Expr:
        return tree.MapOf(members, at=at(token))

    def over(
        self, partition: Exprs | None, order: tuple[tree.Ordering, ...] | None, *rest: Expr | None
    ) -> tree.Over:
        return tree.Over(partition or (), order or (), *rest)

    def star(self, of: Token | Expr) -> Expr:
        return tree.Star(at=at(of)) if isinstance(of, Token) else tree.Star(of, at=of.at)

    def ordering(self, expr: Expr, direction: Token | None) -> tree.Ordering:
        return tree.Ordering(expr, words(direction or "") == "desc", at=expr.at)

    def any_of(self, *args: Expr) -> Expr:
        return Op("or", args, at=args[0].at)

    def all_of(self, *args: Expr) -> Expr:
        return Op("and", args, at=args[0].at)

    def concat(self, *args: Expr) -> Expr:
        return Op("||", args, at=args[0].at)

    def prefix(self, op: Token, operand: Expr) -> Expr:
        if op == "-" and isinstance(operand, Constant) and operand.kind in {int, float}:
            return Constant(-operand.value, at=at(op))  # type: ignore[operator]
        return Op({"-": "negative", "+": "positive"}.get(op, "not"), (operand,), at=at(op))

    def binary(self, left: Expr, op: Token, right: Expr) -> Expr:
        return Op(_SPELLINGS.get(op, words(op)), (left, right), at=left.at)

    def matches(
        self, text: Expr, negation: Token | None, op: Token, pattern: Expr, escape: Token | None
    ) -> Expr:
        args = (text, pattern, *([self.string(escape)] if escape else []))
        return _negated(negation, Op(words(op), args, at=pattern.at))

    def between(self, operand: Expr, negation: Token | None, low: Expr, high: Expr) -> Expr:
        return Op("not between" if negation else "between", (operand, low, high), at=operand.at)

    def open(self, bracket: Token) -> Token:
        return bracket

    close = open

    def in_range(
        self, operand: Expr, negation: Token | None, left: str, low: Expr, high: Expr, right: str
    ) -> Expr:
        return Op(f"{'not ' if negation else ''}in {left}{right}", (operand, low, high), at=operand.at)

    def member_of(
        self, operand: Expr, negation: Token | None, left: Token, among: Select | Exprs, right: Token
    ) -> Expr:
        if left + right not in {"()", "[]"}:
            raise QueryError(f'"{left}" is closed by "{right}"', at(right))
        if isinstance(among, Select):
            return _negated(negation, Subquery(among, "any", "=", operand, at=among.at))
        return _negated(negation, Op("in", (operand, *among), at=operand.at))

    def quantified(self, operand: Expr, op: Token, quantifier: Token, among: Select | Exprs) -> Expr:
        every = quantifier.lower() == "all"
        if isinstance(among, Select):
            return Subquery(
                among, "all" if every else "any", _SPELLINGS.get(op, str(op)), operand, at=among.at
            )
        if (_SPELLINGS.get(op, op), every) in {("=", False), ("!=", True)}:
            return _negated(quantifier if every else None, Op("in", (operand, *among), at=operand.at))
        arrays = (item.args if isinstance(item, Op) and item.op == "array" else (item,) for item in among)
        tests = tuple(self.binary(operand, op, item) for items in arrays for item in items)
        return Op("and" if every else "or", tests or (Constant(every),), at=operand.at)

    def case(
        self,
        token: Token,
        subject: Expr | None,
        branches: tuple[tuple[Expr, Expr], ...],
        otherwise: Expr | None,
    ) -> Expr:
        return tree.Case(subject, branches, otherwise, at=at(token))

    def cast(self, _: Token, expr: Expr, to: Token, size: tuple[Token, ...] | None) -> Expr:
        digits = tuple(whole_number(part) for part in size or () if part.type == "NUMBER")
        return tree.Cast(expr, to.removeprefix("java.lang."), digits, at=at(to))

    def tuple_of(self, first: Expr | None, rest: Exprs | None) -> Expr:
        return Op("tuple", (first, *rest), at=first.at) if first and rest else Op("tuple", ())

    def array_of(self, items: Exprs | None) -> Expr:
        return Op("array", items or (), at=items[0].at if items else 0)

    def scalar_subquery(self, select: Select) -> Expr:
        return Subquery(select, at=select.at)

    def exists(self, subject: Select | Expr) -> Expr:
        if isinstance(subject, Select):
            return Subquery(subject, "exists", at=subject.at)
        return Op("is not", (self.dynamic(subject), Constant(None)), at=subject.at)
