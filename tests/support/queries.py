"""Runs queries over events twice, straight through and with a restore after each event, and compares.

assert rows("SELECT a FROM t", [(1000, {"a": 1})]) == [(1000, {"a": 1})]
"""

import math

from sidecar.pipeline.pipeline import Pipeline
from sidecar.records.chunk import Chunk
from tests.support.pipeline import rules


def play(config, events, start=0, until=None, restoring=False, tables=None):
    """Events are `(arrival, tag, record)` or `(arrival, tag, record, time)`, or have a list of records."""
    shelf, effects = {}, []

    def new_pipeline():
        return Pipeline(shelf, delivers=False)

    def load_tables():
        for name, records in (tables or {}).items():
            pipeline.load_table(name, records)

    pipeline = new_pipeline()
    pipeline.apply(rules(config), start)
    load_tables()
    for arrival, tag, records, *time in events:
        timed = [(time[0] if time else arrival, r) for r in (records if type(records) is list else [records])]
        effects.append(pipeline.process(pipeline.admit(Chunk.of_events(tag, timed), arrival), arrival))
        if restoring:
            saved, pipeline = pipeline.snapshot(), new_pipeline()
            pipeline.restore(saved)
            load_tables()
    effects.append(pipeline.finish() if until is None else pipeline.advance(until))
    for name, stats in pipeline.engine.stats().items():
        assert "query_failed" not in stats.dropped, name
    return pipeline, effects


def results(config, events, **options):
    """`(time, query, row)` for every result."""
    straight, restored = (
        [
            (result.time, result.query, row)
            for effects in play(config, events, restoring=restoring, **options)[1]
            for result in effects.results
            for row in result.rows
        ]
        for restoring in (False, True)
    )
    assert restored == straight
    return straight


def on_t(events):
    return [event if isinstance(event[1], str) else (event[0], "t", *event[1:]) for event in events]


def rows(sql, events, query=None, config=None, **options):
    """`(time, row)` for one query. An event with no tag goes to the target `t`."""
    config = {"queries": {"q": {"sql": sql, **(query or {})}}, **(config or {})}
    return [(time, row) for time, _, row in results(config, on_t(events), **options)]


def same(a, b):
    """Equal, with floats compared to nine digits, and booleans told apart from numbers."""
    if isinstance(a, bool) or isinstance(b, bool):
        return a is b
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a == b if type(a) is type(b) is int else math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b, strict=True))
    return a == b


def assert_same_rows(got, want, ordered=False):
    left = list(got)
    for row in want:
        place = next((i for i, other in enumerate(left[:1] if ordered else left) if same(other, row)), None)
        assert place is not None, f"missing {row}; got {left[:8]}"
        del left[place]
    assert not left
