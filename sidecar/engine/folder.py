"""The fast path: records go straight into accumulators, and rows are made when the window closes."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, partial
from itertools import chain, filterfalse, repeat

from sidecar.engine.codegen.code import stream_bindings
from sidecar.engine.codegen.expressions import Compiler
from sidecar.engine.codegen.grouping import Grouping, Groups, Mode
from sidecar.engine.codegen.lines import arrange, compile_lines
from sidecar.engine.codegen.row_loop import RowLoop
from sidecar.engine.codegen.writer import Writer
from sidecar.engine.context import Context, Event, Line
from sidecar.engine.listing import Listing
from sidecar.language.plan import Selection, Stream
from sidecar.language.tree import Constant
from sidecar.records.batch import Batch
from sidecar.values import MISSING, Kind

_ROWS_FOR_A_LIST = 8
"""With fewer rows to a group than this, listing its numbers costs more than it saves."""
_MANY_GROUPS = 20_000
"""More than the processor's cache holds."""


def _store_hashes(groups: Groups) -> None:
    """A dict that has only ever had strings for keys fetches each rival key's hash from the key itself."""
    groups[MISSING] = []
    del groups[MISSING]


class Folder:
    """Holds code, not state: each method takes the groups to work on."""

    def __init__(self, context: Context, selection: Selection, stream: Stream) -> None:
        self._context, self._selection, self._stream = context, selection, stream
        self._grouping = Grouping(selection.keys, selection.grouping_sets, selection.aggregates, Mode.FOLDED)
        self._lines = compile_lines(context, selection, self._grouping, {})
        writer = Writer(context, "new_group", "")
        writer.line(f"return {self._grouping.new_group(writer)}")
        self._new_group = writer.compile()

    def row_folder(self) -> Callable[[Batch, Groups], int]:
        """A function of a batch and groups, which gives how many rows reached the window."""
        loop = partial(RowLoop, self._context, self._stream, conditions=[self._selection.where])
        each_row = loop("groups", self._write_fold)

        def one_by_one(batch: Batch, groups: Groups) -> int:
            if len(groups) > _MANY_GROUPS:
                _store_hashes(groups)
            return each_row(batch, groups)

        if not self._grouping.adds_lists:
            return one_by_one
        gather = loop("groups, lists", self._write_gather)
        add_lists = self._grouping.compile_add_lists(self._context)
        listing = Listing.of(self._context, self._selection, self._stream, self._grouping.column)

        def fold(batch: Batch, groups: Groups) -> int:
            if len(batch.rows) < _ROWS_FOR_A_LIST * (len(groups) + 1):
                return one_by_one(batch, groups)
            if listing and (listed := listing.lists(batch.rows)):
                add_lists(groups, listed)
                return len(batch.rows)
            lists: Groups = {key: [] for key in groups}
            count = gather(batch, groups, lists)
            add_lists(groups, lists)
            return count

        return fold

    def event_folder(self) -> Callable[[Iterable[Event], Groups], None]:
        writer = Writer(self._context, "fold", "events, groups")
        compiler = Compiler(writer, stream_bindings(self._stream, "e"))
        writer.line("filtered = 0")
        with writer.block("for e in events"):
            if where := self._selection.where:
                writer.line(f"if not {compiler.test(where)}: filtered += 1; continue")
            self._write_fold(compiler)
        writer.line("stats.filtered += filtered")
        return writer.compile()

    @cached_property
    def merge(self) -> Callable[[Groups, Groups], None]:
        return self._grouping.compile_merge(self._context)

    def unarranged(self, groups: Groups) -> list[Line]:
        return self._lines(groups.items())

    def lines(self, groups: Groups, expected: Iterable[Hashable] = ()) -> list[Line]:
        """The window's rows, with one over nothing for each `expected` key that has no group."""
        nothing = self._new_group()
        items = chain(groups.items(), zip(filterfalse(groups.__contains__, expected), repeat(nothing)))
        return arrange(self._selection, self._lines(items))

    def _write_fold(self, compiler: Compiler) -> None:
        self._grouping.write_add(compiler, "None")

    def _write_gather(self, compiler: Compiler) -> None:
        """Lists each group's numbers, so that the group is looked up and counted once."""
        if not (code := compiler.value(self._grouping.column or Constant(0))).surely(Kind.NUMBER):
            self._write_fold(compiler)
            return
        key = compiler.writer.named(self._grouping.key_text(compiler))
        number = compiler.writer.named(code.text)
        compiler.writer.line(
            f"try: lists[{key}].append({number})\nexcept KeyError: lists[{key}] = [{number}]"
        )
