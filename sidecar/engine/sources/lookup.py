"""A subquery: its window's events, filed by the equality conditions.

A key's few events are gone through when they are asked for. Once it has many, their aggregates are kept
up to date instead.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from sidecar.engine.codegen.code import Code
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Grouping, Groups, Mode, can_fold
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context, Event
from sidecar.engine.sources.base import Windowed
from sidecar.engine.state import Stateful
from sidecar.engine.views.base import Update
from sidecar.language.plan import Aggregate, Lookup, aggregates_in
from sidecar.language.tree import Constant, Op, all_of

_FEW = 4


class Subquery(Stateful):
    saved = ("source", "events", "groups", "held")

    def __init__(self, context: Context, lookup: Lookup) -> None:
        self._context, self._lookup = context, lookup
        self.source = Windowed(context, lookup.stream)
        self.events: dict[Hashable, dict[Hashable, Event]] = {}
        self.groups: Groups = {}
        self.held: dict[Hashable, tuple[Any, ...]] = {}
        self._own = tuple(mine for mine, _ in lookup.keys)
        self._aggregates = aggregates_in(lookup.result)
        self._spellings = [Aggregate(" tally", (key,)) for key in self._own]
        self._grouping = Grouping(
            (Op("joint key", self._own),),
            (),
            [*self._aggregates, *self._spellings],
            Mode.SLIDING if self.source.removes else Mode.RUNNING,
        )
        self._condition = all_of([*(Op("=", pair) for pair in lookup.keys), *filter(None, [lookup.residual])])
        self._update, self._evaluate = self._compile_update(), self._compile_evaluate()

    def apply(self, updates: Iterable[Update]) -> None:
        self._update(updates, self.events, self.groups, self.held)

    def evaluate(self, *outer: Any) -> Any:
        return self._evaluate(self.events, self.groups, *outer)

    def _compile_update(self) -> Callable[..., None]:
        lookup, grouping = self._lookup, self._grouping
        writer = Writer(self._context, "update_subquery", "updates, events, groups, held")
        compiler = Compiler(writer, self.source.bindings)
        conditions = [Op("is not", (mine, Constant(None))) for mine in self._own]
        key, held = compiler.joint_key(self._own), ", ".join(grouping.held) + ","
        with writer.block("for entering, leaving in updates"):
            with writer.block("for e in entering"):
                if condition := all_of([*conditions, *filter(None, [lookup.local])]):
                    writer.line(f"if not {compiler.test(condition)}: continue")
                writer.line("fresh = (e,)")
                if self._condition:
                    writer.line(f"filed = events.setdefault(key := {key}, {{}}); filed[e[0]] = e")
                    with writer.block("if key not in groups"):
                        few = _FEW if can_fold(self._aggregates) else 0
                        writer.line("continue" if lookup.residual else f"if len(filed) <= {few}: continue")
                        writer.line("fresh = filed.values()")
                with writer.block("for e in fresh"):
                    grouping.write_add(compiler, "e[0]")
                    writer.line(f"held[e[0]] = {held}" if self.source.removes else "")
            if self.source.removes:
                with writer.block("for e in leaving"):
                    if self._condition:
                        writer.line(f"filed = events.get(key := {key})")
                        writer.line("if filed and filed.pop(e[0], None) and not filed: del events[key]")
                    writer.line(f"if e[0] not in held: continue\n{held} = held.pop(e[0])")
                    grouping.write_remove(writer, "e[0]", None, keep=False)
        return writer.compile()

    def _compile_evaluate(self) -> Callable[..., Any]:
        lookup = self._lookup
        outer = {leaf: Code(f"outer{index}", simple=True) for index, leaf in enumerate(lookup.outer)}
        parameters = ", ".join(["events", "kept", *(code.text for code in outer.values())])
        writer = Writer(self._context, "subquery", parameters)
        compiler = Compiler(writer, outer)
        totals = compiler.extended(self._grouping.result_bindings(writer, "group"))
        # "7" and "007" are filed together, since both equal 7, yet do not equal each other.
        checks = [
            f" and {totals.value(tally).text}.only({compiler.value(other).text})"
            for tally, (_, other) in zip(self._spellings, lookup.keys, strict=True)
        ]
        writer.line(f"group = kept.get(key := {compiler.joint_key(other for _, other in lookup.keys)})")
        writer.line(f"if group{''.join(checks)}: return {totals.value(lookup.result).text}")

        scan = Grouping((), (), self._aggregates, Mode.FOLDED)
        inner = compiler.extended(self.source.bindings)
        writer.line("groups = {}")
        if self._condition:
            with (
                writer.block("for e in events[key].values() if key in events else ()"),
                writer.block(f"if {inner.test(self._condition)}"),
            ):
                scan.write_add(inner, "e[0]")
        writer.line(f"group = groups.get(()) or {scan.new_group(writer)}")
        result = compiler.extended(scan.result_bindings(writer, "group")).value(lookup.result)
        writer.line(f"return {result.text}")
        return writer.compile()
