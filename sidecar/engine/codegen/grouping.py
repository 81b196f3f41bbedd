"""Lays out a group's accumulators, and writes the code that updates, merges and reads them.

A group is a list. Slot 0 counts its records; the accumulators' slots follow in order of first use.
"""

import enum
from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import nullcontext
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from sidecar.aggregates.accumulators import SEEN, Accumulator
from sidecar.aggregates.table import Definition, definition_of
from sidecar.engine.codegen.code import Bindings, Code
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context
from sidecar.language.plan import Aggregate
from sidecar.language.tree import Constant, Expr, Op
from sidecar.values import Kind

type Groups = dict[Any, list[Any]]

_ROWS = Aggregate("count", (Constant(1),))


class Mode(enum.Enum):
    FOLDED = "read once, when the window closes"
    RUNNING = "read after every event; none leaves"
    SLIDING = "read after every event; events leave"
    QUEUED = "as SLIDING, and they leave in the order in which they came"


@dataclass(frozen=True)
class _Part:
    """One accumulator. Aggregates that need the same one, such as sum and avg, share it."""

    accumulator: Accumulator
    args: tuple[Expr, ...]
    takes: str
    filter: Expr | None
    parameters: Any
    forgets: bool


def definition(aggregate: Aggregate) -> Definition:
    found = definition_of(aggregate.name)
    assert found
    return found


def can_fold(aggregates: Iterable[Aggregate]) -> bool:
    return all(found.growing and not found.ever for found in map(definition, aggregates))


class Grouping:
    def __init__(
        self,
        keys: tuple[Expr, ...],
        sets: tuple[tuple[int, ...], ...],
        aggregates: Iterable[Aggregate],
        mode: Mode,
    ) -> None:
        self._keys, self._sets, self._mode = keys, sets, mode
        self._slots: dict[_Part, int] = {}
        self._reads: dict[Aggregate, tuple[_Part, str]] = {}
        self._width = 1
        for aggregate in aggregates:
            if aggregate != _ROWS:
                part, _ = self._reads[aggregate] = self._choose(aggregate)
                if part not in self._slots:
                    self._slots[part] = self._width
                    self._width += len(part.accumulator.start)
        self.names = [(f"key{index}", f"group{index}") for index in range(len(sets) or 1)]
        """The variables that hold an event's key and group, for each grouping set."""
        self.held = [key for key, _ in self.names]
        """The variables that `write_remove` needs as `write_add` left them."""
        self.held += [f"x{slot}" for part, slot in self._slots.items() if part.forgets]

    def new_group(self, writer: Writer) -> str:
        starts = [
            self._fill(writer, start, part, "") for part in self._slots for start in part.accumulator.start
        ]
        return f"[{', '.join(['0', *starts])}]"

    def write_add(
        self, compiler: Compiler, identity: str, on_group: Callable[[str, str], None] | None = None
    ) -> None:
        writer = compiler.writer
        for (key, group), text in zip(self.names, self._key_texts(compiler), strict=True):
            self._write_find(writer, key, group, text)
            if on_group:
                on_group(key, group)
            writer.line(f"{group}[0] = {group}[0] + 1")  # Two steps fewer than +=.
        parsed = self._write_parsing(compiler)
        for part, slot in self._slots.items():
            self._write_part(compiler, part, f"x{slot}", identity, parsed.get(part.args[0]))

    @property
    def adds_lists(self) -> bool:
        """Whether all accumulators read the same thing, and can add a list of its numbers in one go."""
        in_bulk = all(part.accumulator.add_numbers and not part.filter for part in self._slots)
        return in_bulk and len({part.args for part in self._slots}) <= 1 and not self._sets

    @property
    def column(self) -> Expr | None:
        """That thing, or None if the aggregates only count rows."""
        return next((part.args[0] for part in self._slots), None)

    def key_text(self, compiler: Compiler) -> str:
        return self._key_texts(compiler)[0]

    def compile_add_lists(self, context: Context) -> Callable[[Groups, Mapping[Any, Sized]], None]:
        """A function that adds each key's list of `column`'s numbers to the groups in its first argument."""
        writer = Writer(context, "add_lists", "groups, lists")
        with writer.block("for key, xs in lists.items()"):
            writer.line("if not xs: continue")
            self._write_find(writer, "key", "group", "key")
            writer.line("group[0] += len(xs)")
            for part in self._slots:
                writer.line(self._fill(writer, part.accumulator.add_numbers, part, "group"))
        return writer.compile()

    def write_remove(
        self, writer: Writer, identity: str, on_group: Callable[[str, str], None] | None, keep: bool
    ) -> None:
        for key, group in self.names:
            writer.line(f"{group} = groups[{key}]")
            if on_group:
                on_group(key, group)
            writer.line(f"{group}[0] -= 1")
            for part, slot in self._slots.items():
                if part.forgets:
                    with writer.block(f"if x{slot} is not MISSING"):
                        writer.line(
                            self._fill(
                                writer, part.accumulator.remove, part, group, x=f"x{slot}", id=identity
                            )
                        )
            if not keep:
                writer.line(f"if not {group}[0]: del groups[{key}]")

    def compile_merge(self, context: Context) -> Callable[[Groups, Groups], None]:
        """A function that adds its second argument's groups to its first's, sharing nothing with them."""
        writer = Writer(context, "merge", "groups, others")
        with writer.block("for key, other in others.items()"):
            writer.line(
                f"group = groups.get(key)\nif group is None: group = groups[key] = {self.new_group(writer)}"
            )
            writer.line("group[0] += other[0]")
            for part, slot in self._slots.items():
                theirs = {
                    f"o{index}": f"other[{slot + index}]" for index in range(len(part.accumulator.start))
                }
                writer.line(self._fill(writer, part.accumulator.merge, part, "group", **theirs))
        return writer.compile()

    def result_bindings(self, writer: Writer, group: str) -> Bindings:
        bindings: Bindings = {_ROWS: Code(f"{group}[0]", Kind.NUMBER, nullable=False, simple=True)}
        for aggregate, (part, template) in self._reads.items():
            text = self._fill(writer, template, part, group, aggregate.parameters, rows=f"{group}[0]")
            bindings[aggregate] = Code(
                text, definition(aggregate).returns, nullable=aggregate.name != "count"
            )
        return bindings

    def key_bindings(self, writer: Writer, key: str) -> Bindings:
        bindings: Bindings = {}
        for index, expr in enumerate(self._keys):
            part = f"{key}[{index + bool(self._sets)}]" if self._sets or len(self._keys) > 1 else key
            bindings[expr] = Code(f"({part} if type({part}) is not bytes else key_value({part}))")
            totals = (
                writer.constant([int(index not in chosen) for chosen in self._sets]) if self._sets else None
            )
            bindings[Op("grouping", (expr,))] = Code(
                f"{totals}[{key}[0]]" if totals else "0", Kind.NUMBER, False
            )
        return bindings

    def _choose(self, aggregate: Aggregate) -> tuple[_Part, str]:
        found = definition(aggregate)
        mode = Mode.SLIDING if self._mode is Mode.QUEUED else self._mode
        slides = mode is Mode.SLIDING or aggregate.distinct or (mode is Mode.RUNNING and found.slow_to_read)
        accumulator, read = found.sliding if slides or not found.growing else found.growing
        if self._mode is Mode.QUEUED and found.queued and not aggregate.distinct:
            accumulator, read = found.queued
        args = aggregate.args
        if aggregate.distinct and aggregate.name == "count" and mode is not Mode.SLIDING:
            accumulator, read, args = SEEN, "len({0})", (Op("group key", args),)
        elif aggregate.distinct:
            accumulator = _once_per_value(accumulator)
        parameters = aggregate.parameters if "{p}" in accumulator.add else None
        forgets = mode is Mode.SLIDING and not found.ever and bool(accumulator.remove)
        return _Part(accumulator, args, found.takes, aggregate.filter, parameters, forgets), read

    def _write_find(self, writer: Writer, key: str, group: str, text: str) -> None:
        new = self.new_group(writer)
        if self._mode is not Mode.FOLDED:
            writer.line(
                f"{group} = groups.get({key} := {text})\nif {group} is None: {group} = groups[{key}] = {new}"
            )
            return
        # A batch's groups stay, so they are nearly always there.
        text = writer.named(text)
        writer.line(f"try: {group} = groups[{text}]\nexcept KeyError: {group} = groups[{text}] = {new}")

    def _key_texts(self, compiler: Compiler) -> list[str]:
        parts = [compiler.group_key(compiler.value(key)) for key in self._keys]
        if not self._sets:
            return [parts[0] if len(parts) == 1 else f"({', '.join(parts)})"]
        for index, part in enumerate(parts):
            compiler.writer.line(f"part{index} = {part}")
        chosen = [
            [f"part{i}" if i in indexes else "None" for i in range(len(parts))] for indexes in self._sets
        ]
        return [f"({index}, {', '.join(names)})" for index, names in enumerate(chosen)]

    def _write_parsing(self, compiler: Compiler) -> dict[Expr, str]:
        """Reads each text field as a number once, for all that need it. Gives the variables."""
        writer, parsed = compiler.writer, {}
        numeric = (part for part in self._slots if part.takes == "number" or part.accumulator.add_number)
        for expr in dict.fromkeys(part.args[0] for part in numeric):
            if (code := compiler.bindings.get(expr)) and code.simple and code.surely(Kind.STRING):
                name = parsed[expr] = writer.temporary("n")
                writer.line(f"try: {name} = numbers[{code.text}]")
                writer.line(f"except KeyError: {name} = known_number({code.text})")
        return parsed

    def _write_part(self, compiler: Compiler, part: _Part, x: str, identity: str, parsed: str | None) -> None:
        writer, accumulator = compiler.writer, part.accumulator
        code = (compiler.number if part.takes == "number" else compiler.value)(part.args[0])
        if parsed and part.takes == "number":
            code = Code(f"({code.text} if {parsed} is None else {parsed})", Kind.NUMBER)
        conditions = [compiler.test(part.filter)] if part.filter else []
        may_lack = code.nullable and part.takes != "anything"
        if may_lack:
            conditions.append(f"({x} := {code.text}) is not None")
        with writer.block(f"if {' and '.join(conditions)}") if conditions else nullcontext():
            if not may_lack and code.simple and not part.forgets:
                x = code.text
            elif not may_lack and (part.forgets or "{x}" in accumulator.add):
                writer.line(f"{x} = {code.text}")
            if part.args[1:]:
                writer.line(f"y = {compiler.value(part.args[1]).text}")
            add = accumulator.add
            if accumulator.add_number and code.kind is Kind.NUMBER:
                add = accumulator.add_number
            elif accumulator.add_number and code.kind is Kind.ANY:
                fast, general = indent(accumulator.add_number, "    "), indent(add, "    ")
                add = f"if type({{x}}) is float or type({{x}}) is int:\n{fast}\nelse:\n{general}"
            number = parsed or f"to_number({x})"
            for _, group in self.names:
                writer.line(self._fill(writer, add, part, group, x=x, y="y", id=identity, number=number))
        if conditions and (accumulator.skip or part.forgets):
            with writer.block("else"):
                writer.line(f"{x} = MISSING" if part.forgets else "")
                for _, group in self.names:
                    writer.line(self._fill(writer, accumulator.skip, part, group))

    def _fill(
        self, writer: Writer, template: str, part: _Part, group: str, parameters: Any = None, **names: str
    ) -> str:
        slots = [f"{group}[{self._slots[part] + index}]" for index in range(len(part.accumulator.start))]
        if "{p}" in template:
            names["p"] = writer.constant(part.parameters if parameters is None else parameters)
        return template.format(*slots, **names)


def _once_per_value(inner: Accumulator) -> Accumulator:
    """DISTINCT: one more slot counts each value, and only its first coming and last going get through."""
    last = len(inner.start)
    seen = f"{{{last}}}"
    add, remove = (indent(template.replace("{id}", "d"), "    ") for template in (inner.add, inner.remove))
    counted = f"if d not in {seen}:\n{add}\n{seen}[d] = {seen}.get(d, 0) + "
    return Accumulator(
        (*inner.start, "{{}}"),
        add=f"d = group_key({{x}})\n{counted}1",
        merge=f"for d, times in {{o{last}}}.items():\n"
        + indent(counted.replace("{x}", "key_value(d)") + "times", "    "),
        remove=f"d = group_key({{x}})\n{seen}[d] -= 1\nif not {seen}[d]:\n    del {seen}[d]\n{remove}",
    )
