"""State saved by a release must open in every later one.

`data/state-N.zst` maps each case to the pipeline's state, in format N, after half of its events. Never
rewrite one: add the next with `python -m tests.cases.test_saved_state N` when the format changes.
"""

import sys
from compression import zstd
from pathlib import Path

import msgspec
import pytest

from sidecar.pipeline.pipeline import Pipeline
from sidecar.records.chunk import Chunk
from tests.support.cases import CASES, config_of, events_of
from tests.support.pipeline import rules
from tests.support.queries import assert_same_rows

DATA = Path(__file__).parent / "data"


def feed(pipeline, events):
    effects = [
        pipeline.process(pipeline.admit(Chunk.of_events(tag, [(at, r)]), at), at) for at, tag, r in events
    ]
    return [result for each in effects for result in each.results]


def halves(case):
    events = events_of(case)
    return events[: len(events) // 2], events[len(events) // 2 :]


def after_first_half(case, shelf):
    pipeline = Pipeline(shelf, delivers=False)
    pipeline.apply(rules(config_of(case)), case["start"])
    feed(pipeline, halves(case)[0])
    return pipeline


def rest_of(case, pipeline):
    results = feed(pipeline, halves(case)[1]) + pipeline.advance(case["until"]).results
    return [(result.time, result.query, row) for result in results for row in result.rows]


@pytest.mark.parametrize("path", sorted(DATA.glob("state-*.zst")), ids=lambda path: path.stem)
def test_released_state_goes_on_as_if_never_stopped(path):
    cases = {case["id"]: case for case in CASES}
    for name, (snapshot, shelf) in msgspec.msgpack.decode(zstd.decompress(path.read_bytes())).items():
        restored = Pipeline(shelf, delivers=False)
        restored.restore(snapshot)
        assert_same_rows(
            rest_of(cases[name], restored), rest_of(cases[name], after_first_half(cases[name], {}))
        )


if __name__ == "__main__":
    shelves = {case["id"]: {} for case in CASES}
    states = {c["id"]: (after_first_half(c, shelves[c["id"]]).snapshot(), shelves[c["id"]]) for c in CASES}
    (DATA / f"state-{sys.argv[1]}.zst").write_bytes(zstd.compress(msgspec.msgpack.encode(states), 19))
