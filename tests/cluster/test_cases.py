"""Every recorded query case, on three shards."""

import random

import pytest

from tests.support.cases import CASES, config_of
from tests.support.queries import assert_same_rows, play
from tests.support.shards import Shards


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_three_shards_give_the_rows_of_one_process(case):
    config, until = config_of(case), case["until"]
    events = [(event["at"], event["target"], event["record"]) for event in case["events"]]
    _, effects = play(config, events, case["start"], until)
    expected = [(r.time, r.query, row) for each in effects for r in each.results for row in r.rows]

    chance, cluster = random.Random(case["id"]), Shards(config, start=case["start"])
    shard, before = 0, None
    for at, tag, record in events:
        # Records of one millisecond have no order across shards, so those stay together.
        if at != before:
            shard, before = chance.randrange(3), at
            if chance.random() < 0.5:
                cluster.tick(at)
        cluster.send(shard, at, tag, [record])
    cluster.tick(until + 1)
    assert_same_rows([row for row in cluster.rows() if row[0] <= until], expected)
