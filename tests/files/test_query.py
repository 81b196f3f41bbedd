import json

import pytest

from tests.support.files import query, refusal, rows, write_files
from tests.support.pipeline import sidecar
from tests.support.server import TO_FILE, Sidecar

EVENTS = "".join(
    f'1970-01-01T00:00:{second:02}Z\t{tag}\t{{"n": {second}}}\n'
    for second, tag in [(12, "a"), (1, "b"), (3, "a")]
)
FILES = {
    "events.log": EVENTS,
    "n.json": [{"n": 12}, {"n": 1}, {"n": 3}],
    "names.csv": "n,name\n1,one\n3,three\n4,four\n",
}

QUERIES = {
    "SELECT sum(n) AS s FROM dfs.`events.log` GROUP BY TumblingWindow(second, 10)": [[4], [12]],
    "SELECT sum(n) AS s FROM dfs.`n.json` TIMESTAMP BY n GROUP BY HoppingWindow(second, 20, 10)": [[4], [16], [12]],
    "SELECT sum(n) AS s FROM dfs.`events.log` GROUP BY SessionWindow(second, 5)": [[4], [12]],
    "SELECT sum(n) AS s FROM (SELECT n FROM dfs.`n.json`) TIMESTAMP BY n GROUP BY TumblingWindow(second, 10)": [[4], [12]],
    "SELECT max(s) FROM (SELECT sum(n) AS s FROM dfs.`events.log` GROUP BY TumblingWindow(second, 10))": [[12]],
    "SELECT record_tag() AS tag, count(*) FROM dfs.`events.log` GROUP BY 1": [["a", 2], ["b", 1]],
    "SELECT DISTINCT record_tag() FROM dfs.`n.json`": [["n.json"]],
    "SELECT first(n), last(n), Collect(n) FROM dfs.`n.json`": [[12, 3, [12, 1, 3]]],
    "SELECT first(n), last(n), Collect(n) FROM dfs.`events.log`": [[1, 12, [1, 3, 12]]],
    "SELECT n, LAG(n) OVER () AS before FROM dfs.`n.json`": [[12, None], [1, 12], [3, 1]],
    "SELECT a.n, b.n AS m FROM dfs.`events.log` a JOIN dfs.`events.log` b ON DATEDIFF(second, a, b) BETWEEN 1 AND 5": [[1, 3]],
    "SELECT name FROM dfs.`n.json` a JOIN dfs.`names.csv` b ON a.n = b.n": [["one"], ["three"]],
    "SELECT name FROM dfs.`n.json` a RIGHT JOIN dfs.`names.csv` b ON a.n = b.n WHERE a.n IS NULL": [["four"]],
    "SELECT * FROM dfs.`names.csv` WHERE name = 'one'": [["1", "one"]],
    "SELECT count(*), sum(n) FROM dfs.`n.json` WHERE n < 0": [[0, None]],
    "WITH a AS (SELECT n FROM dfs.`n.json`) SELECT max(n) FROM a; SELECT n FROM a LIMIT 1 OFFSET 1": [[12], [1]],
}  # fmt: skip


@pytest.mark.parametrize("text", QUERIES)
def test_query(tmp_path, text):
    assert [list(row.values()) for row in rows(tmp_path, text, files=FILES)] == QUERIES[text]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT count(*) FROM dfs.`n.json` GROUP BY TumblingWindow(second, 1)", "TIMESTAMP BY"),
        (
            "SELECT count(*) FROM (SELECT n FROM dfs.`n.json`) GROUP BY TumblingWindow(second, 1)",
            "TIMESTAMP BY",
        ),
        ("SELECT System.Timestamp FROM dfs.`n.json`", "TIMESTAMP BY"),
        ("SELECT n INTO x FROM dfs.`n.json`", "INTO is for running queries"),
        ("SELECT n FROM visits", "line 1, column 15"),
    ],
)
def test_refusals(tmp_path, text, message):
    assert message in refusal(tmp_path, text, files=FILES)


def test_records_without_a_readable_time_are_reported(tmp_path):
    text = "SELECT count(*) AS n FROM dfs.a TIMESTAMP BY t GROUP BY TumblingWindow(second, 10)"
    result = query(tmp_path, text, files={"a": [{"t": 1}, {"t": "soon"}]})
    assert (result.exit_code, result.stdout, result.stderr) == (
        1,
        '{"n":1}\n',
        "skipped 1 record: TIMESTAMP BY found no time that it can read\n",
    )


@pytest.mark.parametrize(
    "text",
    [
        "SELECT n, count(*) FROM dfs.a GROUP BY n",
        "SELECT n FROM dfs.a ORDER BY n",
        "SELECT 1 FROM dfs.a x JOIN dfs.a y ON x.n = y.n",
    ],
)
def test_a_query_over_its_memory_prints_nothing(tmp_path, text):
    assert "raise --memory" in refusal(
        tmp_path, text, "--memory", "100KB", files={"a": [{"n": n} for n in range(5000)]}
    )


def test_a_fault_in_the_engine_prints_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("sidecar.engine.eventtime.whole.WholeGroups.feed", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in refusal(tmp_path, "SELECT count(*) FROM dfs.`n.json`", files=FILES)


@pytest.mark.parametrize("source", ["dfs.logs", "(SELECT * FROM dfs.logs)"])
def test_reading_stops_at_the_limit(tmp_path, source):
    files = {"logs/1.json": [{"n": 1}], "logs/2.json": [{"n": 2}], "logs/3.gz": "never opened"}
    assert rows(tmp_path, f"SELECT n FROM {source} LIMIT 2", files=files) == [{"n": 1}, {"n": 2}]


def test_a_table_is_aligned_and_cannot_steer_the_terminal(tmp_path):
    files = {"a": [{"名前": "さくら", "n": 1}, {"名前": "\x1b\n", "n": 200, "more": [1]}]}
    assert query(tmp_path, "SELECT * FROM dfs.a", "--format", "table", files=files).stdout.splitlines() == [
        "名前      n  more",
        "──────  ───  ────",
        "さくら    1  NULL",
        "\\x1b\\n  200  [1]",
        "(2 rows)",
    ]


def test_csv_keeps_text_as_text(tmp_path):
    files = {"a": [{"a": "=1+1", "b": "-5"}, {"a": 'x,"y"', "c": {"d": True}}]}
    assert query(tmp_path, "SELECT * FROM dfs.a", "--format", "csv", files=files).stdout.splitlines() == [
        "a,b,c",
        "'=1+1,-5,",
        '"x,""y""",,"{""d"":true}"',
    ]


JOINING = {
    "tables": {"names": {"path": "names.csv"}},
    "queries": {"q": {"sql": "SELECT names.name FROM a JOIN names ON a.n = names.n"}},
}


def test_offline_commands_read_reference_tables(tmp_path):
    scenario = {
        "name": "x",
        "events": [{"tag": "a", "record": {"n": 4}}],
        "expect": [{"query": "q", "rows": [{"name": "four"}]}],
    }
    write_files(
        tmp_path,
        FILES | {"c.yaml": [TO_FILE | JOINING], "c.test.yaml": [{"config": "c.yaml", "tests": [scenario]}]},
    )
    replayed = sidecar("replay", tmp_path / "c.yaml", tmp_path / "events.log")
    assert json.loads(replayed.stdout)["record"] == {"name": "three"}
    assert sidecar("test", tmp_path).exit_code == 0
    for text, message in [("n,name\n1,a,b\n", "names.csv:2: the row has 3"), ("1,one\n", "`header: false`")]:
        write_files(tmp_path, {"names.csv": text})
        checked = sidecar("check", tmp_path / "c.yaml")
        assert checked.exit_code == 1
        assert message in checked.stderr


def test_a_server_follows_its_reference_table(tmp_path):
    write_files(tmp_path, FILES)
    with Sidecar(tmp_path, TO_FILE | JOINING) as server:
        server.send("a", [{"n": 1}])
        write_files(tmp_path, {"names.csv": "n,name\n1,uno\n"})
        server.wait_for_log("table names is read again")
        server.send("a", [{"n": 1}])
        assert server.wait_for_rows(2) == [{"name": "one"}, {"name": "uno"}]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("CAST(day AS datetime)", '"03/04/2026" is no datetime'),
        ("sum(size)", '"1,200" is no number'),
        ("1 / zero", "a calculation on 1 and 0 has no result"),
        ("abs(day)", "abs() could not use an argument"),
    ],
)
def test_the_first_value_that_reads_as_null_is_named_with_its_file(tmp_path, expression, cause):
    write_files(tmp_path, {"a.csv": 'day,size,zero\n03/04/2026,"1,200",0\n'})
    result = query(tmp_path, f"SELECT {expression} AS x FROM dfs.`a.csv`")
    assert f"read 1 unsuitable value as NULL; the first: a.csv: {cause}" in result.stderr
