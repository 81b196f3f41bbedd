"""Generated queries over generated files give DuckDB's rows."""

import csv
import json
from random import Random

import duckdb
import pytest

from tests.support.files import rows, write_files

TYPES = "{id: 'INT', k: 'VARCHAR', n: 'INT', x: 'DOUBLE', tags: 'INT[]', geo: 'STRUCT(zone INT)'}"


def records(random, count):
    made = [
        {
            "k": random.choice(["a", "b", "c", "日", None]),
            "n": random.choice([*range(-2, 6), None]),
            "x": random.randrange(100) / 4,
            "tags": random.sample(range(5), random.randrange(3)),
            "geo": {"zone": random.randrange(3)},
        }
        for _ in range(count)
    ]
    return [
        {"id": id} | {key: value for key, value in record.items() if random.random() < 0.9}
        for id, record in enumerate(made)
    ]


def generated(random):
    pick = random.choice

    def number(table):
        return pick(["{0}.n", "{0}.x", "{0}.geo.zone", "{0}.n * 2 + {0}.x", "coalesce({0}.n, 0)"]).format(
            table
        )

    def condition(table):
        return pick(
            [
                f"{number(table)} > {random.randrange(5)}",
                f"{table}.k IN ('a', '日')",
                f"{table}.n IS NOT NULL",
                "1 = 1",
            ]
        )

    def source(file):
        return pick(
            [
                file,
                f"(SELECT * FROM {file} s WHERE {condition('s')})",
                f"(SELECT * FROM {file} s ORDER BY id DESC LIMIT 9)",
            ]
        )

    def total(table):
        return f"{pick(['sum(', 'min(', 'max(', 'avg(', 'count(', 'count(DISTINCT '])}{number(table)})"

    a, b, kind = source("@a"), source("@b"), pick(["", "LEFT", "RIGHT", "FULL"])
    joined = f"{a} l {kind} JOIN {b} r ON l.k = r.k AND {condition(pick('lr'))}"
    return pick([
        f"SELECT l.id, {number('l')} AS v FROM {a} l WHERE {condition('l')}",
        f"SELECT l.id FROM {a} l ORDER BY coalesce(l.x, 0) DESC, l.id LIMIT 5 OFFSET 2",
        f"SELECT DISTINCT l.k, l.n FROM {a} l",
        f"SELECT {total('l')} AS v FROM {a} l WHERE {condition('l')}",
        f"SELECT l.k, {total('l')} AS v FROM {a} l GROUP BY l.k HAVING count(*) > 2",
        f"SELECT l.k, l.n, {total('l')} AS v FROM {a} l GROUP BY ROLLUP(l.k, l.n)",
        f"SELECT l.id, r.id AS other FROM {joined} WHERE {condition(pick('lr'))}",
        f"SELECT r.k, {total('l')} AS v FROM {joined} GROUP BY r.k",
        f"SELECT l.id, c.label FROM {joined} {pick(['', 'LEFT'])} JOIN @c c ON c.k = r.k",
        f"SELECT l.id, r.id AS other FROM {a} l, {b} r WHERE l.n = r.n AND {condition('r')}",
        f"SELECT l.k, l.n FROM {a} l UNION {pick(['', 'ALL'])} SELECT r.k, r.geo.zone FROM {b} r",
        f"SELECT f.tag, {total('f')} AS v FROM (SELECT FLATTEN(tags) AS tag, n, x, geo FROM {a} l) f GROUP BY f.tag",
        f"WITH w AS (SELECT l.k, {total('l')} AS v FROM {a} l GROUP BY l.k) SELECT p.k, q.v FROM w p JOIN w q ON p.v < q.v",
    ])  # fmt: skip


def comparable(table):
    return sorted(
        ([round(float(v), 9) if isinstance(v, int | float) else v for v in row] for row in table), key=repr
    )


@pytest.mark.parametrize("seed", range(6))
def test_files_give_duckdbs_rows(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("sidecar.files.lines.BLOCK_SIZE", 400)
    monkeypatch.setattr("sidecar.records.guessing.QUIET", 0)
    random, database = Random(seed), duckdb.connect()
    write_files(
        tmp_path, {"a.jsonl": records(random, 40), "b.json": json.dumps(records(random, 15), indent=1)}
    )
    with (tmp_path / "c.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([("k", "label"), ("a", 'one, "1"'), ("日", "two\nlines"), ("a", "again")])
    database.execute(f"CREATE TABLE a AS FROM read_json('{tmp_path}/a.jsonl', columns={TYPES})")
    database.execute(f"CREATE TABLE b AS FROM read_json('{tmp_path}/b.json', columns={TYPES})")
    database.execute(f"CREATE TABLE c AS FROM read_csv('{tmp_path}/c.csv', header=true)")
    for _ in range(40):
        text = generated(random)
        expected = database.execute(text.replace("@", "").replace("FLATTEN", "unnest")).fetchall()
        text = text.replace("@a", "dfs.`a.jsonl`").replace("@b", "dfs.`b.json`").replace("@c", "dfs.`c.csv`")
        assert comparable(row.values() for row in rows(tmp_path, text)) == comparable(expected), text
