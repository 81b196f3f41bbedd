import pytest

from sidecar.engine.engine import Engine
from sidecar.language.errors import QueryError
from sidecar.language.planner import plan_query
from tests.support.queries import results, rows


@pytest.mark.parametrize(
    ("sql", "message", "column"),
    [
        ("SELECT count(*) FROM t GROUP BY TumbingWindow(second, 10)", 'did you mean "TumblingWindow"', 33),
        ("SELECT count(*) FROM t GROUPBY TumblingWindow(second, 10)", 'did you mean "GROUP BY"', 24),
        ("SELECT CollectTop(2) OVER (ORDERBY v) FROM t", 'did you mean "ORDER BY"', 28),
        ("SELECT count(*) FROM t GROUP BY TumblingWindow(secnd, 10)", 'did you mean "second"', 48),
        ("SELECT count(*) FROM t GROUP BY TumblingWindow(m, 1)", "a minute is mi or n", 48),
        ("SELECT a, count(*) FROM t GROUP BY TumblingWindow(ss, 1)", '"a" must be in GROUP BY', 8),
        ("SELECT approx_percentile(v, 101) FROM t GROUP BY TumblingWindow(ss, 1)", "from 0 to 100", 8),
        ("SELECT * FROM 'p.json'", "a string cannot stand here", 15),
        ("SELECT count(*) INTO x FROM t", "needs a window", 1),
        ("SELECT a.v INTO x FROM t a JOIN u b ON a.k = b.k", "needs a bound", 28),
        ("WITH s AS (SELECT v FROM t) SELECT v FROM t", 'nothing reads the step "s"', 6),
        ("SELECT v INTO x FROM t.win:time(1 sec)", "written as in epl", 22),
        ("SELECT LAG(v) OVER (PARTITION BY k) FROM t", "LIMIT DURATION", 8),
        ("SELECT a FROM t UNION SELECT a, b FROM t", "needs 1 column", 23),
        ("SELECT * FROM dfs.`/etc/passwd`", "under tables:", 15),
    ],
)
def test_faults_name_their_cause_and_place(sql, message, column):
    with pytest.raises(QueryError, match=message) as caught:
        plan_query(sql)
    assert (caught.value.line, caught.value.column) == (1, column)


def test_a_star_in_a_step_reads_only_what_later_steps_do():
    engine = Engine()
    sql = """WITH a AS (SELECT * FROM t WHERE v > 1), b AS (SELECT * FROM a)
             SELECT sum(x.w) FROM b x JOIN b y ON x.k = y.k AND DATEDIFF(ss, x, y) = 0 GROUP BY TumblingWindow(ss, 1)"""
    engine.apply({"q": plan_query(sql)}, {}, 0)
    assert engine.projection("t").paths == {("v",), ("w",), ("k",)}


def test_statements_go_into_their_own_targets():
    sql = "SELECT * INTO high FROM t WHERE v > 10 SELECT * INTO low FROM t WHERE v <= 10"
    readers = {name: {"sql": f"SELECT v FROM {name}"} for name in ("high", "low")}
    got = results({"queries": {"q": {"sql": sql}, **readers}}, [(1, "t", {"v": 11}), (2, "t", {"v": 3})])
    assert [entry for entry in got if entry[1] != "q"] == [(1, "high", {"v": 11}), (2, "low", {"v": 3})]


def test_tables_join_on_values_however_they_are_spelt():
    sql = "SELECT e.id, h.team FROM t e LEFT JOIN hosts h ON e.host = h.number AND h.team <> 'old'"
    hosts = [{"number": "7", "team": "web"}, {"number": "007", "team": "spy"}, {"number": "8", "team": "old"}]
    events = [
        (1, {"id": 1, "host": "7"}),
        (2, {"id": 2, "host": 7}),
        (3, {"id": 3, "host": 8}),
        (4, {"id": 4}),
    ]
    got = rows(
        sql,
        events,
        {"dialect": "sql"},
        config={"tables": {"hosts": {"path": "hosts.json"}}},
        tables={"hosts": hosts},
    )
    assert [tuple(row.values()) for _, row in got] == [
        (1, "web"),
        (2, "web"),
        (2, "spy"),
        (3, None),
        (4, None),
    ]


def test_outer_apply_keeps_records_with_no_items():
    sql = "SELECT id, x.ArrayValue AS tag FROM t OUTER APPLY GetArrayElements(tags) AS x"
    events = [(1, {"id": 1, "tags": ["a"]}), (2, {"id": 2, "tags": []}), (3, {"id": 3})]
    assert [row["tag"] for _, row in rows(sql, events)] == ["a", None, None]
