"""Builds the nodes of patterns and MATCH_RECOGNIZE as the parser recognises them."""

from dataclasses import replace
from itertools import permutations
from typing import Any

from lark import Token, v_args

from sidecar.language import pattern_tree as nodes
from sidecar.language import tree
from sidecar.language.constants import check_arity, whole_constant
from sidecar.language.crontab import Crontab, parse_crontab
from sidecar.language.errors import QueryError
from sidecar.language.expressions import ExpressionBuilder, Exprs, at, unquote_name, words
from sidecar.language.pattern_tree import Part
from sidecar.language.tree import Call, Constant, Expr, Node
from sidecar.suggest import did_you_mean

_GUARDS = {"timer:within": "timer:within(period)", "timer:withinmax": "timer:withinmax(period, count)"}
_QUANTIFIERS = {"*": "0,", "+": "1,", "?": "0,1"}
_MOST_PERMUTED = 5

type _Bounds = tuple[Expr | None, Expr | None]


@v_args(inline=True)
class PatternBuilder(ExpressionBuilder):
    def pattern_origin(self, token: Token, root: Part | Call) -> tree.Source:
        return tree.Source(nodes.Pattern(_part(root), at=at(token)), at=at(token))

    def awaited(self, tag: Token | None, target: Token, conditions: Exprs | None) -> Part:
        name = unquote_name(tag) if tag else None
        return nodes.Awaited(name, unquote_name(target), conditions or (), at=at(tag or target))

    def followed_by(self, first: Part, arrow: Token, then: Part) -> Part:
        most = arrow.strip("-[]>")
        return nodes.FollowedBy(_part(first), _part(then), int(most) if most else None, at=first.at)

    def one_of(self, *parts: Part) -> Part:
        return nodes.OneOf(tuple(map(_part, parts)), at=parts[0].at)

    def each_of(self, *parts: Part) -> Part:
        return nodes.EachOf(tuple(map(_part, parts)), at=parts[0].at)

    def absent(self, token: Token, part: Part) -> Part:
        return nodes.Absent(_part(part), at=at(token))

    def every(self, token: Token, part: Part) -> Part:
        return nodes.Every(_part(part), at=at(token))

    def every_distinct(self, token: Token, keys: Exprs, part: Part) -> Part:
        period = keys[-1] if len(keys) > 1 and isinstance(keys[-1], tree.Period) else None
        return nodes.Every(_part(part), keys[:-1] if period else keys, period, at=at(token))

    def exact_bounds(self, count: Expr) -> _Bounds:
        return count, count

    def repeat(self, bounds: _Bounds, part: Part, until: Part | None = None) -> Part:
        least = whole_constant(bounds[0], "the number of repeats") if bounds[0] else 0
        most = whole_constant(bounds[1], "the number of repeats", max(least, 1)) if bounds[1] else None
        if least != most and not until:
            raise QueryError("a range of repeats needs UNTIL, to say when it ends", part.at)
        return nodes.Repeat(_part(part), least, most, until and _part(until), at=part.at)

    def until(self, part: Part, until: Part) -> Part:
        return self.repeat((None, None), part, until)

    def timer(self, name: Token, args: Exprs | None, unit: Token | None) -> Call:
        if args and unit:
            seconds = Constant(self.period(Token("PERIOD", f"1 {unit}")).millis / 1000)
            args = (*args[:-1], tree.Op("*", (args[-1], seconds), at=args[-1].at))
        return Call("".join(name.lower().split()), args or (), at=at(name))

    def crontab(self, token: Token) -> Crontab:
        return parse_crontab(token[1:-1], at(token))

    def timer_at(self, token: Token, crontab: Crontab) -> Part:
        return nodes.At(crontab, at=at(token))

    def guard(self, part: Part, call: Call) -> Part:
        if call.name not in _GUARDS:
            raise QueryError(f'unknown guard "{call.name}"{did_you_mean(call.name, _GUARDS)}', call.at)
        count = 1 + _GUARDS[call.name].count(",")
        check_arity(call, count, count, _GUARDS[call.name])
        most = whole_constant(call.args[1], "the count") if count == 2 else None
        return nodes.Guard(_part(part), call.args[0], most, at=part.at)

    def guard_while(self, part: Part, condition: Expr) -> Part:
        return nodes.Guard(_part(part), condition=condition, at=part.at)

    def recognize(self, token: Token, partition: Exprs | None, *rest: Any) -> nodes.Recognize:
        measures, all_matches, written_skip, rows, interval, terminated, definitions = rest
        skip: Any = words(written_skip or "past last row")
        return nodes.Recognize(
            *(tree.Source(""), partition or (), measures, bool(all_matches), skip, rows),
            *(interval, bool(terminated), definitions or ()),
            at=at(token),
        )

    def measure(self, expr: Expr, name: Token) -> tree.Column:
        return tree.Column(expr, unquote_name(name), at=at(name))

    def definition(self, name: Token, expr: Expr) -> tree.Column:
        return self.measure(expr, name)

    def row_variable(self, name: Token) -> Node:
        return nodes.RowVariable(unquote_name(name), at=at(name))

    def row_sequence(self, *parts: Node) -> Node:
        return nodes.RowSequence(parts, at=parts[0].at)

    def row_choice(self, *parts: Node) -> Node:
        return nodes.RowChoice(parts, at=parts[0].at)

    def row_permutations(self, token: Token, *parts: Node) -> Node:
        choice = nodes.RowChoice(parts, at=at(token))
        if len(parts) > _MOST_PERMUTED or sum(1 for _ in tree.walk(choice)) > 1000:
            raise QueryError(f"{token} takes at most {_MOST_PERMUTED} short parts", at(token))
        return replace(choice, parts=tuple(map(nodes.RowSequence, permutations(parts))))

    def row_repeat(self, part: Node, token: Token) -> Node:
        greedy = token == "?" or not token.endswith("?")
        bounds = _QUANTIFIERS.get(token[0]) or "".join(token.strip("{}?").split())
        low, comma, high = bounds.partition(",")
        least, most = int(low or 0), (int(high) if high else None) if comma else int(low)
        if most is not None and most < max(least, 1):
            raise QueryError(f"{token} matches nothing", at(token))
        return nodes.RowRepeat(part, least, most, greedy, at=part.at)


def _part(written: Part | Call) -> Part:
    if isinstance(written, Part):
        return written
    if written.name in _GUARDS:
        raise QueryError(f"{written.name} follows WHERE: x=t WHERE {_GUARDS[written.name]}", written.at)
    if written.name != "timer:interval":
        raise QueryError(f"{written.name} is not supported; use timer:interval or timer:at", written.at)
    check_arity(written, 1, 1, "timer:interval(period)")
    return nodes.Interval(written.args[0], at=written.at)
