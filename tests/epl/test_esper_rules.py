"""Rules that the recorded cases do not reach."""

import pytest

from tests.support.queries import rows

EVENTS = [
    (1000 * (1 + serial), {"id": serial, "k": k, "v": v})
    for serial, (k, v) in enumerate([("x", 3), ("x", 5), ("yy", None)])
]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT k.length(), count(*) FROM t.win:length_batch(3) GROUP BY k", [(1, 2), (1, 2), (2, 1)]),
        ("SELECT k.length() + 1, count(*) FROM t.win:length_batch(3) GROUP BY k.length()", [(2, 2), (3, 1)]),
        ("SELECT count(*) FROM t.win:length_batch(3) ORDER BY id", [(3,)]),
        ("SELECT prev(0, id), prevtail(id) FROM t.ext:sort(2, v)", [(0, 0), (0, 1), (2, 0)]),
        ("SELECT rstream id, prev(1, id) FROM t.win:length(2)", [(0, None)]),
        (
            "SELECT max(v, 4), v = ANY ({3, 4}), v != ALL ({3}) FROM t",
            [(4, True, False), (5, False, True), (None,) * 3],
        ),
        ("SELECT typeof(v), absent?, cast(id, java.lang.String) FROM t(id = 0)", [("Long", None, "0")]),
        ("SELECT count(ALL v), rate(2) FROM t", [(1, None), (2, None), (2, 1.0)]),
        ("SELECT grouping_id(k, v) FROM t(id = 0) GROUP BY CUBE(k, v)", [(0,), (1,), (2,), (3,)]),
        ("SELECT id, current_timestamp - id FROM t(id > 0) OUTPUT EVERY 4 sec", [(1, 5999), (2, 5998)]),
        ("SELECT k FROM t.win:time(3 sec) GROUP BY k HAVING count(*) > 1 OUTPUT LAST EVERY 4 sec", []),
        (
            "SELECT count(*) FROM t HAVING count(*) > 1 OUTPUT FIRST EVERY 2 sec LIMIT 1",
            [(2,), (3,), (3,), (3,)],
        ),
        ("SELECT a.id FROM pattern [every a=t -> t(id = 2)] ORDER BY a.id DESC LIMIT 1", [(1,)]),
        ("SELECT prev((SELECT min(id) FROM t), id) FROM t.win:length(2) OUTPUT LAST EVERY 3 EVENTS", [(2,)]),
        (
            "SELECT a.id, count(*) FROM t a unidirectional, t.std:lastevent() b "
            "GROUP BY a.k OUTPUT ALL EVERY 1 EVENTS",
            [(0, 1), (1, 1), (2, 1), (1, 0)],
        ),
        ("SELECT a.k FROM t(id = 0).win:time(2 sec) a, t(id = 1).win:keepall() b GROUP BY a.k", [("x",)]),
        ("SELECT id FROM t OUTPUT AFTER 2 sec", [(1,), (2,)]),
        ("SELECT count(*) FROM t OUTPUT FIRST EVERY 4 sec", [(1,), (3,)]),
        ("SELECT id FROM t(id = (SELECT count(*) FROM t))", [(0,), (1,), (2,)]),
        ("SELECT (SELECT id FROM t.win:length(2)).sumOf() FROM t", [(0,), (1,), (3,)]),
        (
            "SELECT a, b.* AS c FROM t(id = 0).std:lastevent() a, t(id = 1).std:lastevent() b",
            [(EVENTS[0][1], EVENTS[1][1])],
        ),
    ],
)
def test_rows(sql, expected):
    assert [tuple(row.values()) for _, row in rows(sql, EVENTS, until=10_000)] == expected


def test_a_group_that_an_unsorted_record_adds_is_marked_as_a_revision():
    events = [(1000 * i, {"k": k, "ts": ts}) for i, (k, ts) in enumerate([("a", 0), ("b", 1000), ("c", 500)])]
    got = rows("SELECT k FROM t.win:ext_timed_batch(ts, 1 sec) GROUP BY k", events, until=9000)
    assert got == [(1000, {"k": "a"}), (1000, {"k": "c", "_revision": 1})]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("SUM(v) / COUNT(*)", "(sum(v))/(count(*))"),
        ("fmax(v, v > 1)", "max(v,v>1)"),
        ("(v + 1) * 2", "(v+1)*2"),
        ("(SELECT max(v) FROM u)", "max(v)"),
        ("current_timestamp", "current_timestamp()"),
    ],
)
def test_column_names(written, name):
    assert list(rows(f"SELECT {written} FROM t", EVENTS)[0][1]) == [name]
