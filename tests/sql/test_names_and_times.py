import pytest

from sidecar.language.errors import QueryError
from sidecar.language.planner import plan_query
from tests.support.queries import rows

EVENTS = [
    (1000, {"id": 1, "Id": 10, "tags": ["x"], "at": "1970-01-01T09:00:01+09:00"}),
    (4000, {"id": 2, "tags": [], "at": "1970-01-01 00:00:03"}),
]
WINDOW = "TumblingWindow(second, 10)"


def values(sql):
    return [list(row.values()) for _, row in rows(sql, EVENTS, {"dialect": "sql"})]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("WITH Step1 AS (SELECT * FROM t) SELECT STEP1.id FROM step1", [[1], [2]]),
        ("SELECT A.id, a.Id FROM t a", [[1, 10], [2, None]]),
        ("WITH a AS (SELECT id AS N FROM t), b AS (SELECT * FROM a) SELECT n FROM b", [[1], [2]]),
        ("WITH T AS (SELECT id, Id FROM t) SELECT Id FROM T", [[10], [None]]),
        (f"SELECT count(*) AS CNT FROM t GROUP BY {WINDOW} HAVING cnt > 1 ORDER BY Cnt", [[2]]),
        (f"SELECT count(*) AS ID FROM t GROUP BY {WINDOW} HAVING sum(id) = 3", [[2]]),
        ("SELECT X.arrayvalue, ArrayIndex FROM t CROSS APPLY GetArrayElements(tags) x", [["x", 0]]),
        ("SELECT A.id FROM t a JOIN t B ON DATEDIFF(second, A, b) = 3", [[1]]),
    ],
)
def test_the_querys_own_names_take_any_letter_case(sql, expected):
    assert values(sql) == expected


def test_square_brackets_quote_names_and_still_index_arrays():
    sql = "SELECT [id] AS [the id], e.[user-agent], [tags][id] AS tag INTO [my-rows] FROM [t] e WHERE id IN [id]"
    record = {"id": 1, "user-agent": "curl", "tags": ["x", "y"]}
    assert rows(sql, [(0, record)]) == [(0, {"the id": 1, "user-agent": "curl", "tag": "y"})]


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("System.Timestamp >= '1970-01-01T00:00:04Z'", [2]),
        ("System.Timestamp > '1970-01-01 00:00:02'", [2]),
        ("System.Timestamp = at", [1]),
        ("CAST(at AS datetime) BETWEEN '1970-01-01 00:00:00' AND '1970-01-01T09:00:01+09:00'", [1]),
        ("DATEADD(second, 1, at) IN ('1970-01-01 00:00:04')", [2]),
        ("seen < '1970-01-01 00:00:02'", [1]),
    ],
)
def test_times_compare_as_times_however_they_are_spelt(condition, ids):
    sql = f"SELECT id FROM (SELECT id, at, System.Timestamp AS seen FROM t) WHERE {condition}"
    assert values(sql) == [[number] for number in ids]


@pytest.mark.parametrize("key", ["System.Timestamp", "ended", "2"])
def test_grouping_by_the_windows_time_splits_nothing(key):
    sql = f"SELECT count(*), System.Timestamp AS ended FROM t GROUP BY {key}, {WINDOW}"
    assert values(sql) == [[2, "1970-01-01T00:00:10.000Z"]]


def test_a_key_made_from_the_records_time_is_selected_as_grouped():
    sql = f"SELECT DATEPART(second, System.Timestamp) AS s, count(*) FROM t GROUP BY s, {WINDOW}"
    assert values(sql) == [[1, 1], [4, 1]]


@pytest.mark.parametrize(
    "bound", ["1 <= {0} AND 5 > {0}", "3 = {0}", "{0} IN (2, 3)", "4 >= ABS({0}) AND 0 < {0}"]
)
def test_a_joins_bound_can_be_written_either_way_round(bound):
    assert values(f"SELECT a.id FROM t a JOIN t b ON {bound.format('DATEDIFF(second, a, b)')}") == [[1]]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("WITH s AS (SELECT id AS total FROM t) SELECT totl FROM s", 'no column "totl".*"total"'),
        ("SELECT x.name FROM t CROSS APPLY GetArrayElements(tags) x", "ArrayIndex, ArrayValue"),
        ("SELECT id FROM t WHERE System.Timestamp > 'noon'", "compared with a time"),
        ("SELECT count(*) FROM t GROUP BY HoppingWindow(Hop(ss, 5), Duration(ss, 9))", "where the size"),
        ("SELECT count(*) FROM t GROUP BY HoppingWindow(Duration(ss, 9), Offset(ss, 5))", "where the hop"),
        ("SELECT count(*) FROM t GROUP BY TumblingWindow(Duration(ss, 9), Hop(ss, 5))", "where the offset"),
    ],
)
def test_what_could_only_give_wrong_rows_is_refused(sql, message):
    with pytest.raises(QueryError, match=message):
        plan_query(sql)
