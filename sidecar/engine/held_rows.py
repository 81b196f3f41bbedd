"""A row that OUTPUT holds back reads the clock and its subqueries when it is sent, not when it is made."""

from collections.abc import Callable
from dataclasses import replace

from sidecar.engine.codegen.code import Bindings, Code
from sidecar.engine.codegen.expressions import compile_function
from sidecar.engine.context import Context
from sidecar.language.plan import Aggregate, Leaf, LookupRef, Previous, Selection
from sidecar.language.tree import Expr, Node, Op, walk
from sidecar.values import Record


def split_columns(
    context: Context, selection: Selection
) -> tuple[Selection, Callable[[Record], Record] | None]:
    """A selection of the parts that are known at once, and a function that finishes its rows."""
    if not selection.output or not _reads_late(selection.columns):
        return selection, None

    def settled(part: Node) -> bool:
        return isinstance(part, Expr) and (part in selection.keys or not _reads_late(part))

    parts = dict.fromkeys(part for part in walk(selection.columns, settled) if settled(part))
    columns = tuple((str(index), part) for index, part in enumerate(parts) if isinstance(part, Expr))
    bindings: Bindings = {part: Code(f"e['{name}']", simple=True) for name, part in columns}
    finish = compile_function(
        context, bindings, lambda compiler: compiler.row(selection.columns), "finish_row"
    )
    return replace(selection, columns=columns), finish


def _reads_late(root: object) -> bool:
    found = walk(root, lambda part: isinstance(part, Aggregate | Leaf | Previous))
    return any(isinstance(part, LookupRef) or part == Op("now", ()) for part in found)
