"""Seeded random records, with the expected rows worked out by brute force or by DuckDB."""

import random
import re
import statistics

import duckdb
import pytest

from tests.support.queries import assert_same_rows, rows

SEEDS = range(3)
seeded = pytest.mark.parametrize("seed", SEEDS)


def records(seed, count=24, targets="t"):
    rng, time, events = random.Random(seed), 0, []
    for serial in range(count):
        time += rng.choice([0, 500, 1000, 2000])
        value = rng.choice([None, 1, 2, 2, 5, 0.1, 1e9 + 0.25, -3])
        record = {"id": serial, "k": rng.choice("xyz"), "v": value, "n": rng.randrange(4), "ts": time}
        events.append((time, rng.choice(targets), record))
    return events


def last_of_each_key(seen):
    return [r for r in seen if r is next(other for other in reversed(seen) if other["k"] == r["k"])]


WINDOWS = {
    "win:length(4)": lambda seen: seen[-4:],
    "win:time(3 sec)": lambda seen: [r for r in seen if r["ts"] > seen[-1]["ts"] - 3000],
    "win:ext_timed(ts, 3 sec)": lambda seen: [r for r in seen if r["ts"] > seen[-1]["ts"] - 3000],
    "win:keepall()": lambda seen: seen,
    "std:unique(k)": last_of_each_key,
    "std:unique(k).win:time(3 sec)": lambda seen: [
        r for r in last_of_each_key(seen) if r["ts"] > seen[-1]["ts"] - 3000
    ],
    "std:unique(k).win:length(2) retain-union": lambda seen: [
        r for r in seen if r in seen[-2:] or r in last_of_each_key(seen)
    ],
    "std:groupwin(k).win:length(2)": lambda seen: [
        r for r in seen if r in [other for other in seen if other["k"] == r["k"]][-2:]
    ],
    "ext:sort(3, n desc, id desc)": lambda seen: [
        r for r in seen if r in sorted(seen, key=lambda r: (r["n"], r["id"]))[-3:]
    ],
}
AGGREGATES = {
    "sum(v)": sum,
    "avg(v)": statistics.mean,
    "min(v)": min,
    "max(v)": max,
    "median(v)": statistics.median,
    "stddev(v)": lambda values: statistics.stdev(values) if values[1:] else None,
    "sum(distinct v)": lambda values: sum(set(values)),
    "percentile(v,75)": lambda values: sorted(values)[min(len(values) * 3 // 4, len(values) - 1)],
}


@seeded
@pytest.mark.parametrize("window", WINDOWS)
def test_sliding_aggregates(window, seed):
    events, expected = records(seed), []
    for count, (time, _, record) in enumerate(events, 1):
        held = WINDOWS[window]([r for _, _, r in events[:count]])
        values = [r["v"] for r in held if r["v"] is not None]
        totals = {call: function(values) if values else None for call, function in AGGREGATES.items()}
        expected.append((time, {"id": record["id"], "window(id)": [r["id"] for r in held], **totals}))
    got = rows(f"SELECT id, window(id), {', '.join(AGGREGATES)} FROM t.{window}", events)
    assert_same_rows(got, expected, ordered=True)


def database(events, size):
    """Each target's last `size` records."""
    connection = duckdb.connect()
    for target in "abc":
        held = [(r["id"], r["k"], r["n"]) for _, name, r in events if name == target][-size:]
        connection.execute(f"CREATE TABLE {target} (id INT, k TEXT, n INT)")
        if held:
            connection.executemany(f"INSERT INTO {target} VALUES (?, ?, ?)", held)
    return connection


@seeded
@pytest.mark.parametrize("first", ["INNER", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize("second", ["INNER", "LEFT", "FULL"])
def test_a_join_holds_what_duckdb_finds(first, second, seed):
    events = records(seed, 16, "abc")
    sql = (
        f"SELECT a.id AS x, b.id AS y, c.id AS z FROM a{{0}} {first} JOIN b{{0}} ON a.k = b.k "
        f"{second} JOIN c{{0}} ON c.k = b.k AND c.n >= b.n"
    )
    got = rows(sql.format(".win:length(3)") + " OUTPUT SNAPSHOT EVERY 1 hour", events, until=3_700_000)
    expected = database(events, 3).execute(sql.format("")).fetchall()
    assert_same_rows([tuple(row.values()) for _, row in got], expected)


@seeded
def test_subqueries_agree_with_duckdb(seed):
    size = 18 if seed % 2 else 3  # A key with many events is answered another way than one with few.
    events = records(seed, 10 + 3 * size, "ab")
    inner = "FROM b{0} WHERE b.k = a.k"
    columns = [
        f"(SELECT sum(n) {inner})",
        f"(SELECT count(*) {inner} AND b.n > a.n)",
        f"EXISTS (SELECT * {inner})",
        f"a.n IN (SELECT n {inner})",
        f"a.n >= ALL (SELECT n {inner})",
        "a.n < ANY (SELECT n FROM b{0})",
    ]
    sql = f"SELECT a.id AS id, {', '.join(f'{text} AS c{i}' for i, text in enumerate(columns))} FROM a"
    expected = [
        database(events[:count], size).execute(f"{sql.format('')} WHERE a.id = {record['id']}").fetchone()
        for count, (_, target, record) in enumerate(events, 1)
        if target == "a"
    ]
    got = rows(sql.format(f".win:length({size})"), events)
    assert_same_rows([tuple(row.values()) for _, row in got], expected, ordered=True)


@seeded
def test_followed_by_finds_the_first_later_match_in_time(seed):
    events, expected = records(seed, 40), []
    for count, (_, _, a) in enumerate(events, 1):
        later = (b for _, _, b in events[count:] if b["k"] == a["k"] and b["n"] > a["n"])
        if (b := next(later, None)) and b["ts"] < a["ts"] + 5000:
            expected.append((b["ts"], {"a.id": a["id"], "b.id": b["id"]}))
    sql = "SELECT a.id, b.id FROM pattern [every a=t -> b=t(k = a.k, n > a.n) where timer:within(5 sec)]"
    assert expected
    assert_same_rows(rows(sql, events), expected)


@seeded
@pytest.mark.parametrize("pattern", ["A B", "A+ B", "A B* C", "A (B|C)+? A", "(A|B){2,3} C?", "(A? B*)+ C"])
def test_match_recognize_agrees_with_a_regular_expression(pattern, seed):
    events, expected, start = records(seed, 40), [], 0
    text = "".join("ABC"["xyz".index(record["k"])] for _, _, record in events)
    regex = re.compile(pattern.replace(" ", ""))
    for end in range(1, len(text) + 1):
        if found := next(filter(None, (regex.fullmatch(text, at, end) for at in range(start, end))), None):
            expected.append((events[end - 1][0], {"last": end - 1, "bs": found[0].count("B")}))
            start = end
    conditions = ", ".join(
        f"{name} AS k = '{key}'" for name, key in zip("ABC", "xyz", strict=True) if name in pattern
    )
    measures = "id AS last, count(B.id) AS bs"
    sql = f"SELECT * FROM t MATCH_RECOGNIZE (MEASURES {measures} PATTERN ({pattern}) DEFINE {conditions})"
    assert expected
    assert_same_rows(rows(sql, events), expected, ordered=True)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k, sum(v) FROM t.win:length(3) GROUP BY k",
        "SELECT k, count(*) FROM t.win:length_batch(4) GROUP BY k ORDER BY k LIMIT 2",
        "SELECT id, prev(2, id), prior(1, k) FROM t(n > 0).win:time(2 sec)",
        "SELECT a.id, b.id FROM t.win:length(2) AS a, t(n > 1).std:unique(k) AS b WHERE a.k = b.k",
        "SELECT id FROM t(n > (SELECT avg(n) FROM t.win:length(3)))",
        "SELECT id, (SELECT max(id) FROM t.win:length(3) AS b WHERE b.k = a.k) AS m FROM t AS a",
        "SELECT k, count(*) FROM t GROUP BY k OUTPUT LAST EVERY 3 EVENTS",
        "SELECT a.id, b.id FROM pattern [every a=t -> (b=t(k = a.k) and not t(n = 0, k != a.k))]",
        "SELECT * FROM t.win:length(5) MATCH_RECOGNIZE (PARTITION BY k MEASURES sum(A.n) AS s PATTERN (A{2}))",
    ],
)
def test_a_batch_gives_what_its_records_give_one_by_one(sql):
    listed = [record for _, _, record in records(0, 30)]
    batches = [(1000 * step, listed[10 * step : 10 * step + 10]) for step in range(3)]
    expected = rows(sql, [(time, record) for time, batch in batches for record in batch])
    assert expected
    assert rows(sql, batches) == expected
