"""Lists each group's numbers straight from a batch's columns, with no step of Python for a row."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Mapping, Sized
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from sidecar.engine.context import Context
from sidecar.language.plan import Field, Selection, Stream
from sidecar.language.printing import path_text
from sidecar.language.tree import Expr
from sidecar.records.batch import Rows
from sidecar.records.columns import Columns, Path


@dataclass(frozen=True)
class Listing:
    key: Path | None
    number: Path | None
    """None if the aggregates only count."""

    @classmethod
    def of(
        cls, context: Context, selection: Selection, stream: Stream, number: Expr | None
    ) -> Listing | None:
        """None unless every row counts, and with its key and number just as they were sent."""
        if stream.filter or stream.where or stream.expansions or selection.where or len(selection.keys) > 1:
            return None
        declared = context.around.declared.get(stream.target, {})
        paths: list[Path | None] = []
        for expr in (selection.keys[0] if selection.keys else None, number):
            if expr is None:
                paths.append(None)
            elif isinstance(expr, Field) and path_text(expr.path) not in declared:
                paths.append(expr.path)
            else:
                return None
        # A record that lacks any other field that the query names may not count.
        others = {leaf.path for leaf in stream.reads if isinstance(leaf, Field)}.difference(paths)
        return None if others and stream.skips_missing else cls(*paths)

    def lists(self, rows: Rows) -> Mapping[Hashable, Sized] | None:
        """Of two rows or more. None unless columns hold the right kinds of value."""
        keys = numbers = None
        if self.key and not (keys := _column(rows, self.key, (str, int, float))):
            return None
        if self.number and not (numbers := _column(rows, self.number, (int, float))):
            return None
        if keys is None:
            return {(): numbers or range(len(rows))}
        if numbers is None:
            return {key: range(count) for key, count in Counter(keys).items()}
        lists = defaultdict[Hashable, list[Any]](list)
        deque(map(list.append, itemgetter(*keys)(lists), numbers, strict=True), maxlen=0)
        return lists


def _column(rows: Rows, path: Path, types: tuple[type, ...]) -> list[Any] | None:
    values = rows.lists.get(path) if isinstance(rows, Columns) else None
    return values if values and type(values[0]) in types else None
