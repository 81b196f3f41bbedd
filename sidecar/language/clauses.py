"""Plans the clauses that all dialects share, once FROM is known."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, product

from sidecar.language import tree
from sidecar.language.binder import Binder
from sidecar.language.errors import QueryError
from sidecar.language.plan import Aggregate, Leaf, Previous, Selection, SourcePlan, leaves_in, sources_in
from sidecar.language.tree import Call, Constant, Expr, Name, Node, Op, Select, Star

MOST_GROUPING_SETS = 256

type Sets = list[tuple[Expr, ...]]


def plan_clauses(
    select: Select, source: SourcePlan, binder: Binder, name_of: Callable[[Expr], str], any_case: bool = False
) -> Selection:
    """Gives a row for each event; the caller decides whether it is really one for each group."""
    aliases = {column.alias: column.expr for column in select.columns if column.alias}
    fields = {found.path[0] for found in tree.walk((select.columns, select.where)) if isinstance(found, Name)}
    # Norikra has no aliases in GROUP BY or HAVING, so there a name that is also a field is the field.
    unshadowed = {alias: expr for alias, expr in aliases.items() if alias not in fields}
    grouped = {item.path[0] for item in select.group if isinstance(item, Name)}
    if any_case:
        folded = {alias.casefold(): expr for alias, expr in aliases.items()}
        written = (
            found.path[0] for found in tree.walk((select.having, select.order)) if isinstance(found, Name)
        )
        others = {str(name) for name in written} - fields - grouped
        aliases = {name: folded[name.casefold()] for name in others if name.casefold() in folded} | aliases
    in_having = unshadowed | {a: e for a, e in aliases.items() if binder.event_time and a not in grouped}

    grouper = replace(binder, aliases=unshadowed, clause="GROUP BY")
    sets = [
        tuple(grouper.bind(_by_position(item, select)) for item in items)
        for items in _grouping_sets(select.group)
    ]
    keys = tuple(dict.fromkeys(key for items in sets for key in items))
    sorter = replace(binder, aliases=aliases)
    selection = Selection(
        source,
        _columns(select, binder, name_of),
        where=select.where and binder.within("WHERE").bind(select.where),
        keys=keys,
        grouping_sets=tuple(tuple(map(keys.index, items)) for items in sets) if len(sets) > 1 else (),
        having=select.having and replace(binder, aliases=in_having).bind(select.having),
        order=tuple(
            replace(item, expr=sorter.bind(_by_position(item.expr, select))) for item in select.order
        ),
        distinct=select.distinct,
        limit=select.limit,
        offset=select.offset,
    )
    for found in tree.walk(selection.results):
        if isinstance(found, Op) and found.op == "grouping" and found.args[0] not in keys:
            raise QueryError("grouping takes one of the GROUP BY keys", found.at)
    return selection


def bare_parts(selection: Selection) -> list[Expr]:
    """What a row reads from a single event, outside any aggregate or group key."""

    def settled(candidate: Node) -> bool:
        return candidate in selection.keys or isinstance(candidate, Aggregate | Leaf | Previous)

    found = tree.walk(selection.results, settled)
    return [part for part in found if isinstance(part, Leaf | Previous) and part not in selection.keys]


def split_equalities(
    conditions: list[Expr], own: set[int]
) -> tuple[tuple[tuple[Expr, Expr], ...], list[Expr]]:
    """The `own side = other side` pairs that an index can serve, and the remaining conditions."""
    pairs, rest = [], []
    for condition in conditions:
        sides = condition.args if isinstance(condition, Op) and condition.op == "=" else ()
        for mine, theirs in (sides, sides[::-1]) if sides else ():
            if (
                leaves_in(mine)
                and sources_in(mine) <= own
                and leaves_in(theirs)
                and not sources_in(theirs) & own
            ):
                pairs.append((mine, theirs))
                break
        else:
            rest.append(condition)
    return tuple(pairs), rest


def _columns(
    select: Select, binder: Binder, name_of: Callable[[Expr], str]
) -> tuple[tuple[str | None, Expr], ...]:
    columns: list[tuple[str | None, Expr]] = []
    for column in select.columns:
        relations = binder.scope.relations
        if column.expr == Star() and len(relations) > 1:
            for relation in relations:
                nested = relation.is_item or not binder.event_time
                columns.append((relation.names[0] if nested else None, relation.read(())))
        elif isinstance(column.expr, Star):
            columns.append((column.alias, binder.record_or_value(column.expr)))
        else:
            name = column.alias or name_of(column.expr)
            if any(name == taken for taken, _ in columns):
                raise QueryError(f'two columns are named "{name}"; rename one with AS', column.at)
            columns.append((name, binder.bind(column.expr)))
    return tuple(columns)


def _by_position(expr: Expr, select: Select) -> Expr:
    if not isinstance(expr, Constant) or type(expr.value) is not int:
        return expr
    if not 1 <= expr.value <= len(select.columns):
        raise QueryError(f"there is no column {expr.value}", expr.at)
    return select.columns[expr.value - 1].expr


def _grouping_sets(items: tuple[Expr, ...]) -> Sets:
    sets: Sets = [()]
    for item in items:
        sets = [left + right for left, right in product(sets, _expand(item))]
        if len(sets) > MOST_GROUPING_SETS:
            raise QueryError(f"this makes more than {MOST_GROUPING_SETS} grouping sets", item.at)
    return list(dict.fromkeys(sets))


def _expand(item: Expr) -> Sets:
    name = item.name.lower() if isinstance(item, Call) else ""
    if not isinstance(item, Call) or name not in {"rollup", "cube", "grouping sets"}:
        return [item.args if isinstance(item, Op) and item.op == "tuple" else (item,)]
    if name == "grouping sets":
        return [found for arg in item.args for found in _expand(arg)]
    parts = [_expand(arg)[0] for arg in item.args]
    sizes = range(len(parts), -1, -1)
    if name == "rollup":
        return [sum(parts[:size], ()) for size in sizes]
    if 2 ** len(parts) > MOST_GROUPING_SETS:
        raise QueryError(f"this makes more than {MOST_GROUPING_SETS} grouping sets", item.at)
    return [sum(chosen, ()) for size in sizes for chosen in combinations(parts, size)]
