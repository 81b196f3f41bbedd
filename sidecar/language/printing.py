"""An expression reprinted as Norikra does it, to name a column that has no alias."""

from sidecar.language import tree
from sidecar.language.aggregate_calls import builtin_aggregate
from sidecar.language.tree import Expr, Op
from sidecar.records.batch import Path
from sidecar.values import to_text

_PRECEDENCE = {"or": 1, "and": 2, "not": 3, "&": 5, "|": 5, "^": 5, "||": 6, "+": 7, "-": 7}
_PRECEDENCE |= {"*": 8, "/": 8, "%": 8, "negative": 9, "positive": 9, "index": 10, "array": 10}
_COMPARISON = 4


def path_text(path: Path) -> str:
    nested = (
        f"${step}" if isinstance(step, int) else f"$${step}" if step[:1].isdigit() else step
        for step in path[1:]
    )
    return ".".join([str(path[0]), *nested])


def reprint(expr: Expr | None) -> str:
    match expr:
        case tree.Constant(str(text)):
            return f'"{text}"'
        case tree.Constant(value):
            return to_text(value) or "null"
        case tree.Period(months, millis):
            return f"{months} months" if months else f"{millis / 1000:g} seconds"
        case tree.Name(path):
            return "current_timestamp()" if path == ("current_timestamp",) else path_text(path)
        case tree.Call(name, (only,)) if name.lower() == "nullable":
            return reprint(only)
        case tree.Call(name, args, distinct):
            name = name[1:] if name.lower() in {"fmin", "fmax"} else name
            return f"{name if ' ' in name else name.lower()}({'distinct ' * distinct}{_listed(args)})"
        case tree.Method(receiver, name, args):
            return f"{reprint(receiver)}.{name}({_listed(args)})"
        case tree.Cast(operand, to):
            return f"cast({reprint(operand)},{to})"
        case tree.Case(subject, branches, otherwise):
            parts = [reprint(subject)] if subject else []
            parts += [f"when {reprint(when)} then {_operand(then)}" for when, then in branches]
            return " ".join(["case", *parts, *([f"else {_operand(otherwise)}"] if otherwise else []), "end"])
        case tree.Subquery(select, "scalar") if len(select.columns) == 1:
            return select.columns[0].alias or reprint(select.columns[0].expr)
        case tree.Subquery():
            return "subselect"
        case tree.MapOf(columns):
            return f"new{{{','.join(f'{item.alias}={reprint(item.expr)}' for item in columns)}}}"
        case tree.Ordering(inner):
            return reprint(inner)
        case Op():
            return _operation(expr)
    return "*"


def _listed(args: tuple[Expr, ...]) -> str:
    return ",".join(map(reprint, args))


def _operand(expr: Expr, level: int = 1) -> str:
    own = _PRECEDENCE.get(expr.op, _COMPARISON) if isinstance(expr, Op) else level
    bracketed = own < level or (isinstance(expr, tree.Call) and builtin_aggregate(expr))
    return f"({reprint(expr)})" if bracketed else reprint(expr)


def _operation(expr: Op) -> str:
    level = _PRECEDENCE.get(expr.op, _COMPARISON)
    parts = [_operand(arg, level) for arg in expr.args]
    match expr.op, expr.args:
        case "not", (Op("in" | "like" | "regexp") as inner,):
            return _operation(inner).replace(f" {inner.op} ", f" not {inner.op} ", 1)
        case "not" | "negative" | "positive", _:
            return {"not": "not ", "negative": "-", "positive": "+"}[expr.op] + parts[0]
        case "index", (base, tree.Constant(str(key))):
            return f"{reprint(base)}.{key}"
        case "index", (base, key):
            return f"{reprint(base)}[{reprint(key)}]"
        case "array" | "tuple", _:
            return f"{{{_listed(expr.args)}}}"
        case "in", _:
            return f"{parts[0]} in ({_listed(expr.args[1:])})"
        case "between" | "not between", _:
            return f"{parts[0]} {expr.op} {parts[1]} and {parts[2]}"
        case op, (_, _, _) if "in " in op:
            return f"{parts[0]} {op[:-1]}{parts[1]}:{parts[2]}{op[-1]}"
    return (f" {expr.op} " if expr.op[0].isalpha() else expr.op).join(parts)
