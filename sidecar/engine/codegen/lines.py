"""Turns groups or events into rows, and puts one output's rows in order."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from sidecar.engine.codegen.code import Bindings
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Grouping
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context, Line
from sidecar.language.plan import Selection
from sidecar.values import group_key, sort_rows


def compile_lines(
    context: Context, selection: Selection, grouping: Grouping | None, event: Bindings
) -> Callable[[Iterable[Any]], list[Line]]:
    """A function of `(key, group)` pairs or, if rows are about events, of `(event, key, group)` triples."""
    writer = Writer(context, "make_rows", "items")
    writer.line("lines = []")
    write_lines(writer, selection, grouping, event, "items")
    if selection.grouping_sets:
        writer.line("lines.sort(key=lambda line: line[0][0])")
    writer.line("return lines")
    return writer.compile()


def write_lines(
    writer: Writer, selection: Selection, grouping: Grouping | None, event: Bindings, items: str
) -> None:
    """The loop that appends to `lines`."""
    bindings = grouping.result_bindings(writer, "group") if grouping else {}
    bindings |= event if selection.per_event or not grouping else grouping.key_bindings(writer, "key")
    compiler = Compiler(writer, bindings)
    with writer.block(f"for {'e, ' * selection.per_event}key, group in {items}"):
        if selection.having:
            writer.line(f"if not {compiler.test(selection.having)}: continue")
        order = "".join(f"{compiler.value(item.expr).text}, " for item in selection.order)
        key = "e[0]" if selection.per_event and not selection.keys else "key"
        writer.line(f"lines.append(({key}, ({order}), {compiler.row(selection.columns)}))")


def arranges(selection: Selection) -> bool:
    return bool(selection.distinct or selection.order or selection.offset or selection.limit is not None)


def arrange(selection: Selection, lines: list[Line]) -> list[Line]:
    """DISTINCT, ORDER BY and LIMIT."""
    if len(lines) > 1 and selection.order:
        sort_rows(lines, itemgetter(1), [item.descending for item in selection.order])
    if len(lines) > 1 and selection.distinct:
        firsts: dict[object, Line] = {}
        for line in lines:
            firsts.setdefault(distinct_key(line), line)
        lines = list(firsts.values())
    if selection.offset or selection.limit is not None:
        return lines[selection.offset :][: selection.limit]
    return lines


def distinct_key(line: Line) -> object:
    return (*line[2], *map(group_key, line[2].values()))
