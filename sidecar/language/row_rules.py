"""Esper's rule for whether a row is about an event or about a group."""

from sidecar.functions.table import find_method
from sidecar.language import tree
from sidecar.language.clauses import bare_parts
from sidecar.language.errors import QueryError
from sidecar.language.plan import Aggregate, Invoke, Leaf, Selection, leaves_in
from sidecar.language.tree import Node, Select


def choose_rows(selection: Selection, select: Select) -> None:
    if not _about_groups(selection, select):
        if selection.grouping_sets:
            raise QueryError(
                "with ROLLUP, CUBE or GROUPING SETS, each field must be a key or in an aggregate", select.at
            )
        return
    bare = bare_parts(selection)

    def sample(part: Node) -> Node | None:
        if part in selection.keys or isinstance(part, Aggregate):
            return part
        return Aggregate(" sample", (part,)) if part in bare else None

    selection.per_event = False
    selection.columns, selection.having, selection.order = tree.rewrite(
        (selection.columns, selection.having, selection.order), sample
    )


def _about_groups(selection: Selection, select: Select) -> bool:
    """Every field outside an aggregate must occur in a key. A field with methods counts as a new one."""
    methods = {
        found.at: find_method(found.name) for found in tree.walk(select) if isinstance(found, tree.Method)
    }

    def is_field(part: Node) -> bool:
        if isinstance(part, Invoke) and not selection.grouping_sets:
            return part.function == methods.get(part.at) and is_field(part.args[0])
        return isinstance(part, Leaf)

    def fields(root: object) -> set[Node]:
        found = tree.walk(root, lambda part: is_field(part) or isinstance(part, Aggregate))
        return set(filter(is_field, found))

    keys = selection.keys
    tested = set(leaves_in(tuple(fields(selection.having))))
    shown = fields((selection.columns, selection.order if keys else ()))
    return bool(keys or selection.aggregates) and shown <= fields(keys) and tested <= set(leaves_in(keys))
