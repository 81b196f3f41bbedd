"""Rows are the same whether or not the decoder has guessed a stricter type, and when the guess is wrong."""

import random
from collections import Counter

import pytest

from sidecar.pipeline.pipeline import Pipeline
from sidecar.records import guessing
from sidecar.records.chunk import Chunk
from sidecar.records.columns import Columns
from sidecar.records.decode import BatchDecoder
from sidecar.records.layout import layout_of
from sidecar.records.projection import Projection
from tests.support.forward import NOW, SECONDS, counted, event_time, pack
from tests.support.pipeline import rules

WINDOWS = [
    "FROM t.win:time_batch(1 hour) GROUP BY k8s.app",
    "FROM t GROUP BY k8s.app, TumblingWindow(day, 1)",
]
SURPRISES = [
    {"k8s": {"app": "new"}, "v": 1},
    {"k8s": {"app": b"a"}, "v": "2"},
    {"k8s": {"app": "a", "x": 1}, "v": 2.5},
]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("seed", range(3))
def test_counts_are_exact_live_and_from_the_journal(monkeypatch, window, seed):
    monkeypatch.setattr(guessing, "QUIET", 100)
    monkeypatch.setattr(guessing, "_FIRST_WAIT", 100)
    chance, config = (
        random.Random(seed),
        {"queries": {"q": {"sql": f"SELECT k8s.app AS app, sum(v) AS v {window}"}}},
    )
    live, recovered, totals, guessed = Pipeline(), Pipeline(), Counter(), 0
    for pipeline in (live, recovered):
        pipeline.apply(rules(config), NOW)
    for number in range(60):
        records = [{"k8s": {"app": chance.choice("abc")}, "v": chance.randrange(9)} for _ in range(50)]
        records += [SURPRISES[seed]] * (number % 20 == 10)
        for record in records:
            app = record["k8s"]["app"]
            totals[app.decode() if type(app) is bytes else app] += float(record["v"])
        entries = [[event_time(SECONDS, 1), record] for record in records]
        entries += [["no time", records[0]]] * (number == 55)
        admitted = live.admit(Chunk.of_entries("t", pack(*entries)), NOW)
        guessed += isinstance(admitted.feeds[0][1].rows, Columns)
        recovered.process(recovered.unpack(admitted.pack()), NOW)
        live.process(admitted, NOW)
    assert guessed > 5
    assert counted("dropped_records", reason="bad_entry") == 1
    for pipeline in (live, recovered):
        assert {row["app"]: row["v"] for result in pipeline.finish().results for row in result.rows} == totals


def test_a_steady_target_keeps_its_guess_however_many_others_there_are(monkeypatch):
    monkeypatch.setattr(guessing, "QUIET", 0)
    decoders = [BatchDecoder(Projection(frozenset([("k",)]))) for _ in range(200)]

    def feed_each():
        for number, decoder in enumerate(decoders):
            batch = decoder.decode(Chunk.of_events("t", [(NOW, {"k": str(number)})]), NOW)
        return batch, layout_of.cache_info().misses

    feed_each()
    batch, made = feed_each()
    assert isinstance(batch.rows, Columns)
    assert feed_each()[1] == made
