import gzip
import json
import random

import pytest

from sidecar.pipeline.pipeline import Pipeline
from sidecar.records.chunk import Chunk
from tests.support.pipeline import rules, sidecar

COUNT = "queries: {q: {sql: 'SELECT count(*) AS n, sum(x) AS x FROM t.win:time_batch(10 sec)'}}"
LINES = '{"time": 1.001, "tag": "t", "record": {"x": 1}}\n{"time": 2, "tag": "t", "record": {"x": 2}}\n'
ROW = {"time": 11.001, "tag": "query.q", "query": "q", "record": {"n": 2, "x": 3}}


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(config, events, *options, name="events"):
        (tmp_path / "c.yaml").write_text(config)
        (tmp_path / name).write_bytes(events.encode() if isinstance(events, str) else events)
        result = sidecar("replay", "c.yaml", name, *options)
        result.rows = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return replay


@pytest.mark.parametrize(
    "events",
    [
        LINES,
        LINES.rstrip(),
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\r"),
        LINES.replace("1.001", '"1970-01-01T09:00:01.001+09:00"'),
        '1970-01-01T00:00:01.001Z\tt\t{"x": 1}\n1970-01-01T09:00:02+09:00\tt\t{"x": 2}\n',
        LINES.replace('"x": 1', '"x": 1, "y": NaN, "z": "\\ud83d", "w": 1e999')
        .encode()
        .replace(b"y", b"\xff"),
    ],
)
def test_spellings_of_the_same_events(replay, events):
    result = replay(COUNT, events)
    assert (result.exit_code, result.rows) == (0, [ROW])


def test_gzip_and_standard_input(replay):
    assert replay(COUNT, gzip.compress(LINES.encode()), name="events.gz").rows == [ROW]
    assert json.loads(sidecar("replay", "c.yaml", "-", input=LINES).stdout) == ROW


def test_until_runs_the_clock_and_leaves_windows_open(replay):
    assert replay(COUNT, LINES, "--until", "11").rows == []
    assert [
        row["record"]["n"] for row in replay(COUNT, LINES, "--until", "1970-01-01T00:00:21.001Z").rows
    ] == [2, 0]
    assert "dropped 1 record: reason after_until" in replay(COUNT, LINES, "--until", "1.5").stderr


def test_skipped_records_are_summed_up(replay):
    assert replay(
        COUNT, LINES.replace('"x": 1', '"y": 1').replace('"x": 2', '"x": "-"')
    ).stderr.splitlines() == [
        "query q skipped 1 record without the field x",
        'query q read 1 unsuitable value as NULL; the first: "-" is no number',
    ]


def test_a_bad_line_is_named_and_costs_only_itself(replay, monkeypatch):
    monkeypatch.setattr("sidecar.files.lines.BLOCK_SIZE", 64)
    monkeypatch.setattr("sidecar.files.lines.LONGEST_LINE", 500)
    bad = ['{"time": 1', '{"tag": "t", "record": {}}', '{"time": "01/02/2024", "tag": "t", "record": {}}']
    bad += ['{"time": 1, "tag": "t", "record": []}', "hello", "x" * 2000]
    result = replay(COUNT, LINES.replace("\n", "\n" + "\n".join(bad) + "\n", 1) + "last")
    assert (result.exit_code, result.rows) == (1, [ROW])
    assert sorted(line.split(":")[1] for line in result.stderr.splitlines()[:-1]) == list("2345679")


def test_a_new_tag_or_word_after_many_of_one_is_read_as_it_is(replay, monkeypatch):
    monkeypatch.setattr("sidecar.files.lines.BLOCK_SIZE", 4000)
    line = '{"time": 1, "tag": "%s", "record": {"k": "%s"}}\n'
    usual = line % ("t", "a") * 9000
    config = "queries: {q: {sql: 'SELECT k, count(*) AS n FROM t.win:time_batch(1 sec) GROUP BY k'}}"
    result = replay(config, usual + line % ("other", "a") + usual + line % ("t", "b") + usual)
    assert [row["record"] for row in result.rows] == [{"k": "a", "n": 27_000}, {"k": "b", "n": 1}]


QUERIES = [
    "SELECT k, count(*) AS n, sum(x) AS x FROM a.win:time_batch(1 sec) GROUP BY k",
    "SELECT first(x) AS f, last(x) AS l FROM a.win:time_batch(30 sec, 0L)",
    "SELECT count(*) AS n FROM a(x > 95).win:time_batch(300 msec)",
    "SELECT max(user_id) AS u, count(*) AS n FROM b.win:time_batch(2 sec)",
    "SELECT x FROM b WHERE x > 97",
    "SELECT * FROM c WHERE x > 97",
    "SELECT sum(x) AS x FROM c.win:length_batch(7)",
    "SELECT count(*) AS n, min(x) AS x FROM ${target}.win:time_batch(5 sec)",
    "SELECT k, count(*) AS n FROM a GROUP BY k, TumblingWindow(ms, 500)",
    "SELECT max(x) AS x FROM (SELECT * FROM b WHERE x > 9) GROUP BY HoppingWindow(second, 2, 1)",
    "SELECT count(*) AS n FROM c GROUP BY SessionWindow(ms, 200)",
]


@pytest.mark.parametrize("seed", range(25))
def test_rows_are_those_of_sending_each_event_alone(replay, monkeypatch, seed):
    monkeypatch.setattr("sidecar.files.lines.BLOCK_SIZE", 4000)
    monkeypatch.setattr("sidecar.records.guessing.QUIET", 0)
    rng = random.Random(seed)
    routes = [{"match": "more.a", "target": "a", "exclude": rng.choice([[], ["k"]])}]
    routes[0]["copy_to"] = rng.choice([[], ["c"]])
    routes += [{"match": "any", "target": "${record.to}"}] * (seed % 5 == 0)
    queries = {f"q{n}": {"sql": sql} for n, sql in enumerate(rng.sample(QUERIES, 3))}
    config = {"routes": routes, "queries": queries}
    tags, events, time = rng.sample(["a", "more.a", "b", "c", "any"], rng.randint(2, 5)), [], 10**12
    for _ in range(400):
        time += rng.choices([0, 7, 40, -50, 3000, -2500], [30, 30, 30, 3, 2, 1])[0]
        record = {"k": rng.choice("xy"), "x": rng.randrange(100), "to": rng.choice("abc")}
        record[rng.choices(["user_id", "user-id", "other"], [90, 1, 9])[0]] = rng.randrange(100)
        events.append((time, rng.choice(tags), record))

    pipeline, now = Pipeline(), events[0][0]
    results = pipeline.apply(rules(config), now).results
    for time, tag, record in events:
        now = max(now, time)
        results += pipeline.process(pipeline.admit(Chunk.of_events(tag, [(time, record)]), now), now).results
    results += pipeline.finish().results

    lines = "".join(json.dumps({"time": t / 1000, "tag": tag, "record": r}) + "\n" for t, tag, r in events)
    got = [
        (round(row["time"] * 1000), row["query"], row["record"])
        for row in replay(json.dumps(config), lines).rows
    ]
    wanted = [(result.time, result.query, row) for result in results for row in result.rows]
    assert sorted(got, key=lambda row: row[:2]) == sorted(wanted, key=lambda row: row[:2])
