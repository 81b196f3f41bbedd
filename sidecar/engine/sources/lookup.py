"""A subquery: its window's events, grouped by the equality conditions, with aggregates kept up to date."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from sidecar.engine.codegen.code import Code, event_of
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Grouping, Groups, Mode
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context
from sidecar.engine.sources.base import Windowed
from sidecar.engine.state import Stateful
from sidecar.engine.views.base import Update
from sidecar.language.plan import Aggregate, Lookup, aggregates_in
from sidecar.language.tree import Constant, Op, all_of


class Subquery(Stateful):
    saved = ("source", "groups", "held")

    def __init__(self, context: Context, lookup: Lookup) -> None:
        self._context, self._lookup = context, lookup
        self.source = Windowed(context, lookup.stream)
        self.groups: Groups = {}
        self.held: dict[Hashable, tuple[Any, ...]] = {}
        own = tuple(mine for mine, _ in lookup.keys)
        self._events = Aggregate(" events", (event_of(lookup.stream.id),))
        self._spellings = [Aggregate(" tally", (key,)) for key in own]
        kept = [] if lookup.residual else [*aggregates_in(lookup.result), *self._spellings]
        kept += [self._events] if lookup.residual or own else []
        mode = Mode.SLIDING if self.source.removes else Mode.RUNNING
        self._grouping = Grouping((Op("joint key", own),), (), kept, mode)
        self._update, self._evaluate = self._compile_update(), self._compile_evaluate()

    def apply(self, updates: Iterable[Update]) -> None:
        self._update(updates, self.groups, self.held)

    def evaluate(self, *outer: Any) -> Any:
        return self._evaluate(self.groups, *outer)

    def _compile_update(self) -> Callable[..., None]:
        lookup, grouping = self._lookup, self._grouping
        writer = Writer(self._context, "update_subquery", "updates, groups, held")
        compiler = Compiler(writer, self.source.bindings)
        conditions = [Op("is not", (mine, Constant(None))) for mine, _ in lookup.keys]
        held = ", ".join(grouping.held) + ","
        with writer.block("for entering, leaving in updates"):
            with writer.block("for e in entering"):
                if condition := all_of([*conditions, *filter(None, [lookup.local])]):
                    writer.line(f"if not {compiler.test(condition)}: continue")
                grouping.write_add(compiler, "e[0]")
                writer.line(f"held[e[0]] = {held}" if self.source.removes else "")
            if self.source.removes:
                with writer.block("for e in leaving"):
                    writer.line(f"if e[0] not in held: continue\n{held} = held.pop(e[0])")
                    grouping.write_remove(writer, "e[0]", None, keep=False)
        return writer.compile()

    def _compile_evaluate(self) -> Callable[..., Any]:
        lookup = self._lookup
        outer = {leaf: Code(f"outer{index}", simple=True) for index, leaf in enumerate(lookup.outer)}
        writer = Writer(
            self._context, "subquery", ", ".join(["kept", *(code.text for code in outer.values())])
        )
        compiler = Compiler(writer, outer)
        key = compiler.joint_key(other for _, other in lookup.keys)
        writer.line(f"group = kept.get({key}) or {self._grouping.new_group(writer)}")
        totals = compiler.extended(self._grouping.result_bindings(writer, "group"))
        if not lookup.residual:
            # "7" and "007" share a group, since both equal 7, yet do not equal each other.
            checks = [
                f"{totals.value(tally).text}.only({compiler.value(other).text})"
                for tally, (_, other) in zip(self._spellings, lookup.keys, strict=True)
            ]
            writer.line(f"if {' and '.join(checks) or True}: return {totals.value(lookup.result).text}")
        if condition := all_of([*(Op("=", pair) for pair in lookup.keys), *filter(None, [lookup.residual])]):
            scan = Grouping((), (), aggregates_in(lookup.result), Mode.FOLDED)
            inner = compiler.extended(self.source.bindings)
            writer.line("groups = {}")
            with (
                writer.block(f"for e in {totals.value(self._events).text}"),
                writer.block(f"if {inner.test(condition)}"),
            ):
                scan.write_add(inner, "e[0]")
            writer.line(f"group = groups.get(()) or {scan.new_group(writer)}")
            writer.line(
                f"return {compiler.extended(scan.result_bindings(writer, 'group')).value(lookup.result).text}"
            )
        return writer.compile()
