"""Compiles an expression to one Python expression, with only the checks that its operands need."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from sidecar.engine.codegen.code import Bindings, Code, event_of, stream_bindings
from sidecar.engine.codegen.runtime import OPERATIONS, ORDERINGS
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context
from sidecar.functions.table import VARYING
from sidecar.language import plan, tree
from sidecar.language.constants import constant_of
from sidecar.language.errors import QueryError
from sidecar.language.tree import Constant, Expr, Op
from sidecar.values import Kind

_KINDS: dict[type, Kind] = {str: Kind.STRING, int: Kind.NUMBER, float: Kind.NUMBER, bool: Kind.BOOLEAN}
CAST_KINDS = {"string": Kind.STRING, "datetime": Kind.STRING, "boolean": Kind.BOOLEAN}
CAST_KINDS |= {"integer": Kind.NUMBER, "float": Kind.NUMBER}
_EXACT_TYPES = {"string": "str", "integer": "int", "float": "float"}
_RANGES = {"between": "[]", "in []": "[]", "in [)": "[)", "in (]": "(]", "in ()": "()"}


class Compiler:
    def __init__(self, writer: Writer, bindings: Bindings) -> None:
        self.writer = writer
        self.bindings = bindings

    def extended(self, bindings: Bindings) -> Compiler:
        return Compiler(self.writer, self.bindings | bindings)

    def value(self, expr: Expr) -> Code:
        """A clean value, fit to keep or to send."""
        code = self._compile(expr)
        if not code.wild:
            return code
        first, again = self.once(code)
        return Code(f"({again} if {first} is None or -9e18 < {again} < 9e18 else tidy({again}))", Kind.NUMBER)

    def number(self, expr: Expr) -> Code:
        return self.as_number(self.value(expr))

    def test(self, expr: Expr) -> str:
        """Truthy only when the expression is true."""
        if isinstance(expr, Op) and expr.op in {"and", "or"} and expr not in self.bindings:
            return "(" + f" {expr.op} ".join(map(self.test, expr.args)) + ")"
        return self._boolean(expr).text

    def group_key(self, code: Code) -> str:
        if code.kind in {Kind.STRING, Kind.NUMBER}:
            return code.text
        first, again = self.once(code)
        return f"({again} if type({first}) is str or type({again}) is int else group_key({again}))"

    def joint_key(self, parts: Iterable[Expr]) -> str:
        codes = [self.value(part) for part in parts]
        if len(codes) != 1:
            return f"joint_key({', '.join(code.text for code in codes)})"
        first, again = self.once(codes[0])
        return f"({again} if type({first}) is int else equality_key({again}))"

    def row(self, columns: Iterable[tuple[str | None, Expr]]) -> str:
        items = [
            f"**(as_record({self.value(expr).text}) or {{}})"
            if name is None
            else f"{self.writer.constant(name)}: {self.value(expr).text}"
            for name, expr in columns
        ]
        return "{" + ", ".join(items) + "}"

    def once(self, code: Code) -> tuple[str, str]:
        """Text that works the value out, and text that reads it again afterwards."""
        if code.simple:
            return code.text, code.text
        name = self.writer.temporary()
        return f"({name} := {code.text})", name

    def as_number(self, code: Code) -> Code:
        if code.kind is Kind.NUMBER:
            return code
        first, again = self.once(code)
        if code.surely(Kind.STRING):
            found = self.writer.temporary()
            return Code(
                f"(as_number({again}) if ({found} := numbers.get({first})) is None else {found})", Kind.NUMBER
            )
        as_it_is = f"type({first}) is float or type({again}) is int or {again} is None"
        return Code(f"({again} if {as_it_is} else as_number({again}))", Kind.NUMBER)

    def convert(self, code: Code, to: str) -> Code:
        kind = CAST_KINDS.get(to, Kind.ANY)
        if code.kind is kind and to in {"string", "boolean"}:
            return code
        if to not in _EXACT_TYPES:
            return Code(f"as_{to}({code.text})", kind)
        first, again = self.once(code)
        return Code(f"({again} if type({first}) is {_EXACT_TYPES[to]} else as_{to}({again}))", kind)

    def _compile(self, expr: Expr) -> Code:
        if expr in self.bindings:
            return self.bindings[expr]
        context = self.writer.context
        match expr:
            case Constant(value):
                text = self.writer.constant(value) if isinstance(value, str) else f"({value!r})"
                return Code(text, _KINDS.get(type(value), Kind.ANY), value is None, simple=True)
            case plan.Folded():
                return Code(self.writer.constant(constant_of(expr)), nullable=False, simple=True)
            case plan.Field(source, path) if path:
                return Code(f"reach({self.value(plan.Field(source, ())).text}, {self.writer.constant(path)})")
            case plan.Invoke():
                return self._invoke(expr, context)
            case plan.LookupRef(index, outer):
                return Code(f"{self.writer.constant(context.lookups[index])}({self._listed(outer)})")
            case plan.Previous():
                return self._previous(expr, context)
            case tree.Cast(operand, to, size):
                return self._sized(self.convert(self.value(operand), to), to, size)
            case tree.Case():
                return self._case(expr)
            case tree.MapOf(columns):
                return Code(self.row((column.alias, column.expr) for column in columns), nullable=False)
            case Op():
                return self._operation(expr)
        raise TypeError(f"nothing here binds {expr}")

    def _operation(self, expr: Op) -> Code:
        op, args = expr.op, expr.args
        match op:
            case "and" | "or":
                return self._connective(op, args)
            case "not":
                return self._strictly([self._boolean(args[0])], "not {}", Kind.BOOLEAN)
            case "=" | "!=" | "<" | "<=" | ">" | ">=":
                return self._comparison(op, *args)
            case "is" | "is not":
                return self._identity(op == "is", *args)
            case "in":
                return self._membership(args[0], args[1:])
            case _ if op.removeprefix("not ") in _RANGES:
                return self._range(_RANGES[op.removeprefix("not ")], not op.startswith("not "), args)
            case "+" | "-" | "*" | "negative" | "positive" | "/" | "%":
                return self._arithmetic(expr)
            case "&" | "|" | "^":
                return Code(f"calculate({self.writer.constant(OPERATIONS[op])}, {self._listed(args)})")
            case "||":
                parts = [self.convert(self.value(arg), "string") for arg in args]
                return self._strictly(parts, "''.join([" + "{}, " * len(parts) + "])", Kind.STRING)
            case "coalesce":
                codes = [self.value(arg) for arg in args]
                tried = [
                    f"{again} if {first} is not None else " for first, again in map(self.once, codes[:-1])
                ]
                return Code(f"({''.join(tried)}{codes[-1].text})", _common(codes), codes[-1].nullable)
            case "array":
                return Code(f"[{self._listed(args)}]", nullable=False)
            case "group key":
                code = self.value(args[0])
                return Code(self.group_key(code), nullable=code.nullable)
            case "joint key":
                return Code(self.joint_key(args), Kind.STRING)  # hashable as it is, like a string
            case "index" | "size":
                return Code(f"{op}({self._listed(args)})")
            case "holds":
                return Code(f"{self.value(args[0]).text}.holds({self.value(args[1]).text})", Kind.BOOLEAN)
            case "now" | "window_start" | "window_end":
                return Code(f"context.{op}", Kind.NUMBER, nullable=False, simple=True)
            case "timestamp":
                return self._strictly([self.value(args[0])], "format_timestamp({})", Kind.STRING)
        raise TypeError(f"nothing here binds {expr}")

    def _listed(self, args: Iterable[Expr]) -> str:
        return ", ".join(self.value(arg).text for arg in args)

    def _boolean(self, expr: Expr) -> Code:
        return self.convert(self.value(expr), "boolean")

    def _strictly(self, operands: list[Code], template: str, kind: Kind) -> Code:
        """NULL if any operand is."""
        pairs = [self.once(code) if code.nullable else (None, code.text) for code in operands]
        result = template.format(*(again for _, again in pairs))
        if checks := [f"{first} is None" for first, _ in pairs if first]:
            return Code(f"(None if {' or '.join(checks)} else {result})", kind)
        return Code(f"({result})", kind, nullable=False)

    def _connective(self, op: str, args: tuple[Expr, ...]) -> Code:
        codes = [self._boolean(arg) for arg in args]
        if not any(code.nullable for code in codes):
            return Code("(" + f" {op} ".join(code.text for code in codes) + ")", Kind.BOOLEAN, nullable=False)
        decisive = op == "or"
        pairs = [self.once(code) for code in codes]
        decided = " or ".join(f"{first} is {decisive}" for first, _ in pairs)
        unknown = " or ".join(f"{again} is None" for _, again in pairs)
        return Code(f"({decisive} if {decided} else None if {unknown} else {not decisive})", Kind.BOOLEAN)

    def _arithmetic(self, expr: Op) -> Code:
        template, operands = (
            {"negative": "-{}", "positive": "{}"}.get(expr.op, f"{{}} {expr.op} {{}}"),
            list(expr.args),
        )
        # A long sum is written flat: Python allows only so many nested brackets.
        while (
            expr.op in "+-"
            and isinstance(head := operands[0], Op)
            and head.op in {"+", "-"}
            and head not in self.bindings
        ):
            template, operands = f"{{}} {head.op} {template}", [*head.args, *operands[1:]]
        # A product is tidied before it is used, since an integer too large for a float cannot meet one.
        numbers = [self.number(operand) for operand in operands]
        divisor = constant_of(operands[-1])
        if expr.op == "%" or (expr.op == "/" and (type(divisor) not in (int, float) or not divisor)):
            operation = self.writer.constant(OPERATIONS[expr.op])
            return Code(
                f"calculate({operation}, {numbers[0].text}, {numbers[1].text})", Kind.NUMBER, wild=True
            )
        shrinks = expr.op == "positive" or (expr.op == "/" and abs(divisor) >= 1)
        return replace(self._strictly(numbers, template, Kind.NUMBER), wild=not shrinks)

    def _comparison(self, op: str, left: Expr, right: Expr) -> Code:
        codes = [self._compile(left), self._compile(right)]
        kinds = {code.kind for code in codes}
        template = f"{{}} {'==' if op == '=' else op} {{}}"
        if Kind.NUMBER in kinds:
            return self._strictly([self.as_number(code) for code in codes], template, Kind.BOOLEAN)
        if len(kinds) == 1 and Kind.ANY not in kinds and op not in ORDERINGS:
            return self._strictly(codes, template, Kind.BOOLEAN)
        (first, one), (second, other) = map(self.once, codes)
        kind = self.writer.temporary()
        alike = f"({kind} := type({first})) is type({second})"
        if op in ORDERINGS:
            general = f"compare({self.writer.constant(ORDERINGS[op])}, {one}, {other})"
            quick = f"{alike} and ({kind} is int or {kind} is float)"
            return Code(f"({one} {op} {other} if {quick} else {general})", Kind.BOOLEAN)
        quick = f"{alike} and ({kind} is str or {kind} is int)"
        code = Code(f"({one} == {other} if {quick} else equal({one}, {other}))", Kind.BOOLEAN)
        return code if op == "=" else self._strictly([code], "not {}", Kind.BOOLEAN)

    def _identity(self, same: bool, left: Expr, right: Expr) -> Code:
        if right == Constant(None):
            text = f"({self.value(left).text} is None)"
        else:
            (first, one), (second, other) = self.once(self.value(left)), self.once(self.value(right))
            text = f"(equal({first}, {second}) is True or {one} is {other})"
        return Code(text if same else f"(not {text})", Kind.BOOLEAN, nullable=False)

    def _membership(self, operand: Expr, candidates: tuple[Expr, ...]) -> Code:
        code, constants = self.value(operand), [constant_of(candidate) for candidate in candidates]
        kinds = {_KINDS.get(type(constant)) for constant in constants}
        if kinds not in ({Kind.STRING}, {Kind.NUMBER}):
            return Code(f"among({code.text}, {self._listed(candidates)})", Kind.BOOLEAN)
        members = self.writer.constant(frozenset(constants))
        if kinds == {Kind.NUMBER}:
            return self._strictly([self.as_number(code)], f"{{}} in {members}", Kind.BOOLEAN)
        if code.surely(Kind.STRING):
            return Code(f"({code.text} in {members})", Kind.BOOLEAN, nullable=False)
        first, again = self.once(code)
        listed = self.writer.constant(constants)
        return Code(
            f"({again} in {members} if type({first}) is str else among({again}, *{listed}))", Kind.BOOLEAN
        )

    def _range(self, brackets: str, wanted: bool, args: tuple[Expr, ...]) -> Code:
        low, high = ("<=" if bracket in "[]" else "<" for bracket in brackets)
        bounds = [constant_of(arg) for arg in args[1:]]
        if all(type(bound) in (int, float) for bound in bounds):
            number = self.number(args[0])
            first, again = self.once(number) if number.nullable else ("", number.text)
            inside = f"{'' if wanted else 'not '}{min(bounds)!r} {low} {again} {high} {max(bounds)!r}"
            return Code(
                f"({first} is not None and {inside})" if first else f"({inside})",
                Kind.BOOLEAN,
                nullable=False,
            )
        tests = ", ".join(self.writer.constant(ORDERINGS[op]) for op in (low, high))
        return Code(f"within({self._listed(args)}, {tests}, {wanted})", Kind.BOOLEAN, nullable=False)

    def _case(self, case: tree.Case) -> Code:
        results = [self.value(then) for _, then in case.branches] + [
            self.value(case.otherwise or Constant(None))
        ]
        if case.subject is None:
            tests = [self.test(when) for when, _ in case.branches]
        else:
            subject = self.value(case.subject)
            first, again = self.once(subject)
            tests = [
                self.extended(
                    {
                        case.subject: replace(
                            subject, text=again if index else first, simple=bool(index) or subject.simple
                        )
                    }
                ).test(Op("is" if when == Constant(None) else "=", (case.subject, when)))
                for index, (when, _) in enumerate(case.branches)
            ]
        chain = "".join(
            f"{result.text} if {test} else " for result, test in zip(results, tests, strict=False)
        )
        return Code(f"({chain}{results[-1].text})", _common(results), any(code.nullable for code in results))

    def _sized(self, code: Code, to: str, size: tuple[int, ...]) -> Code:
        if size and to == "string":
            return self._strictly([code], f"{{}}[:{size[0]}]", Kind.STRING)
        if size and to == "float":
            return self._strictly([code], f"round({{}}, {size[1] if size[1:] else 0})", Kind.NUMBER)
        return code

    def _invoke(self, call: plan.Invoke, context: Context) -> Code:
        on_fault = partial(context.mismatch, f"{call.function.name}() could not use an argument")
        try:
            function = call.function.bind([constant_of(arg) for arg in call.args], on_fault)
        except ValueError as error:
            raise QueryError(f"{call.function.name}: {error}", call.at) from None
        name, codes = self.writer.constant(function), [self.value(arg) for arg in call.args]
        if not hasattr(function, "memo"):
            return Code(f"{name}({', '.join(code.text for code in codes)})", call.function.returns)
        place = [constant_of(arg) for arg in call.args].index(VARYING)
        (first, key), memo = self.once(codes[place]), self.writer.constant(function.memo)
        if codes[place].kind is Kind.STRING:
            known = f"{first} in {memo}"
        else:
            known = f"(type({first}) is int or type({key}) is str) and {key} in {memo}"
        args = ", ".join(key if index == place else code.text for index, code in enumerate(codes))
        return Code(f"({memo}[{key}] if {known} else {name}({args}))", call.function.returns)

    def _previous(self, expr: plan.Previous, context: Context) -> Code:
        event, found = self.value(event_of(expr.source)).text, self.writer.temporary()
        lookback = self.writer.constant(context.lookbacks[expr.source])
        index = self.convert(self.value(expr.index), "integer").text
        call = f"{lookback}({self.writer.constant(expr.how)}, {event}, {index})"
        if expr.how == "prevcount":
            return Code(call, Kind.NUMBER)
        read = compile_function(context, stream_bindings(context.streams[expr.source], "e"), expr.expr)
        each = self.writer.constant(read)
        result = f"[{each}(other) for other in {found}]" if expr.how == "prevwindow" else f"{each}({found})"
        return Code(f"(None if ({found} := {call}) is None else {result})")


def _common(codes: list[Code]) -> Kind:
    kinds = {code.kind for code in codes if code.text != "(None)"}
    return kinds.pop() if len(kinds) == 1 else Kind.ANY


def compile_function(
    context: Context, bindings: Bindings, what: Expr | Callable[[Compiler], str], name: str = "read"
) -> Callable[[Any], Any]:
    """A function of `e` that gives the value of an expression, or of the code that `what` writes."""
    writer = Writer(context, name, "e")
    compiler = Compiler(writer, bindings)
    writer.line(f"return {compiler.value(what).text if isinstance(what, Expr) else what(compiler)}")
    return writer.compile()
