"""A query gives the same rows and counters whether a batch holds rows or columns."""

import random

import pytest

from sidecar.pipeline.pipeline import Pipeline
from sidecar.records import guessing
from sidecar.records.chunk import Chunk
from sidecar.records.columns import Columns
from tests.support.cases import CASES, config_of, events_of
from tests.support.forward import NOW
from tests.support.pipeline import rules
from tests.support.queries import assert_same_rows

BATCH = "FROM t.win:time_batch(1 sec)"
QUERIES = [
    f"SELECT count(*) AS n {BATCH}",
    f"SELECT sum(v) AS s, min(v) AS least, max(v) AS most {BATCH}",
    f"SELECT k, count(*) AS n {BATCH} GROUP BY k",
    f"SELECT i, avg(v) AS mean, percentile(v, 50) AS p {BATCH} GROUP BY i",
    f"SELECT flag, sum(i) AS s {BATCH} GROUP BY flag",
    f"SELECT k, sum(flag) AS s {BATCH} GROUP BY k",
    f"SELECT k, sum(text) AS s, max(text) AS most {BATCH} GROUP BY k",
    f"SELECT pod.labels.app AS app, max(pod.age) AS age {BATCH} GROUP BY pod.labels.app",
    f"SELECT k.x AS x, count(*) AS n {BATCH} GROUP BY k.x",
    f"SELECT k, i, count(*) AS n {BATCH} WHERE v > 2 GROUP BY k, i",
    "SELECT k, sum(v) AS s FROM t(i > 0).win:time_batch(1 sec) WHERE k != 'a' GROUP BY k",
    "SELECT k, v FROM t WHERE v > 9.5",
    "SELECT k, sum(v) AS s FROM t.win:length(7) GROUP BY k",
    "SELECT k, sum(v) AS s FROM t GROUP BY k, HoppingWindow(second, 2, 1)",
    "SELECT pod.labels.app, count(*) AS n FROM t TIMESTAMP BY at GROUP BY pod.labels.app, TumblingWindow(second, 1)",
    "SELECT k, count(*) AS n FROM t GROUP BY k, SessionWindow(second, 1, 5)",
]


def run(monkeypatch, config, chunks, start, until, in_columns):
    """Through the journal, too. Also gives how many batches held columns."""
    monkeypatch.setattr(guessing, "QUIET", 0 if in_columns else 10**9)
    monkeypatch.setattr(guessing, "_FIRST_WAIT", 0)
    pipeline, effects, columnar = Pipeline(delivers=False), [], 0
    pipeline.apply(rules(config), start)
    for now, tag, events in chunks:
        admitted = pipeline.unpack(pipeline.admit(Chunk.of_events(tag, events), now).pack())
        columnar += sum(isinstance(batch.rows, Columns) for _, batch in admitted.feeds)
        effects.append(pipeline.process(admitted, now))
    effects.append(pipeline.advance(until))
    rows = [
        (result.time, result.query, row) for each in effects for result in each.results for row in result.rows
    ]
    rejections = [rejection for each in effects for rejection in each.rejections]
    return rows, (pipeline.engine.stats(), rejections), columnar


def compare(monkeypatch, *load):
    rows, rest, _ = run(monkeypatch, *load, in_columns=False)
    same_rows, same_rest, columnar = run(monkeypatch, *load, in_columns=True)
    assert_same_rows(same_rows, rows)
    assert same_rest == rest
    return columnar


def test_the_recorded_cases(monkeypatch):
    columnar = 0
    for case in CASES:
        chunks = [(at, tag, [(at, record)]) for at, tag, record in events_of(case)]
        columnar += compare(monkeypatch, config_of(case), chunks, case["start"], case["until"])
    assert columnar > 1000


@pytest.mark.parametrize("fields", [{}, {"v": "integer", "i": "string"}], ids=["as sent", "declared"])
@pytest.mark.parametrize("sql", QUERIES)
def test_large_chunks(monkeypatch, sql, fields):
    chance = random.Random(sql)

    def event(now):
        at = now + chance.choices([0, -1500, 10**7], [50, 10, 1])[0]
        record = {
            "k": chance.choice("abc"),
            "i": chance.randrange(3),
            "v": chance.choice([chance.randrange(10), chance.randrange(40) / 4]),
            "flag": chance.random() < 0.5,
            "text": chance.choice(["1", "20", "-"]),
            "pod": {"labels": {"app": chance.choice("xy")}, "age": chance.randrange(99)},
            "at": at / 1000,
        }
        return at, record

    chunks = [(now, "t", [event(now) for _ in range(200)]) for now in range(NOW, NOW + 3000, 300)]
    config = {"targets": {"t": {"fields": fields}}, "queries": {"q": {"sql": sql}}}
    columnar = compare(monkeypatch, config, chunks, NOW, NOW + 200_000)
    assert columnar == 9 or sql in (QUERIES[0], QUERIES[8])
