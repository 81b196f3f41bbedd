"""Shards and merger in one process, held against the single process and against plain counting."""

import random
from collections import Counter

import msgspec
import pytest

from sidecar.cluster import merger
from sidecar.cluster.messages import Partial, Rows, Shipment
from sidecar.pipeline.echoes import MOST_LAPS
from tests.support.pipeline import counted, sidecar
from tests.support.queries import assert_same_rows, play
from tests.support.shards import Shards

T = 1_767_225_600_000
AGGREGATES = (
    "count(*) AS n, count(DISTINCT u) AS users, percentile(v, 90) AS p90, stddev(v) AS s, max(v) AS m"
)
BATCH = "SELECT k, count(*) AS n FROM t.win:time_batch(10 sec) GROUP BY k"
TUMBLING = "SELECT k, count(*) AS n FROM t GROUP BY k, TumblingWindow(second, 10)"
QUERIES = {
    "batch": f"SELECT k, {AGGREGATES} FROM t.win:time_batch(3 sec) GROUP BY k",
    "top": "SELECT k, sum(v) AS s FROM t.win:time_batch(4 sec) GROUP BY k HAVING sum(v) > 99 ORDER BY s DESC, k LIMIT 2",
    "eager": 'SELECT count(*) AS n FROM t.win:time_batch(1700 msec, "FORCE_UPDATE, START_EAGER")',
    "ends": "SELECT first(v) AS a, last(v) AS z FROM t.win:time_batch(3 sec)",
    "counted": "SELECT sum(v) AS s FROM t.win:length_batch(7)",
    "sliding": "SELECT count(*) AS n FROM t.win:time(1 sec) WHERE k = 1",
    "tumbling": f"SELECT k, {AGGREGATES} FROM t GROUP BY k, TumblingWindow(second, 5)",
    "hopping": "SELECT k, avg(v) AS a FROM t GROUP BY k, HoppingWindow(second, 6, 2)",
    "staged": "WITH c AS (SELECT k, count(*) AS n FROM t GROUP BY k, TumblingWindow(second, 2)) SELECT max(n) AS m FROM c GROUP BY TumblingWindow(second, 10)",
    "session": "SELECT u, count(*) AS n FROM t GROUP BY u, SessionWindow(second, 2, 60)",
}


def one(sql, **options):
    return {"queries": {"q": {"sql": sql, **options}}}


def items(cluster, kind):
    shipments = (msgspec.msgpack.decode(parcel.entries, type=Shipment) for parcel in cluster.shipped)
    return [item for shipment in shipments for item in shipment.items if isinstance(item, kind)]


def final(rows):
    """The last word on each row that may have been revised."""
    latest = {(time, query, row.get("k")): row for time, query, row in rows}
    return {key: {name: v for name, v in row.items() if name != "_revision"} for key, row in latest.items()}


def traffic(chance, most_lateness):
    now = T + 123
    for _ in range(150):
        now += chance.choice([1, 40, 300, 300, 2500])
        records = [
            {"k": chance.randrange(4), "u": chance.randrange(9), "v": chance.randrange(100)}
            for _ in range(chance.randint(1, 5))
        ]
        yield now, "t", records, now - chance.randrange(most_lateness)


def both_ways(config, events, chance):
    until = events[-1][0] + 300_000
    _, effects = play(config, events, T, until)
    cluster = Shards(config, start=T, restoring=True)
    for now, tag, records, time in events:
        if chance.random() < 0.1:
            cluster.away = {shard for shard in range(3) if chance.random() < 0.3}
        cluster.send(chance.randrange(3), now, tag, records, time)
        if chance.random() < 0.2:
            cluster.tick(now)
    cluster.away = set()
    cluster.tick(until)
    return cluster.rows(), [(r.time, r.query, row) for e in effects for r in e.results for row in r.rows]


@pytest.mark.parametrize("seed", range(3))
def test_absences_repeats_and_restores_change_no_row(seed):
    chance = random.Random(seed)
    config = {"queries": {name: {"sql": sql} for name, sql in QUERIES.items()}}
    ours, theirs = both_ways(config, list(traffic(chance, 1200)), chance)
    assert {query for _, query, _ in theirs} == set(QUERIES)
    for name in QUERIES:
        assert_same_rows([row for row in ours if row[1] == name], [row for row in theirs if row[1] == name])


@pytest.mark.parametrize("seed", range(3))
def test_late_records_end_in_the_same_rows(seed):
    chance = random.Random(seed)
    config = {"queries": {name: {"sql": QUERIES[name], "lateness": 1} for name in ("tumbling", "hopping")}}
    ours, theirs = both_ways(config, list(traffic(chance, 30_000)), chance)
    assert any("_revision" in row for _, _, row in ours)
    assert_same_rows(list(final(ours).items()), list(final(theirs).items()))


@pytest.mark.parametrize("sql", [BATCH, TUMBLING])
def test_a_shard_ships_one_partial_per_window(sql):
    cluster = Shards(one(sql), start=T)
    cluster.send(0, T, "t", [{"k": 0}])
    cluster.tick(T + 1)
    cluster.tick(T + 2)
    cluster.shipped.clear()
    for now in range(T + 100, T + 20_000, 100):
        for shard in range(3):
            cluster.send(shard, now, "t", [{"k": 1}, {"k": 2}])
        cluster.tick(now)
    cluster.tick(T + 25_000)
    assert len(items(cluster, Partial)) == 2 * 3 and not items(cluster, Rows)
    assert [row["n"] for _, _, row in cluster.rows() if row["k"] == 1] == [99 * 3, 100 * 3]


def test_only_the_fields_of_queries_that_do_not_split_are_shipped():
    config = {"queries": {"a": {"sql": BATCH}, "b": {"sql": "SELECT v FROM t"}}}
    cluster = Shards(config, start=T)
    cluster.send(1, T, "t", [{"k": "key-text", "v": "value-text", "other": "other-text"}])
    cluster.tick(T + 1)
    (rows,) = items(cluster, Rows)
    assert b"value-text" in rows.data and b"key-text" not in rows.data and b"other-text" not in rows.data
    assert cluster.rows() == [(T, "b", {"v": "value-text"})]


@pytest.mark.parametrize("sql", [BATCH, TUMBLING])
def test_a_window_waits_for_a_shard_that_is_away(sql):
    cluster = Shards(one(sql), start=T)
    cluster.away = {2}
    for shard in range(3):
        cluster.send(shard, T, "t", [{"k": 1}])
    cluster.tick(T + 600_000)
    assert cluster.rows() == []
    cluster.away = set()
    cluster.tick(T + 600_001)
    assert cluster.rows()[0] == (T + 10_000, "q", {"k": 1, "n": 3})


def test_rows_that_may_lack_a_lost_disk_say_so():
    cluster = Shards(one("SELECT count(*) AS n FROM t.win:time_batch(10 sec, 0L)"), start=T)
    cluster.tick(T)
    for shard in range(3):
        cluster.send(shard, T, "t", [{}])
    cluster.tick(T + 1000)
    cluster.replace_disk(1, T + 2000)
    cluster.tick(T + 2000)
    cluster.send(1, T + 15_000, "t", [{}])
    cluster.tick(T + 20_000)
    assert [row for _, _, row in cluster.rows()] == [{"n": 2, "_incomplete": True}, {"n": 1}]


def test_the_merger_holds_only_so_much_of_the_shards_that_are_ahead(monkeypatch):
    monkeypatch.setattr(merger, "MOST_WAITING", 3000)
    cluster = Shards(one("SELECT v FROM t"), start=T)
    cluster.away = {2}
    cluster.send(0, T + 5, "t", [{"v": "x" * 2000}])
    cluster.tick(T + 10)
    assert [cluster.merger.has_room_for(shard) for shard in range(3)] == [False, True, True]
    cluster.away = set()
    cluster.tick(T + 20)
    assert cluster.merger.has_room_for(0)


def test_new_rules_wait_for_what_was_received_under_the_old():
    cluster = Shards(one(BATCH), start=T)
    cluster.away = {1}
    cluster.send(1, T, "t", [{"k": 1}])
    cluster.apply(one("SELECT k AS edited FROM t"), T + 15_000)
    cluster.send(0, T + 15_001, "t", [{"k": 2}])
    cluster.away = set()
    cluster.tick(T + 16_000)
    assert cluster.rows() == [(T + 10_000, "q", {"k": 1, "n": 1}), (T + 15_001, "q", {"edited": 2})]


def test_templates_chains_and_raw_routes():
    config = {
        "routes": [{"match": "raw", "outputs": ["out"]}],
        "outputs": {"out": {"type": "null"}},
        "queries": {
            "each": {
                "sql": "SELECT count(*) AS n FROM ${target}.win:time_batch(1 sec)",
                "targets": "app*",
                "group": "LOOPBACK(counts)",
            },
            "all": {"sql": "SELECT sum(n) AS n FROM counts.win:time_batch(5 sec)"},
        },
    }
    cluster = Shards(config, start=T, restoring=True)
    for shard, tag in enumerate(["app1", "app2", "app1"]):
        cluster.send(shard, T + shard, tag, [{}] * 2)
        cluster.send(shard, T + shard, "raw", [{"from": shard}])
    cluster.tick(T + 7000)
    totals = Counter()
    for _, query, row in cluster.rows():
        totals[query] += row["n"]
    assert totals == {"each.app1": 4, "each.app2": 2, "all": 6}
    assert [row.record["from"] for _, parcel in cluster.parcels for row in parcel.rows()] == [0, 1, 2]


def test_a_record_past_retention_is_a_dead_letter_and_a_backfill_is_not():
    cluster = Shards(one(TUMBLING, retention=60), start=T)
    cluster.send(0, T, "t", [{"k": 1}])
    cluster.send(1, T + 200_000, "t", [{"k": 2}], time=T)
    cluster.send(2, T + 200_001, "t", [{"k": 3}], time=T - 3_600_000)
    cluster.tick(T + 400_000)
    assert [rejection.record for rejection in cluster.rejections] == [{"k": 2}]
    assert [row for _, _, row in cluster.rows()] == [{"k": 1, "n": 1}, {"k": 3, "n": 1}]


def test_over_its_budget_a_query_says_that_its_rows_are_incomplete():
    sql = "SELECT count(*) AS n, count(DISTINCT u) AS users FROM t.win:time_batch(10 sec, 0L)"
    cluster = Shards(one(sql, memory="64k"), start=T)
    for step in range(20):
        cluster.send(step % 3, T + step, "t", [{"u": f"{step}-{i}"} for i in range(500)])
    cluster.tick(T + 10_000)
    ((_, _, row),) = cluster.rows()
    assert row["_incomplete"] and row["n"] + counted("dropped_records", reason="over_budget") == 10_000


def test_a_stop_ships_open_windows_and_they_still_add_up():
    cluster = Shards(one(TUMBLING), start=T)
    cluster.send(0, T, "t", [{"k": 1}])
    cluster.tick(T + 1, everything=True)
    assert len(items(cluster, Partial)) == 1
    cluster.send(0, T + 2, "t", [{"k": 1}])
    cluster.tick(T + 20_000)
    assert cluster.rows() == [(T + 10_000, "q", {"k": 1, "n": 2})]


def test_shards_learn_which_results_must_not_come_back_in():
    config = one("SELECT v FROM t", tag="result") | {
        "routes": [{"match": "result", "outputs": ["out"]}],
        "outputs": {"out": {"type": "forward"}},
    }
    cluster = Shards(config, start=T)
    cluster.send(0, T, "t", [{"v": 1}])
    cluster.tick(T + 1)
    cluster.tick(T + 2)
    for _ in range(MOST_LAPS + 1):
        cluster.send(1, T + 3, "result", [{"v": 1}])
    cluster.tick(T + 4)
    assert len(cluster.parcels) == 1 + MOST_LAPS
    assert counted("dropped_records", reason="loop") == 1


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        (QUERIES["batch"], "splits"),
        (QUERIES["staged"], "splits"),
        (QUERIES["ends"], "depends on the order"),
        (QUERIES["counted"], "counts records"),
        (QUERIES["sliding"], "moves with each record"),
        ("SELECT v FROM t", "a row for each record"),
        ("SELECT a.v FROM a.win:time(1 sec), b.win:time(1 sec)", "a join"),
    ],
)
def test_explain_says_which_way_a_query_runs(sql, words, tmp_path):
    (tmp_path / "c.yaml").write_bytes(msgspec.json.encode(one(sql) | {"cluster": {"shards": 2}}))
    (line,) = (
        line for line in sidecar("explain", tmp_path / "c.yaml").stdout.split("\n") if "cluster" in line
    )
    assert words in line
