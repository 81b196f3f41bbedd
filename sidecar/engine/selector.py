"""WHERE, aggregates and HAVING over a window's updates, with Esper's rules for which rows each one gives."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from sidecar.engine.codegen.code import Bindings
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Grouping, Groups, Mode, definition
from sidecar.engine.codegen.lines import compile_lines, write_lines
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context, Line
from sidecar.engine.state import Stateful
from sidecar.engine.views.base import Update
from sidecar.language.plan import Selection

type Change = tuple[list[Line], int, int]
"""An update's rows, and how many events that passed WHERE came and went in it."""


def needs_leaving(selection: Selection) -> bool:
    return bool(selection.keys or selection.aggregates or selection.leaving or selection.output)


class Selector(Stateful):
    saved = ("groups", "held", "latest")

    def __init__(
        self,
        context: Context,
        selection: Selection,
        bindings: Bindings,
        *,
        removes: bool,
        retains: bool = False,
        transient: bool = False,
        in_order: bool = False,
        together: bool = False,
    ) -> None:
        """With `together`, the rows of all the updates may come as one change, which has no counts."""
        self._selection, self._transient = selection, transient
        self._together = together and not (selection.leaving or selection.grouping_sets)
        self.groups: Groups = {}
        self.held: dict[Hashable, tuple[Any, ...]] = {}
        """For each event in the window, what it added, so that exactly that is taken away again."""
        self.latest: dict[Hashable, Any] = {}
        """For OUTPUT ALL, each group's last event. For OUTPUT LAST, the groups that have changed."""
        mode = selection.output.mode if selection.output else None
        self._removes = removes and needs_leaving(selection)
        self._holds_events = selection.per_event and (selection.leaving or (mode == "snapshot" and retains))
        self._keeps_latest = selection.per_event and bool(selection.keys) and mode == "all"
        self._notes_changes = mode == "last" and not (selection.per_event or selection.leaving)
        self._silent = (
            mode == "snapshot"
            or self._notes_changes
            or (mode == "all" and not selection.per_event and bool(selection.keys))
        )
        self._keeps_empty = (
            mode == "all" or not selection.keys or any(definition(a).ever for a in selection.aggregates)
        )
        self._grouping = None
        if selection.keys or selection.aggregates:
            how = Mode.RUNNING if not removes else Mode.QUEUED if in_order else Mode.SLIDING
            self._grouping = Grouping(selection.keys, selection.grouping_sets, selection.aggregates, how)
            writer = Writer(context, "new_group", "")
            writer.line(f"return {self._grouping.new_group(writer)}")
            self._new_group = writer.compile()
        self._lines = compile_lines(context, selection, self._grouping, bindings)
        self._process = self._compile(context, bindings)

    def process(self, updates: Iterable[Update]) -> Iterator[Change]:
        return self._process(updates, self.groups, self.held, self.latest)

    def present(self, empty_groups: bool = False) -> list[Line]:
        """The rows for what the window holds now."""
        groups = self.groups
        if self._selection.per_event:
            keys = ((held[0], held[1] if self._grouping else None) for held in self.held.values())
            return (
                self._lines((event, key, groups.get(key)) for event, key in keys)
                if self._holds_events
                else []
            )
        if not self._selection.keys:
            return self._lines([((), groups.get(()) or self._new_group())])
        return self._lines(item for item in groups.items() if empty_groups or item[1][0])

    def take_changed(self) -> list[Line]:
        """The rows of the groups that have changed, as they are now."""
        if not self._notes_changes:
            return []
        lines = self._lines(self.latest.items())
        self.latest.clear()
        return lines

    def latest_except(self, keys: set[Hashable]) -> list[Line]:
        return self._lines(
            (event, key, self.groups.get(key) or self._new_group())
            for key, event in self.latest.items()
            if key not in keys
        )

    def _compile(self, context: Context, bindings: Bindings) -> Callable[..., Iterator[Change]]:
        selection, grouping = self._selection, self._grouping
        writer = Writer(context, "process", "updates, groups, held, latest")
        compiler, make_rows = Compiler(writer, bindings), writer.constant(self._lines)
        held = ", ".join(["e" if self._holds_events else "_", *(grouping.held if grouping else ())]) + ","
        show = "shown.append((e, key0, group0))" if grouping else "shown.append((e, None, None))"

        def touch(key: str, group: str) -> None:
            if selection.leaving:  # These rows show a group as it was before the update.
                writer.line(f"if {key} not in touched: shown += {make_rows}([({key}, {group})])")
            writer.line(f"touched[{key}] = {group}")

        def note(key: str, group: str) -> None:
            writer.line(f"latest[{key}] = {group}")

        on_group = note if self._notes_changes else None if selection.per_event or self._silent else touch
        lone_group = self._together and not (selection.per_event or selection.keys)
        on_group = None if lone_group else on_group
        writer.line("_ = None; lines = []")
        with writer.block("for entering, leaving in updates"):
            writer.line("came = went = 0; shown = []" + "; touched = {}" * bool(on_group))
            writer.line("groups.clear()" if self._transient else "")
            with writer.block("for e in entering"):
                if selection.where:
                    writer.line(f"if not {compiler.test(selection.where)}: stats.filtered += 1; continue")
                writer.line("came += 1")
                if grouping:
                    grouping.write_add(compiler, "e[0]", on_group)
                writer.line(f"held[e[0]] = {held}" if self._removes or self._holds_events else "")
                writer.line("latest[key0] = e" if self._keeps_latest else "")
                writer.line(
                    show if selection.per_event and not selection.leaving and not self._silent else ""
                )
            if self._removes:
                with writer.block("for e in leaving"):
                    writer.line(
                        f"if (was := held.pop(e[0], None)) is None: continue\nwent += 1; {held} = was"
                    )
                    if grouping:
                        grouping.write_remove(writer, "e[0]", on_group, self._keeps_empty)
                    writer.line(show if selection.per_event and selection.leaving else "")
            if self._silent:
                rows = "shown"
            elif selection.per_event:
                rows = f"{make_rows}(shown)"
            else:
                rows = "shown" if selection.leaving else f"{make_rows}(touched.items())"
            if self._together:
                with writer.block("if came or went"):
                    items = (
                        "(((), group0),)"
                        if lone_group
                        else "shown"
                        if selection.per_event
                        else "touched.items()"
                    )
                    write_lines(writer, selection, grouping, bindings, items)
            else:
                writer.line(f"if came or went: yield {rows}, came, went")
            if not (selection.per_event or selection.keys or selection.where):
                # FORCE_UPDATE's empty update.
                rows = "[]" if self._silent else f"{writer.constant(self.present)}()"
                report = f"lines += {rows}" if self._together else f"yield {rows}, 0, 0"
                writer.line(f"elif not entering and not leaving: {report}")
        writer.line("yield lines, 0, 0" if self._together else "")
        return writer.compile()
