"""Jaql's expressions in SQL's terms: each variable is replaced by the expression that it stands for."""

from collections.abc import Mapping
from dataclasses import field, replace
from itertools import islice

from sidecar.functions.table import Function, find_aggregate, find_function
from sidecar.language import jaql_syntax as syntax
from sidecar.language import tree
from sidecar.language.aggregate_calls import builtin_aggregate
from sidecar.language.errors import QueryError
from sidecar.language.plan import BOX, Invoke
from sidecar.language.tree import Call, Column, Constant, Expr, MapOf, Name, Node, Op, Star, all_of, node
from sidecar.suggest import did_you_mean
from sidecar.values import Value

_MOST_NODES, _MOST_LEVELS = 200_000, 50

_OF_ARRAYS = {"count": "size", "sum": "sumOf", "avg": "average", "min": "min", "max": "max"}
_OF_ARRAYS |= {"distinct": "distinctOf"}
_RENAMED = {"strcat": "concat", "strlen": "len", "strtolowercase": "lower", "strtouppercase": "upper"}
_RENAMED |= {"strsplit": "split", "strjoin": "array_join", "firstnonnull": "coalesce"}
_CASTS = {"long", "double", "string", "boolean"}

type Variables = Mapping[str, Expr]


@node
class Row(Expr):
    """A record of a file, target or earlier step."""

    alias: str
    may_be_boxed: bool


@node
class Members(Expr):
    """A group, as an array that holds `each` for every element that meets `only`."""

    each: Expr
    only: Expr | None = None
    distinct: bool = False


@node
class Relation(Expr):
    """A variable's pipeline, with the variables that were in force where it was written."""

    source: Expr
    variables: Variables = field(compare=False)


@node
class _Items(Expr):
    """`array[*]`: a field of this is that field of every item."""

    array: Expr


def _pluck(array: list[Value], key: str) -> Value:
    return [item.get(key) if isinstance(item, dict) else None for item in array]


def _as_row(value: Value) -> Value:
    return value if isinstance(value, dict) else {"value": value}


_PLUCK, AS_ROW = Function("[*]", _pluck), Function("row", _as_row)


def evaluate(expr: Expr, variables: Variables) -> Expr:
    def change(found: Node) -> Node | None:
        match found:
            case Name((str(name),)):
                return _variable(name, variables, found.at)
            case Op("index", (base, key)):
                return index(evaluate(base, variables), evaluate(key, variables))
            case Op("every", (base,)):
                array = evaluate(base, variables)
                return array if isinstance(array, Members) else _Items(array)
            case Op("among", args):
                operand, items = (evaluate(arg, variables) for arg in args)
                if isinstance(items, Op) and items.op == "array" and items.args:
                    return Op("in", (operand, *items.args))
                return Call("array_contains", (items, operand))
            case Call():
                return _call(found, variables)
            case syntax.Pipe():
                return _members_piped(found, variables)
            case syntax.Join():
                raise QueryError("a join starts a pipeline, and cannot stand inside an expression", found.at)
        return None

    value = tree.rewrite(expr, change)
    if exceeds(value, _MOST_NODES, _MOST_LEVELS):
        raise QueryError("with its variables filled in, this expression is too large", expr.at)
    return value


def exceeds(root: Expr, nodes: int, levels: int) -> bool:
    level: list[Node] = [root]
    for _ in range(levels):
        level = list(islice((child for parent in level for child in tree.children(parent)), nodes + 1))
        if (nodes := nodes - len(level)) < 0 or not level:
            break
    return bool(level)


def _variable(name: str, variables: Variables, at: int) -> Expr:
    if name not in variables:
        is_field = "$" in variables and not name.startswith("$")
        hint = did_you_mean(name, variables) or (f"; a field is written $.{name}" if is_field else "")
        raise QueryError(f'"{name}" is not defined here{hint}', at)
    if isinstance(variables[name], Relation):
        raise QueryError(f"{name} is a pipeline, which cannot stand inside an expression; join it", at)
    return variables[name]


def index(base: Expr, key: Expr) -> Expr:
    """`base[key]`, worked out now where it can be, so that only the fields in use are read."""
    step = key.value if isinstance(key, Constant) and key.kind in (str, int) else None
    match base, step:
        case Row(alias), str():
            return Name((alias, step), at=key.at or base.at)
        case Name(path), str() | int():
            return Name((*path, step), at=base.at)
        case Members(each), str():
            return replace(base, each=index(each, key))
        case Members(each, only), 0:
            return Call("first", (each,), filter=only)
        case _Items(array), str():
            return _Items(Invoke(_PLUCK, (array, key)))
        case MapOf(columns), str():
            found: list[Expr] = []
            for column in columns:
                if column.alias == step:
                    found = [column.expr]
                elif isinstance(column.expr, Star) and column.expr.of:
                    found.insert(0, index(column.expr.of, key))
            return Call("coalesce", tuple(found)) if found[1:] else found[0] if found else Constant(None)
    return Op("index", (base, key), at=base.at)


def _call(call: Call, variables: Variables) -> Expr:
    name = _RENAMED.get(call.name.lower(), call.name)
    if name in {"read", "write"}:
        raise QueryError(
            f"{name} belongs at the {'start' if name == 'read' else 'end'} of a pipeline", call.at
        )
    unit = call.args[:1] if (function := find_function(name)) and function.unit_first else ()
    unit = tuple(arg for arg in unit if isinstance(arg, Name) and arg.path[0] not in variables)
    call = replace(
        call, name=name, args=(*unit, *(evaluate(arg, variables) for arg in call.args[len(unit) :]))
    )
    is_aggregate = builtin_aggregate(call) or (not function and find_aggregate(name))
    match call.args:
        case (Members() as members,) if name == "distinct":
            return replace(members, distinct=True)
        case (Members(each, only, distinct), *rest) if is_aggregate:
            counts_all = name == "count" and not distinct  # It is an array's length, nulls included.
            return replace(
                call, args=(Constant(1) if counts_all else each, *rest), distinct=distinct, filter=only
            )
        case (array,) if name in _OF_ARRAYS:
            return tree.Method(array, _OF_ARRAYS[name], (), at=call.at)
        case (value,) if name in _CASTS:
            return tree.Cast(value, name, at=call.at)
    if is_aggregate:
        raise QueryError(f"{name} takes a group's values: group into {name}($[*].field)", call.at)
    return call


def _members_piped(pipe: syntax.Pipe, variables: Variables) -> Expr:
    value = evaluate(pipe.head, variables)
    for stage in pipe.stages:
        match stage, value:
            case Call(args=args), _:
                value = _call(replace(stage, args=(Name(("->",)), *args)), {**variables, "->": value})
            case syntax.Filter(name), Members(each, only):
                condition = evaluate(stage.condition, {**variables, name: each})
                value = replace(value, only=all_of([*filter(None, [only]), condition]))
            case syntax.Transform(name), Members(each, distinct=False):
                value = replace(value, each=evaluate(stage.value, {**variables, name: each}))
            case _:
                where = "filter and transform a group, or follow expand"
                raise QueryError(f"inside an expression, a pipeline can only {where}", stage.at)
    return value


def as_sql[T](root: T) -> T:
    """Replaces what is left of Jaql's own nodes."""

    def change(found: Node) -> Node | None:
        match found:
            case Star(Row(alias)):
                return Star(Name((alias,)))
            case Row(alias, may_be_boxed):
                record = Op("record", (Name((alias,)),))
                return Call("coalesce", (Name((alias, BOX)), record)) if may_be_boxed else record
            case Members(each, only, distinct):
                array = Call("collect", (as_sql(each),), filter=as_sql(only))
                return Call("array_distinct", (array,)) if distinct else array
            case _Items(array):
                return as_sql(array)
        return None

    return tree.rewrite(root, change)


def columns_of(value: Expr) -> tuple[Column, ...] | None:
    """None unless the value is known to be a record."""
    match value:
        case Row():
            return (Column(Star(value)),)
        case MapOf(columns):
            # Of two fields with one name, the later counts.
            return tuple({column.alias or place: column for place, column in enumerate(columns)}.values())
    return None
