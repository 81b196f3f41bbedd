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
        return cls(*paths)

    def lists(self, columns: Columns) -> Mapping[Hashable, Sized] | None:
        """Of two rows or more. None if the columns hold other kinds of value."""
        keys = numbers = None
        if self.key and not (keys := _column(columns, self.key, (str, int, float))):
            return None
        if self.number and not (numbers := _column(columns, self.number, (int, float))):
            return None
        if keys is None:
            return {(): numbers or range(len(columns))}
        if numbers is None:
            return {key: range(count) for key, count in Counter(keys).items()}
        lists = defaultdict[Hashable, list[Any]](list)
        deque(map(list.append, itemgetter(*keys)(lists), numbers, strict=True), maxlen=0)
        return lists


def _column(columns: Columns, path: Path, types: tuple[type, ...]) -> list[Any] | None:
    values = columns.lists.get(path)
    return values if values and type(values[0]) in types else None
