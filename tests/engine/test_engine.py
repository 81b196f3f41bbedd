"""What holds for every query: budgets, reloads, shapes and saved state."""

import random
from fractions import Fraction

import pytest

from sidecar.aggregates.state import Heap, Moments
from sidecar.engine.engine import Engine
from sidecar.engine.explain import explain
from sidecar.engine.packing import pack, unpack
from sidecar.language.plan import Settings
from sidecar.language.planner import plan_query
from sidecar.values import MISSING, Kind, to_number
from tests.support.queries import rows

BY_ID = "SELECT id, count(*) AS n FROM t.win:time_batch(10 sec, 0L) GROUP BY id HAVING count(*) > 0"
TOTAL = "SELECT count(*) AS n, sum(v) AS total FROM t.win:time_batch(10 sec, 0L) HAVING count(*) > 0"


def feed(engine, records, now, shape=frozenset()):
    batch = engine.projection("t").batch(records, [now] * len(records))
    batch.shape = shape
    return engine.feed("t", batch, now)


def sent(emissions, query):
    return [row for emission in emissions if emission.query == query for row in emission.rows]


def test_a_query_over_budget_marks_its_rows_harms_no_other_and_recovers():
    engine = Engine()
    engine.apply({"big": plan_query(BY_ID, None, Settings(memory=2**20)), "small": plan_query(TOTAL)}, {}, 0)
    for chunk in range(100):
        feed(engine, [{"id": f"request-{chunk}-{i}", "v": 1} for i in range(500)], 1)
    stats = engine.stats()["big"]
    assert stats.state_bytes < 2**21
    first = engine.advance(10_000)
    assert sent(first, "small") == [{"n": 50_000, "total": 50_000}]
    assert all(row["_incomplete"] for row in sent(first, "big"))
    assert len(sent(first, "big")) + stats.dropped["over_budget"] == 50_000
    engine.advance(20_000)
    feed(engine, [{"id": "a", "v": 1}], 20_001)
    assert sent(engine.advance(30_000), "big") == [{"id": "a", "n": 1}]


def test_a_reload_keeps_unchanged_queries_and_resets_edited_ones():
    engine = Engine()
    engine.apply({"same": plan_query(TOTAL), "edited": plan_query(TOTAL)}, {}, 0)
    feed(engine, [{"v": 1}], 1)
    plans = {"same": plan_query(TOTAL), "edited": plan_query(TOTAL + " AND 1 = 1"), "new": plan_query(BY_ID)}
    engine.apply(plans, {"t": {"v": "integer"}}, 2)
    feed(engine, [{"v": "2.9", "id": "a"}], 3)
    emissions = engine.advance(10_000)
    assert sent(emissions, "same") == [{"n": 2, "total": 3}]
    assert sent(emissions, "edited") == [{"n": 1, "total": 2}]


@pytest.mark.parametrize("seed", range(5))
def test_loops_made_for_a_shape_agree_with_the_general_one(seed):
    chance = random.Random(seed)
    sql = """SELECT k, max(v) AS hi, min(v) AS lo, avg(v) AS mean, count(1, v > 3 AND k != 'b') AS some,
             count(DISTINCT v) AS kinds, count(1, v REGEXP '\\d') AS digits, count(1, k IN ('a', '1')) AS listed
             FROM t.win:time_batch(1 sec) GROUP BY k"""
    values = {
        Kind.NUMBER: [1, 1.0, 2.5, 7, -3],
        Kind.STRING: ["a", "b", "1", "10", "-"],
        Kind.ANY: [None, True, [1], 4, "a"],
    }
    general, shaped = Engine(), Engine()
    for engine in (general, shaped):
        engine.apply({"q": plan_query(sql)}, {}, 0)
    for _ in range(12):
        kinds = {name: chance.choice(list(values)) for name in "kv"}
        records = [{name: chance.choice(values[kind]) for name, kind in kinds.items()} for _ in range(9)]
        feed(general, records, 1)
        feed(shaped, records, 1, frozenset(((name,), kind) for name, kind in kinds.items()))
    assert sent(shaped.advance(2000), "q") == sent(general.advance(2000), "q") != []
    assert shaped.stats() == general.stats()


def test_state_that_cannot_be_saved_costs_only_its_own_query():
    plans = {"odd": plan_query(TOTAL), "good": plan_query(TOTAL)}
    before, after = Engine(), Engine()
    for engine in (before, after):
        engine.apply(plans, {}, 0)
    feed(before, [{"v": 1}], 1)
    before.queries["odd"].operators[0].groups[()].append(object())
    after.restore(before.snapshot())
    feed(after, [{"v": 2}], 2)
    emissions = after.advance(10_000)
    assert sent(emissions, "good") == [{"n": 2, "total": 3}]
    assert sent(emissions, "odd") == [{"n": 1, "total": 2, "_incomplete": True}]


def test_java_constants_are_not_read_as_fields():
    sql = "SELECT URLDecoder.decode(q, StandardCharsets.UTF_8) AS q, Math.PI > 3 AS round FROM t"
    assert rows(sql, [(1, {"q": "a%20b"})]) == [(1, {"q": "a b", "round": True})]


def test_users_text_never_becomes_code():
    hostile = "'); __import__('os').abort() # {0} {x}"
    sql = f'SELECT "{hostile}" || `a b` AS `{hostile}`, count(DISTINCT "{hostile}") AS n FROM t'
    assert rows(sql, [(1, {"a b": "!"})]) == [(1, {hostile: hostile + "!", "n": 1})]
    code = [
        line
        for line in explain(plan_query(sql), {}).split("def ", 1)[1].split("\n")
        if not line.startswith("#")
    ]
    assert "abort" not in "".join(code)


@pytest.mark.parametrize("seed", range(3))
def test_sliding_sums_are_exact_at_any_magnitude(seed):
    chance = random.Random(seed)
    values = [chance.choice([3, 0.1, -0.7, 1e300, 1e-300, 5e-324, 1e17]) for _ in range(60)]
    got = rows("SELECT sum(v) AS s, avg(v) AS a FROM t.win:length(3)", [(1, {"v": v}) for v in values])
    windows = [list(map(Fraction, values[max(end - 3, 0) : end])) for end in range(1, 61)]
    assert [row for _, row in got] == [{"s": float(sum(w)), "a": float(sum(w) / len(w))} for w in windows]


@pytest.mark.parametrize("seed", range(3))
def test_a_queue_and_a_heap_find_the_same_extremes(seed):
    chance = random.Random(seed)
    events = [
        (1, {"k": chance.randrange(2), "v": chance.choice([*range(5), "3", "9.5", "a", "-", None])})
        for _ in range(80)
    ]
    sql = "SELECT k, min(v) AS lo, max(v) AS hi FROM t.win:length(6){} GROUP BY k"
    assert rows(sql.format(""), events) == rows(sql.format(".win:keepall()"), events)


def test_overflow_is_null_or_a_float_never_an_error():
    big = 2**63
    sql = "SELECT v * v AS square, w * w AS huge, sum(v) AS total, w % 0 AS rest FROM t"
    last = rows(sql, [(1, {"v": big, "w": 1e200})] * 2)[-1][1]
    assert last == {"square": float(big * big), "huge": None, "total": float(2 * big), "rest": None}


@pytest.mark.parametrize(
    "text", ["", "-", "1_0", " 1", "1\n", "nan", "inf", "1e999", "0x10", "١", "1.2.3", "e", "9" * 5000]
)
def test_text_that_is_not_wholly_a_number(text):
    assert to_number(text) is None


def test_the_state_format_is_fixed():
    moments = Moments()
    moments.add(0.5)
    assert pack([(1, 2), MISSING, 2**64, moments]).hex() == (
        "9493c700010102c70006c7090001000000000000000095c7001001020101"
    )
    heap = Heap(highest=True)
    heap.add((1, 2), (2, 3.5), "value")
    assert unpack(pack({(1, b"k"): heap}))[1, b"k"].best() == "value"
