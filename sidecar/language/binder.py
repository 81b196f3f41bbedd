"""Turns an expression as written into one that can run: names resolved, functions found and checked."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from sidecar.aggregates.table import AGGREGATES, ALIASES
from sidecar.functions import table as functions
from sidecar.functions.table import VARYING, Function
from sidecar.language import tree
from sidecar.language.aggregate_calls import BY_RANK, bind_aggregate, builtin_aggregate
from sidecar.language.constants import as_expr, check_arity, check_plain, constant_of
from sidecar.language.errors import QueryError
from sidecar.language.plan import Invoke, Meta
from sidecar.language.printing import path_text
from sidecar.language.scope import Relation, Scope
from sidecar.language.tree import Call, Constant, Expr, Name, Node, Op, Star
from sidecar.suggest import did_you_mean

CAST_TYPES = {
    name: kind
    for kind, names in {
        "string": "string varchar nvarchar char character text",
        "integer": "int integer long bigint short smallint tinyint byte biginteger",
        "float": "double float real decimal numeric bigdecimal",
        "boolean": "boolean bool bit",
        "datetime": "datetime timestamp",
        "array": "array",
        "record": "record map",
    }.items()
    for name in names.split()
}
SPECIAL_FUNCTIONS = {
    "coalesce(x, …)": "The first argument that is not NULL.",
    "nullable(field)": "The field, or NULL where the record lacks it, instead of skipping the record.",
    "grouping(key)": "1 in a ROLLUP, CUBE or GROUPING SETS row that is a total over `key`, else 0.",
    "current_timestamp()": "The clock, in epoch milliseconds.",
    "record_tag()": "The record's tag.",
    "record_time()": "The record's time, in epoch milliseconds.",
    "record_size()": "The record's size as msgpack, in bytes.",
}
_JAVA_PACKAGE = re.compile(r"\bjava\.(?:lang|util|text|net|math)\.")


@dataclass
class Binder:
    scope: Scope
    special: Callable[[Binder, Node], Expr | None]
    """Binds what only one dialect has, or gives None."""
    event_time: bool = False
    clause: str | None = None
    """Set where aggregates cannot stand, to name the place."""
    aliases: dict[str, Expr] = field(default_factory=dict)
    aggregating: bool = False
    nullable: bool = False

    def bind(self, expr: Expr) -> Expr:
        return tree.rewrite(expr, self._change)

    def within(self, clause: str) -> Binder:
        return replace(self, clause=clause)

    def inside_aggregate(self, call: Call) -> Binder:
        if self.clause:
            raise QueryError(f"the aggregate {call.name} cannot stand in {self.clause}", call.at)
        return replace(self, clause="another aggregate", aliases={}, aggregating=True)

    def time(self, at: int) -> Expr:
        relation = self.scope.only("the record's time", at)
        return relation.carry(Meta(relation.stream.id, "time"))

    def record_or_value(self, expr: Expr) -> Expr:
        if not isinstance(expr, Star):
            return self.bind(expr)
        if expr.of is None:
            return self.scope.only("*", expr.at).read(())
        relation = self.named_relation(expr.of)
        return relation.read(()) if relation else self.bind(expr.of)

    def named_relation(self, expr: Expr) -> Relation | None:
        return self.scope.relation(expr.path[0]) if isinstance(expr, Name) and len(expr.path) == 1 else None

    def invoke(self, function: Function, args: tuple[Expr, ...], at: int) -> Expr:
        check_arity(
            Call(function.name, args, at=at), function.min_args, function.max_args, function.signature
        )
        constants = [constant_of(arg) for arg in args]
        if function.reads_files:
            # Planning touches no file: whoever asked may not be allowed to read it.
            return Invoke(function, args, at=at)
        try:
            bound = function.bind(constants, lambda: None)
        except ValueError as error:
            raise QueryError(f"{function.name}: {error}", at) from None
        if function.pure and VARYING not in constants:
            return as_expr(bound(*constants))
        return Invoke(function, args, at=at)

    def _change(self, expr: Node) -> Node | None:
        if bound := self.special(self, expr):
            return bound
        match expr:
            case Name():
                return self._name(expr)
            case Call():
                return self._call(expr)
            case tree.Method():
                return self._method(expr)
            case tree.Period():
                return as_expr(constant_of(expr))
            case Op("like" | "regexp" as name, args):
                return self._call(Call(name, args, at=expr.at))
            case Op("index", (Call(name, (rank,)) as call, Constant(str(key)))) if name.lower() in BY_RANK:
                return self.bind(replace(call, args=(rank, Name((key,)))))
            case tree.Cast(operand, to, size):
                if to.lower() not in CAST_TYPES:
                    raise QueryError(f'unknown type "{to}"{did_you_mean(to, CAST_TYPES)}', expr.at)
                return tree.Cast(self.bind(operand), CAST_TYPES[to.lower()], size)
            case tree.MapOf(columns):
                return tree.MapOf(
                    tuple(replace(item, expr=self.record_or_value(item.expr)) for item in columns)
                )
            case Star() | tree.Ordering() | Op("tuple"):
                what = {Star: "*", tree.Ordering: "ASC or DESC"}.get(type(expr), "a list in brackets")
                raise QueryError(f"{what} cannot stand here", expr.at)
        return None

    def _name(self, name: Name) -> Expr:
        first = str(name.path[0])
        if len(name.path) == 1 and first in self.aliases:
            return replace(self, aliases={}).bind(self.aliases[first])
        if len(name.path) == 1 and first.lower() == "current_timestamp":
            return Op("now", ())
        if len(name.path) > 1 and (first == "java" or first[:1].isupper()) and not self.scope.relation(first):
            function = functions.find_function(_JAVA_PACKAGE.sub("", path_text(name.path)))
            if function and function.constant:
                return self.invoke(function, (), name.at)
        return self.scope.resolve(name, self.nullable)

    def _call(self, call: Call) -> Expr:
        if _JAVA_PACKAGE.sub("", call.name) == "new Date" and not call.args:
            return Op("now", ())
        if aggregate := builtin_aggregate(call):
            return bind_aggregate(self, call, aggregate)
        name = {"min": "least", "max": "greatest"}.get(call.name.lower(), call.name)
        if special := self._special_function(call):
            check_plain(call)
            return special
        if function := functions.find_function(_JAVA_PACKAGE.sub("", name)):
            check_plain(call)
            args = call.args
            if function.unit_first and args and isinstance(args[0], Name):
                args = (Constant(path_text(args[0].path)), *args[1:])
            return self.invoke(function, tuple(map(self.bind, args)), call.at)
        if functions.find_aggregate(name):
            return bind_aggregate(self, call, name.lower())
        known = [*AGGREGATES, *ALIASES, *functions.function_names(), *functions.aggregate_names()]
        known += [signature.split("(")[0] for signature in SPECIAL_FUNCTIONS]
        raise QueryError(f'unknown function "{name}"{did_you_mean(name, known)}', call.at)

    def _special_function(self, call: Call) -> Expr | None:
        name: Any = call.name.lower()
        usage = next((signature for signature in SPECIAL_FUNCTIONS if signature.startswith(f"{name}(")), None)
        if not usage:
            return None
        count = int(not usage.endswith("()"))
        check_arity(call, count, None if name == "coalesce" else count, usage)
        match name:
            case "nullable":
                return replace(self, nullable=True).bind(call.args[0])
            case "current_timestamp":
                return Op("now", ())
            case "record_time":
                return self.time(call.at)
            case "record_tag":
                relation = self.scope.only(usage, call.at)
                return relation.carry(Meta(relation.stream.id, "tag"))
            case "record_size":
                return Op("size", (self.record_or_value(Star(at=call.at)),))
            case "grouping" if self.clause:
                raise QueryError(f"grouping cannot stand in {self.clause}", call.at)
        return Op(name, tuple(map(self.bind, call.args)), at=call.at)

    def _method(self, method: tree.Method) -> Expr:
        args = tuple(map(self.bind, method.args))
        owner = (
            _JAVA_PACKAGE.sub("", path_text(method.receiver.path))
            if isinstance(method.receiver, Name)
            else ""
        )
        if (owner, method.name, args) == ("System", "currentTimeMillis", ()):
            return Op("now", ())
        if owner[:1].isupper() and (static := functions.find_function(f"{owner}.{method.name}")):
            return self.invoke(static, args, method.at)
        if function := functions.find_method(method.name):
            return self.invoke(function, (self.bind(method.receiver), *args), method.at)
        statics = [name.split(".")[1] for name in functions.function_names() if name.startswith(f"{owner}.")]
        hint = did_you_mean(method.name, statics or functions.method_names())
        raise QueryError(f'unknown method "{method.name}"{hint}', method.at)
