"""The loop over a batch's rows, generated anew for each shape of data that a stream sees."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

from sidecar.engine.codegen.code import Code
from sidecar.engine.codegen.expressions import Compiler, compile_function
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context
from sidecar.language.plan import Expansion, Field, Leaf, Meta, Stream
from sidecar.language.printing import path_text
from sidecar.language.tree import Expr
from sidecar.records.batch import Batch, Path, Shape
from sidecar.records.columns import Columns
from sidecar.records.projection import WHOLE, Projection
from sidecar.values import Kind

_MOST_VARIANTS = 64


class RowLoop:
    """Calls `body` to write what happens to each row that has its fields and passes the stream's filters.

    The function takes the batch and `parameters`. It may use `i`, the row's index, if `indexed`, and
    `time`, the row's time, if `timed`. It gives the number of rows that got into the stream, though
    `conditions` may then have kept some from the body.
    """

    def __init__(
        self,
        context: Context,
        stream: Stream,
        parameters: str,
        body: Callable[[Compiler], None],
        *,
        conditions: Iterable[Expr | None] = (),
        indexed: bool = False,
        timed: bool = False,
    ) -> None:
        self._context, self._stream, self._parameters, self._body = context, stream, parameters, body
        self._conditions = [condition for condition in (stream.where, *conditions) if condition]
        self._indexed = indexed
        self._timed = timed or Meta(stream.id, "time") in stream.reads
        self._paths = {leaf.path for leaf in _own_fields(stream)}
        self._variants: dict[tuple[Projection, Shape, bool], Callable[..., int]] = {}
        # Made now, so that a fault shows when the query is loaded.
        self._generate(Projection(frozenset(self._paths)), frozenset(), in_columns=False)

    def __call__(self, batch: Batch, *arguments: Any) -> int:
        key = (self._context.projection(self._stream.target), batch.shape, type(batch.rows) is Columns)
        if (loop := self._variants.get(key)) is None:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            loop = self._variants[key] = self._generate(*key)
        return loop(batch, *arguments)

    def _generate(self, projection: Projection, shape: Shape, in_columns: bool) -> Callable[..., int]:
        stream, writer = self._stream, Writer(self._context, "each_row", f"batch, {self._parameters}")
        compiler, known = Compiler(writer, {}), dict(shape)
        compiler.bindings[Meta(stream.id, "time")] = Code("time", Kind.NUMBER, nullable=False, simple=True)
        compiler.bindings[Meta(stream.id, "tag")] = Code(
            "batch.tag", Kind.STRING, nullable=False, simple=True
        )
        writer.line("offered = len(batch.rows); entered = passed = lacking = filtered = 0")
        writer.line("missing = stats.missing")
        indexes = {item.source: self._write_index(writer, item) for item in stream.expansions if item.table}
        if in_columns:
            places = self._columns_read(known)
            sources = {name: f"batch.rows.lists[{writer.constant(path)}]" for path, name in places.items()}
        else:
            places = {(name,): f"r.{slot}" for name, slot in projection.slots.items()}
            sources = {"r": "batch.rows"}
        with writer.block(self._header(sources)), ExitStack() as loops:
            for leaf in _own_fields(stream):
                compiler.bindings[leaf] = self._write_read(compiler, leaf, places, known)
            if stream.filter:
                writer.line(f"if not {compiler.test(stream.filter)}: continue\nentered += 1")
            for expansion in stream.expansions:
                items = _write_items(compiler, expansion, indexes.get(expansion.source))
                loops.enter_context(writer.block(f"for item{expansion.source} in {items}"))
            # Counting costs as much as testing, so it is for the rows that pass, where it can be.
            rejection = "filtered += 1; continue" if stream.expansions else "continue"
            for condition in self._conditions:
                writer.line(f"if not {compiler.test(condition)}: {rejection}")
            counts_passes = self._conditions and not stream.expansions
            writer.line("passed += 1" if counts_passes else "")
            self._body(compiler)
        # A row lacks a field, passes, or is filtered. `filtered` counts only what expansions leave out.
        writer.line("" if stream.filter else "entered = offered - lacking")
        writer.line("" if counts_passes else "passed = entered")
        writer.line("stats.filtered += filtered + offered - lacking - passed\nreturn entered")
        return writer.compile()

    def _columns_read(self, known: dict[Path, Kind]) -> dict[Path, str]:
        """A variable for each."""
        read = {path[:depth] for path in self._paths for depth in range(1, len(path) + 1)}
        columns = sorted(path for path in read & known.keys() if known[path] is not Kind.ANY)
        return {path: f"column{index}" for index, path in enumerate(columns)}

    def _header(self, sources: dict[str, str]) -> str:
        """A loop in which each variable takes the items of its source."""
        if self._timed:
            sources = sources | {"time": "batch.times.millis()"}
        if self._indexed or not sources:
            sources = sources | {"i": "range(offered)"}
        items = ", ".join(sources.values())
        return f"for {', '.join(sources)} in {f'zip({items})' if len(sources) > 1 else items}"

    def _write_read(
        self, compiler: Compiler, leaf: Field, places: dict[Path, str], known: dict[Path, Kind]
    ) -> Code:
        """`places` has the code for some start of the leaf's path."""
        writer, stream = compiler.writer, self._stream
        declared = self._context.around.declared.get(stream.target, {})
        depth = next(depth for depth in range(1, len(leaf.path) + 1) if leaf.path[:depth] in places)
        top, steps = places[leaf.path[:depth]], leaf.path[depth:]
        if leaf.path == WHOLE:
            return _write_whole(compiler, top, declared.items())
        name, declared_type = writer.temporary("v"), declared.get(path_text(leaf.path))
        if (kind := known.get(leaf.path)) is not None:
            text = top + "".join(f"[{writer.constant(step)}]" for step in steps)
            code = Code(text, kind, nullable=kind is Kind.ANY, simple=not steps)
        else:
            writer.line(f"{name} = {_digging(writer, top, steps)}")
            if stream.skips_missing and not stream.reads[leaf] and not declared_type:
                label = writer.constant(path_text(leaf.path))
                lacking = f"missing[{label}] = missing.get({label}, 0) + 1; lacking += 1; continue"
            else:
                lacking = f"{name} = None"
            writer.line(f"if {name} is MISSING: {lacking}")
            code = Code(name, simple=True)
        code = compiler.convert(code, declared_type) if declared_type else code
        if not code.simple:
            writer.line(f"{name} = {code.text}")
            return Code(name, code.kind, code.nullable, simple=True)
        return code

    def _write_index(self, writer: Writer, expansion: Expansion) -> str:
        assert expansion.table
        bindings: Any = {Field(expansion.source, ()): Code("e", simple=True)}
        key_of = compile_function(
            self._context, bindings, lambda c: c.joint_key(own for own, _ in expansion.keys)
        )
        index = writer.constant(partial(self._context.around.tables.index, expansion.table, key_of))
        writer.line(f"table{expansion.source} = {index}()")
        return f"table{expansion.source}"


def _own_fields(stream: Stream) -> list[Field]:
    leaves: Iterable[Leaf] = stream.reads
    return [leaf for leaf in leaves if isinstance(leaf, Field) and leaf.source == stream.id]


def projection_of(stream: Stream, needs_times: bool) -> Projection:
    timed = needs_times or Meta(stream.id, "time") in stream.reads
    return Projection(frozenset(leaf.path for leaf in _own_fields(stream)), timed and not stream.timestamp)


def _digging(writer: Writer, top: str, steps: Path) -> str:
    if not steps:
        return top
    general = f"dig({top}, {writer.constant(steps)})"
    if not all(isinstance(step, str) for step in steps):
        return general
    checks, current = [], top
    for step in steps:
        name, key = writer.temporary(), writer.constant(step)
        checks.append(f"type({name} := {current}) is dict and {key} in {name}")
        current = f"{name}[{key}]"
    return f"{current} if {' and '.join(checks)} else {general}"


def _write_whole(compiler: Compiler, record: str, declared: Iterable[tuple[str, str]]) -> Code:
    writer = compiler.writer
    writer.line(f"whole = {record}.copy()" if declared else f"whole = {record}")
    for name, declared_type in declared:
        key = writer.constant(name)
        writer.line(f"if {key} in whole: whole[{key}] = as_{declared_type}(whole[{key}])")
    return Code("whole", nullable=False, simple=True)


def _write_items(compiler: Compiler, expansion: Expansion, index: str | None) -> str:
    """Code for the items that a row is repeated for."""
    writer, item = compiler.writer, f"item{expansion.source}"
    if expansion.items:
        items = f"as_array({compiler.value(expansion.items).text}) or ()"
    else:
        items = f"{index}.get({compiler.joint_key(other for _, other in expansion.keys)}, ())"
    compiler.bindings[Field(expansion.source, ())] = Code(item, simple=True)
    found = writer.temporary("items")
    if expansion.condition:
        writer.line(f"{found} = []")
        with writer.block(f"for {item} in {items}"):
            writer.line(f"if {compiler.test(expansion.condition)}: {found}.append({item})")
    else:
        writer.line(f"{found} = {items}")
    if not expansion.outer:
        writer.line(f"if not {found}: filtered += 1")
    return f"{found} or (None,)" if expansion.outer else found
