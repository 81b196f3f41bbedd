"""Generated queries over generated data give DuckDB's rows, whatever the order of arrival."""

import random

import duckdb
import pytest

from tests.support.queries import assert_same_rows, play, rows

NUMBERS = [
    "v",
    "w",
    "v + w",
    "v * 2 - w",
    "coalesce(w, 3)",
    "abs(v - 5)",
    "CASE WHEN k = 'a' THEN v ELSE w END",
]
CONDITIONS = [
    "v > 3",
    "w IS NOT NULL",
    "k <> 'b'",
    "k IN ('a', 'c')",
    "v BETWEEN 2 AND 7",
    "NOT (w < 4)",
    "k LIKE 'a%'",
]
AGGREGATES = ["count({})", "sum({})", "avg({})", "min({})", "max({})", "median({})", "stddev({})"]
AGGREGATES += ["count(DISTINCT {})", "sum(DISTINCT {})", "var_pop({})"]

# Each gives the records of the table `t` again, with the `at` of every window that holds them.
WINDOWS = {
    "TumblingWindow(second, 10)": "SELECT *, (ts // 10000 + 1) * 10000 AS e FROM t",
    "TumblingWindow(ms, 2500, 700)": "SELECT *, ((ts - 700) // 2500 + 1) * 2500 + 700 AS e FROM t",
    "HoppingWindow(second, 10, 4)": "SELECT * FROM t, range(0, 400000, 4000) r(e) WHERE e - 10000 <= ts AND ts < e",
    "HoppingWindow(second, 3, 7)": "SELECT * FROM t, range(0, 400000, 7000) r(e) WHERE e - 3000 <= ts AND ts < e",
    "HoppingWindow(second, 70, 1)": "SELECT * FROM t, range(0, 400000, 1000) r(e) WHERE e - 70000 <= ts AND ts < e",
    "CumulativeWindow(second, 30, 5)": """
        SELECT * FROM t, range(0, 400000, 5000) r(e) WHERE ts < e AND (e - 1) // 30000 = ts // 30000""",
    "SlidingWindow(second, 6)": """
        SELECT t.*, e FROM t, (SELECT {key} AS g, ts AS e FROM t UNION SELECT {key}, ts + 6000 FROM t)
        WHERE {key} IS NOT DISTINCT FROM g AND e - 6000 < ts AND ts <= e""",
    "SessionWindow(second, 5)": """
        SELECT *, max(ts) OVER (PARTITION BY {key}, session) + 5000 AS e FROM (
            SELECT *, sum(starts) OVER (PARTITION BY {key} ORDER BY ts) AS session FROM (
                SELECT *, coalesce(ts - lag(ts) OVER (PARTITION BY {key} ORDER BY ts) >= 5000, true)::INT AS starts
                FROM t))""",
}


def records(chance, count=50):
    times = sorted(chance.sample(range(100_000, 200_000, 250), count))
    made = [
        {
            "id": i,
            "ts": ts,
            "k": chance.choice(["a", "b", "c", None]),
            "v": chance.randrange(10),
            "w": chance.choice([None, chance.randrange(32) / 4]),
        }
        for i, ts in enumerate(times)
    ]
    return [{name: value for name, value in record.items() if value is not None} for record in made]


def duck(sql, data, where="true"):
    with duckdb.connect() as db:
        values = ", ".join(
            str((r["id"], r["ts"], r.get("k"), r["v"], r.get("w"))).replace("None", "NULL") for r in data
        )
        db.execute(
            f"CREATE TABLE t AS SELECT id, ts, k, v, w::DOUBLE AS w FROM (VALUES {values}) r(id, ts, k, v, w) WHERE {where}"
        )
        cursor = db.execute(sql)
        names = [column[0] for column in cursor.description][1:]
        return [(row[0], dict(zip(names, row[1:], strict=True))) for row in cursor.fetchall()]


def in_order(data):
    return [(record["ts"], record) for record in data]


def scrambled(chance, data):
    """Some come on time, some seconds late, some long after their windows were sent."""
    delays = [chance.choice([0, 0, 300, 4000, chance.randrange(400_000)]) for _ in data]
    return sorted(
        ((r["ts"] + delay, "t", r, r["ts"]) for r, delay in zip(data, delays, strict=True)),
        key=lambda e: e[0],
    )


def last_rows(sql, events, restoring):
    """What an output that overwrites and deletes would end up holding."""
    final, revisions = {}, {}
    for effects in play(
        {"queries": {"q": {"sql": sql, "dialect": "sql"}}}, events, until=3_000_000, restoring=restoring
    )[1]:
        assert not effects.rejections
        for result in effects.results:
            for key, row in zip(result.keys, result.rows, strict=True):
                row = dict(row)
                assert row.pop("_revision", 0) == revisions.get(key, -1) + 1
                revisions[key] = revisions.get(key, -1) + 1
                final[key] = None if row.pop("_retracted", False) else (result.time, row)
    return [entry for entry in final.values() if entry]


def check(sql, expected, chance, data):
    assert_same_rows(rows(sql, in_order(data), {"dialect": "sql"}, until=3_000_000), expected)
    events = scrambled(chance, data)
    for restoring in (False, True):
        assert_same_rows(last_rows(sql, events, restoring), expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("window", WINDOWS)
def test_windows(window, seed):
    chance = random.Random(f"{window} {seed}")
    data = records(chance)
    columns = ["count(*) AS n"]
    for index in range(3):
        only = f" FILTER (WHERE {chance.choice(CONDITIONS)})" * (chance.random() < 0.3)
        columns.append(f"{chance.choice(AGGREGATES).format(chance.choice(NUMBERS))}{only} AS a{index}")
    key = chance.choice(["", "k", "k", "v % 3"])
    where = chance.choice(["true", f" {chance.choice(['AND', 'OR'])} ".join(chance.sample(CONDITIONS, 2))])
    having = chance.choice(["", "HAVING count(*) > 1", "HAVING count(*) < 3"])
    select, keys = ", ".join([f"{key} AS g"] * bool(key) + columns), f", {key}" * bool(key)
    windows = WINDOWS[window].format(key=key or "'all'")
    expected = duck(f"SELECT e, {select} FROM ({windows}) GROUP BY e{keys} {having}", data, where)
    check(f"SELECT {select} FROM t WHERE {where} GROUP BY {window}{keys} {having}", expected, chance, data)


FINE = "SELECT k, count(*) AS n, max(v) AS top FROM t GROUP BY k, TumblingWindow(second, 5)"
DUCK_FINE = "SELECT (ts // 5000 + 1) * 5000 AS e, k, count(*) AS n, max(v) AS top FROM t GROUP BY ALL"
PAIRS = {
    "limit": (
        "SELECT v, count(*) AS n FROM t GROUP BY v, TumblingWindow(second, 30) ORDER BY n DESC, v LIMIT 2",
        """SELECT (ts // 30000 + 1) * 30000 AS e, v, count(*) AS n FROM t GROUP BY e, v
           QUALIFY row_number() OVER (PARTITION BY e ORDER BY n DESC, v) <= 2""",
    ),
    "first and last": (
        "SELECT first(v) AS a, last(v) AS z, Collect(id) AS ids FROM t GROUP BY HoppingWindow(second, 20, 10)",
        """SELECT e, arg_min(v, ts) AS a, arg_max(v, ts) AS z, list(id ORDER BY ts) AS ids
           FROM t, range(0, 400000, 10000) r(e) WHERE e - 20000 <= ts AND ts < e GROUP BY e""",
    ),
    "window of windows": (
        f"""WITH fine AS ({FINE} HAVING count(*) < 2), busy AS (SELECT * FROM fine WHERE top > 2)
            SELECT sum(n) AS n, min(top) AS low FROM busy GROUP BY TumblingWindow(second, 30)""",
        f"SELECT ((e - 1) // 30000 + 1) * 30000, sum(n) AS n, min(top) AS low FROM ({DUCK_FINE}) WHERE n < 2 AND top > 2 GROUP BY 1",
    ),
    "filter of windows": (
        f"SELECT k, n FROM ({FINE}) WHERE n % 2 = 1",
        f"SELECT e, k, n FROM ({DUCK_FINE}) WHERE n % 2 = 1",
    ),
    "lag of windows": (
        f"SELECT k, n - LAG(n) OVER (PARTITION BY k LIMIT DURATION(second, 20)) AS rise FROM ({FINE})",
        f"""SELECT e, k, CASE WHEN e - lag(e) OVER p <= 20000 THEN n - lag(n) OVER p END AS rise
            FROM ({DUCK_FINE}) WINDOW p AS (PARTITION BY k ORDER BY e)""",
    ),
    "sessions of windows": (
        f"SELECT k, sum(n) AS n FROM ({FINE} HAVING count(*) < 2) GROUP BY k, SessionWindow(second, 12)",
        f"""SELECT max(e) + 12000, k, sum(n) AS n FROM (
                SELECT *, sum(starts) OVER (PARTITION BY k ORDER BY e) AS session FROM (
                    SELECT *, coalesce(e - lag(e) OVER (PARTITION BY k ORDER BY e) >= 12000, true)::INT AS starts
                    FROM ({DUCK_FINE}) WHERE n < 2)) GROUP BY k, session""",
    ),
    "lag": (
        "SELECT id, LAG(v, 2, -1) OVER (PARTITION BY k LIMIT DURATION(second, 15)) AS before FROM t WHERE v > 2",
        """SELECT ts, id, before FROM (
               SELECT *, CASE WHEN ts - lag(ts, 2) OVER p <= 15000 THEN lag(v, 2) OVER p ELSE -1 END AS before
               FROM t WINDOW p AS (PARTITION BY k ORDER BY ts)) WHERE v > 2""",
    ),
    "inner join": (
        "SELECT a.id AS x, b.id AS y FROM t a JOIN t b ON a.k = b.k AND DATEDIFF(second, a, b) BETWEEN -2 AND 5 AND a.v < b.v",
        """SELECT greatest(a.ts, b.ts), a.id AS x, b.id AS y FROM t a JOIN t b
           ON a.k = b.k AND b.ts // 1000 - a.ts // 1000 BETWEEN -2 AND 5 AND a.v < b.v""",
    ),
    "left join": (
        "SELECT a.id AS x, b.id AS y FROM t a LEFT JOIN t b ON a.k = b.k AND DATEDIFF(second, a, b) BETWEEN 1 AND 6",
        """SELECT coalesce(b.ts, a.ts + 6000), a.id AS x, b.id AS y FROM t a LEFT JOIN t b
           ON a.k = b.k AND b.ts // 1000 - a.ts // 1000 BETWEEN 1 AND 6""",
    ),
    "window of a join": (
        """SELECT a.k, count(*) AS n, count(b.id) AS met FROM t a LEFT JOIN t b
           ON a.k = b.k AND DATEDIFF(ms, a, b) BETWEEN 1 AND 4000 GROUP BY a.k, TumblingWindow(second, 20)""",
        """SELECT (coalesce(b.ts, a.ts + 4000) // 20000 + 1) * 20000, a.k, count(*) AS n, count(b.id) AS met
           FROM t a LEFT JOIN t b ON a.k = b.k AND b.ts - a.ts BETWEEN 1 AND 4000 GROUP BY ALL""",
    ),
    "three-way join": (
        """SELECT a.id AS x, b.id AS y, c.id AS z FROM t a JOIN t b ON a.k = b.k AND DATEDIFF(ms, a, b) BETWEEN 1 AND 9000
           JOIN t c ON c.v = a.v AND DATEDIFF(ms, a, c) BETWEEN 1 AND 7000""",
        """SELECT greatest(b.ts, c.ts), a.id AS x, b.id AS y, c.id AS z FROM t a
           JOIN t b ON a.k = b.k AND b.ts - a.ts BETWEEN 1 AND 9000 JOIN t c ON c.v = a.v AND c.ts - a.ts BETWEEN 1 AND 7000""",
    ),
    "union": (
        """SELECT sum(x) AS total FROM (SELECT v AS x FROM t WHERE k = 'a' UNION SELECT w FROM t)
           GROUP BY TumblingWindow(second, 20)""",
        """SELECT (ts // 20000 + 1) * 20000, sum(x) AS total
           FROM (SELECT ts, v AS x FROM t WHERE k = 'a' UNION ALL SELECT ts, w FROM t) GROUP BY 1""",
    ),
    "rollup": (
        "SELECT k, grouping(k) AS total, count(*) AS n FROM t GROUP BY ROLLUP(k), TumblingWindow(second, 20)",
        "SELECT (ts // 20000 + 1) * 20000 AS e, k, grouping(k) AS total, count(*) AS n FROM t GROUP BY e, ROLLUP(k)",
    ),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", PAIRS)
def test_chains_and_joins(name, seed):
    chance = random.Random(f"{name} {seed}")
    data = records(chance)
    ours, theirs = PAIRS[name]
    check(ours, duck(theirs, data), chance, data)


@pytest.mark.parametrize("seed", range(3))
def test_long_sessions_are_cut_alike_in_any_order(seed):
    chance = random.Random(seed)
    data = records(chance)
    sql = "SELECT count(*) AS n, window_start() AS since FROM t GROUP BY SessionWindow(second, 8, 15)"
    expected = rows(sql, in_order(data), until=3_000_000)
    assert sum(row["n"] for _, row in expected) == len(data)
    assert any(time % 15_000 == 0 for time, _ in expected)
    check(sql, expected, chance, data)
