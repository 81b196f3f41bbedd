"""Running a scenario, and saying how its rows differ from those expected."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from math import isclose
from typing import Any

from sidecar.functions.timestamps import format_timestamp
from sidecar.simulation.block import Block
from sidecar.simulation.scenarios import Scenario
from sidecar.simulation.simulation import Simulation
from sidecar.suggest import did_you_mean
from sidecar.values import MISSING, Record

_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True, eq=False)
class _Row:
    record: Record
    time: int | None
    tag: str | None

    def __str__(self) -> str:
        at = "" if self.time is None else f"  at {format_timestamp(self.time)}"
        return f"{_shown(self.record)}{at}{f'  tag {self.tag}' if self.tag else ''}"


def differences(scenario: Scenario, simulation: Simulation) -> list[str]:
    """Lines of a diff, or none if the scenario passes. Only the queries that it names are judged."""
    got: dict[str, list[_Row]] = {}
    for effects in simulation.run([Block.of(scenario.timed_events())]):
        for result in effects.results:
            got.setdefault(result.query, []).extend(_Row(row, result.time, result.tag) for row in result.rows)
    wanted: dict[str, list[_Row]] = {}
    for expected in scenario.expect:
        time = scenario.time_of(expected.at)
        wanted.setdefault(expected.query, []).extend(_Row(row, time, expected.tag) for row in expected.rows)

    lines = []
    running = simulation.pipeline.wiring.queries
    for query, rows in wanted.items():
        made = got.get(query, [])
        if query not in running:
            lines.append(f'no query named "{query}" ran{did_you_mean(query, running)}')
        elif diff := list(_diff(rows, made, scenario)):
            lines += [f"{query}: expected {len(rows)} row(s), got {len(made)}", *diff]
    return lines


def _diff(wanted: list[_Row], got: list[_Row], scenario: Scenario) -> Iterator[str]:
    pairs = list(zip_longest(wanted, got) if scenario.ordered else _paired(wanted, got, scenario.tolerance))
    wrong = [(a, b) for a, b in pairs if a is None or b is None or _mismatches(a, b, scenario.tolerance)]
    for expected, actual in wrong[:_MOST_SHOWN]:
        if expected:
            yield f"- {expected}"
        if actual:
            yield f"+ {actual}"
        if expected and actual:
            yield from (f"    {text}" for text in _mismatches(expected, actual, scenario.tolerance))
    if len(wrong) > _MOST_SHOWN:
        yield f"  and {len(wrong) - _MOST_SHOWN} more"


def _paired(
    wanted: list[_Row], got: list[_Row], tolerance: float
) -> Iterator[tuple[_Row | None, _Row | None]]:
    """The rows without an equal, each beside the one most like it."""
    spare, unmet = list(got), []
    for expected in sorted(wanted, key=lambda row: (row.time is None) + (row.tag is None)):
        if equal := next((row for row in spare if not _mismatches(expected, row, tolerance)), None):
            spare.remove(equal)
        else:
            unmet.append(expected)
    for expected in unmet:
        nearest = min(spare, key=lambda row: len(_mismatches(expected, row, tolerance)), default=None)
        if nearest:
            spare.remove(nearest)
        yield expected, nearest
    yield from ((None, row) for row in spare)


def _mismatches(expected: _Row, actual: _Row, tolerance: float) -> list[str]:
    columns = {
        name: (expected.record.get(name, MISSING), actual.record.get(name, MISSING))
        for name in expected.record | actual.record
    }
    if expected.time is not None and actual.time is not None:
        columns["(time)"] = format_timestamp(expected.time), format_timestamp(actual.time)
    if expected.tag is not None:
        columns["(tag)"] = expected.tag, actual.tag
    return [
        f"{name}: expected {_shown(a)}, got {_shown(b)}"
        for name, (a, b) in columns.items()
        if not _same(a, b, tolerance)
    ]


def _same(a: Any, b: Any, tolerance: float) -> bool:
    kinds = {type(a), type(b)}
    if float in kinds and kinds <= {int, float}:
        return isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
    if kinds == {dict}:
        return bool(a.keys() == b.keys()) and all(_same(a[key], b[key], tolerance) for key in a)
    if kinds == {list}:
        return len(a) == len(b) and all(_same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    return len(kinds) == 1 and bool(a == b)


def _shown(value: Any) -> str:
    return "no such column" if value is MISSING else json.dumps(value, ensure_ascii=False)
