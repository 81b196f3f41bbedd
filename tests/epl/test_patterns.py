import pytest

from sidecar.engine.engine import Engine
from sidecar.engine.packing import unpack
from sidecar.engine.state import weigh
from sidecar.language.plan import Settings
from sidecar.language.planner import plan_query
from tests.support.queries import rows


def fed(sql, records, memory=2**30):
    engine = Engine()
    engine.apply({"q": plan_query(sql, None, Settings(memory=memory))}, {}, 0)
    emissions = engine.feed("t", engine.projection("t").batch(records, []), 0)
    return engine, [row for emission in emissions for row in emission.rows]


def test_pattern_is_still_a_name():
    assert rows("SELECT pattern FROM pattern", [(0, "pattern", {"pattern": 1})]) == [(0, {"pattern": 1})]


def test_the_index_keeps_to_the_rules_of_equality():
    sql = "SELECT a.k, b.k FROM pattern [every a=t -> b=u(k = a.k)]"
    events = [(0, "t", {"k": k}) for k in ("007", "7", None, True)] + [
        (1, "u", {"k": k}) for k in ("7", None, 7, 1)
    ]
    assert [tuple(row.values()) for _, row in rows(sql, events)] == [("7", "7"), ("007", 7)]


def test_an_event_is_tested_only_against_attempts_with_its_key():
    sql = "SELECT a.k FROM pattern [every a=t -> t(a.bad > v, k = a.k)]"
    engine, _ = fed(sql, [{"k": key, "v": 1, "bad": "text"} for key in [*range(500), 3]])
    assert engine.stats()["q"].mismatched == 1


def test_finished_attempts_leave_nothing_behind():
    sql = "SELECT a.k FROM pattern [every a=t(v = 0) -> (t(k = a.k) and not t(v = 9)) where timer:within(1 day)]"
    engine, found = fed(sql, [{"k": serial // 2, "v": serial % 2} for serial in range(10_000)])
    assert len(found) == 5000
    assert len(engine.snapshot()) < 5000


def test_a_long_run_of_rows_is_one_attempt_and_restores():
    sql = "SELECT * FROM t MATCH_RECOGNIZE (MEASURES count(A.v) AS n PATTERN (A+ B) DEFINE A AS v = 0, B AS v = 1)"
    engine, _ = fed(sql, [{"v": 0}] * 20_000)
    assert weigh(unpack(engine.snapshot())) < 5_000_000
    engine.restore(engine.snapshot())
    assert engine.feed("t", engine.projection("t").batch([{"v": 1}], []), 1)[0].rows == [{"n": 20_000}]


def test_attempts_that_double_stop_at_the_memory_budget():
    engine, _ = fed("SELECT a.v FROM pattern [(every every a=t) -> u]", [{"v": 1}] * 200, memory=2**20)
    assert engine.stats()["q"].dropped["over_budget"] > 150


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a=t", [0]),
        ("every a=t(v > 1) and not t(v = 0)", [1, 2]),
        ("every-distinct(a.v) a=t", [0, 1, 3]),
        ("every-distinct(a.v, 3 sec) a=t", [0, 1, 3, 4]),
        ("(every a=t) where timer:withinmax(1 min, 2)", [0, 1]),
        ("(every a=t) while (a.v > 0)", [0, 1, 2]),
        ("every a=t(v > 0) -[1]> t(v = 0)", [0]),
        ("every a=t(v > 0) -> timer:interval(a.v sec)", [0, 1, 2, 4]),
        ("every (a=t -> (t and not t(v = 2)))", [2]),
        ("timer:interval(0) -> every [2] t -> a=t", [2, 4]),
    ],
)
def test_operators(pattern, expected):
    events = [(1000 * (1 + serial), {"id": serial, "v": v}) for serial, v in enumerate([1, 2, 2, 0, 1])]
    got = rows(f"SELECT a.id AS id FROM pattern [{pattern}]", events, until=60_000)
    assert [row["id"] for _, row in got] == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [(0, 2)]),
        ("AFTER MATCH SKIP TO NEXT ROW", [(0, 2), (1, 2), (2, 3)]),
        ("AFTER MATCH SKIP TO CURRENT ROW", [(0, 2), (1, 2), (0, 3), (1, 3), (2, 3)]),
        ("ALL MATCHES", [(0, 2), (1, 2)]),
    ],
)
def test_skipping(options, expected):
    measures = "A[0].id AS first, B.id AS last"
    sql = (
        f"SELECT * FROM t MATCH_RECOGNIZE (MEASURES {measures} {options} PATTERN (A+ B) DEFINE B AS B.id > 1)"
    )
    assert [tuple(row.values()) for _, row in rows(sql, [(i, {"id": i}) for i in range(4)])] == expected


@pytest.mark.parametrize(
    ("schedule", "days"),
    [("0, 0, last, *, *", [30, 58]), ("0, 0, *, *, 5 last", [29, 57]), ("0, 0, */20, [1, 3:4], *", [19])],
)
def test_schedules(schedule, days):
    got = rows(f"SELECT 1 AS n FROM pattern [every timer:at({schedule})]", [], until=60 * 86_400_000)
    assert [time / 86_400_000 for time, _ in got] == days
