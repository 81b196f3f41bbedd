"""From the engine's rows to results: each gets its tag, and the form that its query's entry asks for."""

import re
from collections.abc import Iterator

from sidecar.config.schema import Query
from sidecar.engine.emission import Emission
from sidecar.pipeline.effects import Result
from sidecar.pipeline.queries import PlannedQuery
from sidecar.routing.fields import MARKS
from sidecar.routing.names import NameTemplate
from sidecar.values import Record, to_text

_NOT_IN_TAGS = re.compile(r"[\s\x00-\x1f\x7f]")


def results_of(query: PlannedQuery, emission: Emission) -> Iterator[Result]:
    """One for each tag that the rows have."""
    for tag, rows, keys in _by_tag(query.tag, emission.rows, emission.keys) if emission.rows else ():
        rows = _reshaped(rows, query.options)
        yield Result(query.name, query.group, tag, emission.time, rows, emission.into, keys)


def _by_tag(
    tag: NameTemplate, rows: list[Record], keys: list[str] | None
) -> Iterator[tuple[str, list[Record], list[str] | None]]:
    if tag.is_fixed:
        yield tag.text, rows, keys
        return
    indexes_by_values: dict[tuple[str | None, ...], list[int]] = {}
    for index, row in enumerate(rows):
        indexes_by_values.setdefault(tag.values(row), []).append(index)
    for values, indexes in indexes_by_values.items():
        text = _NOT_IN_TAGS.sub("_", tag.fill(values=values))
        yield text, [rows[index] for index in indexes], keys and [keys[index] for index in indexes]


def _reshaped(rows: list[Record], options: Query) -> list[Record]:
    if not (options.exclude or options.omit_nulls or options.pivot):
        return rows
    removed = {*options.exclude, options.pivot}

    def columns(row: Record, prefix: str = "") -> Record:
        return {
            name if name in MARKS else prefix + name: value
            for name, value in row.items()
            if name not in removed and not (value is None and options.omit_nulls)
        }

    if options.pivot is None:
        return list(map(columns, rows))
    pivoted: Record = {}
    for row in rows:
        prefix = to_text(row.get(options.pivot))
        pivoted |= columns(row, "NULL" if prefix is None else prefix)
    return [pivoted]
