"""When windows close, and what becomes of records that miss them."""

import pytest

from sidecar.engine.engine import Engine
from sidecar.language.plan import Settings
from sidecar.language.planner import plan_query
from tests.support.queries import on_t, play, results, rows

T = 1_767_225_600_000
COUNT = "SELECT count(*) AS n FROM t GROUP BY TumblingWindow(second, 10)"
KINDS = [
    "TumblingWindow(second, 10)",
    "HoppingWindow(second, 10, 5)",
    "SlidingWindow(second, 10)",
    "SessionWindow(second, 3)",
]


class Clocked:
    """An engine whose rows are noted with the time at which they came out."""

    def __init__(self, sql, **settings):
        self.shelf, self.sent = {}, []
        self.engine = Engine(self.shelf)
        self.engine.apply({"q": plan_query(sql, None, Settings(**settings))}, {}, T)

    def advance(self, now):
        while (due := self.engine.next_due()) is not None and due <= now:
            self.sent += [(due, e.time, row) for e in self.engine.advance(due) for row in e.rows]

    def feed(self, now, times, record=None):
        self.advance(now)
        batch = self.engine.projection("t").batch([record or {}] * len(times), times)
        self.sent += [(now, e.time, row) for e in self.engine.feed("t", batch, now) for row in e.rows]


@pytest.mark.parametrize("window", KINDS)
def test_a_lone_prompt_sender_sees_its_row_within_five_seconds(window):
    run = Clocked(f"SELECT count(*) AS n FROM t GROUP BY {window}")
    run.feed(T + 2900, [T + 1000])
    run.advance(T + 60_000)
    assert run.sent
    assert all(0 <= at - time <= 5000 for at, time, _ in run.sent)


def test_forwarders_on_a_minute_flush_are_waited_for_and_then_forgotten():
    run = Clocked(COUNT)
    for second in range(20, 900, 20):  # three forwarders, 20 s apart, each with a record a second
        run.feed(T + second * 1000 + 300, [T + s * 1000 for s in range(max(second - 60, 0), second)])
    assert not [row for at, _, row in run.sent if at > T + 125_000 and "_revision" in row]
    final = {time: row["n"] for _, time, row in run.sent}
    assert set(final.values()) == {30}
    for second in range(1000, 1500):
        run.feed(T + second * 1000, [T + second * 1000])
    at, time, _ = run.sent[-1]
    assert at - time <= 5000


def test_a_slow_sender_revises_a_sent_window_that_follows_an_unsent_one():
    run = Clocked("SELECT count(*) AS n FROM t GROUP BY HoppingWindow(second, 30, 10)")
    run.feed(T + 15_000, [T + 15_000])
    for now in (25_000, 27_000):
        run.feed(T + now, [T + 1000])
    run.advance(T + 200_000)
    assert {time - T: row["n"] for _, time, row in run.sent} == {10_000: 2, 20_000: 3, 30_000: 3, 40_000: 1}


def test_fixed_lateness():
    run = Clocked(COUNT, lateness=30_000)
    run.feed(T + 1000, [T + 1000])
    run.advance(T + 100_000)
    assert run.sent == [(T + 40_000, T + 10_000, {"n": 1})]


def test_revisions_come_at_most_once_a_second():
    run = Clocked(COUNT, lateness=0)
    run.feed(T, [T])
    for step in range(10):
        run.feed(T + 20_000 + step * 250, [T + 5000])
    run.advance(T + 60_000)
    assert [(at - T, row) for at, _, row in run.sent] == [
        (10_000, {"n": 1}),
        (20_000, {"n": 2, "_revision": 1}),
        (21_000, {"n": 5, "_revision": 2}),
        (22_000, {"n": 9, "_revision": 3}),
        (23_000, {"n": 11, "_revision": 4}),
    ]


def test_a_row_that_no_longer_passes_is_retracted():
    events = [(T, {}), (T + 60_000, {}, T + 1000)]
    assert rows(COUNT + " HAVING count(*) < 2", events, start=T) == [
        (T + 10_000, {"n": 1}),
        (T + 10_000, {"n": 1, "_revision": 1, "_retracted": True}),
    ]


@pytest.mark.parametrize("window", KINDS)
def test_beyond_retention_and_far_ahead_go_to_dead_letters(window):
    run = Clocked(f"SELECT count(v) AS n FROM t GROUP BY {window}", retention=60_000)
    run.feed(T + 1000, [T + 1000, T + 86_400_000], {"v": 1})
    run.feed(T + 300_000, [T + 2000], {"v": 2})
    run.advance(T + 10**9)
    assert {row["n"] for _, _, row in run.sent} == {1}
    ahead, late = run.engine.take_rejections()
    assert (ahead.time, ahead.record, "ahead" in ahead.reason) == (T + 86_400_000, {"v": 1}, True)
    assert (late.time, late.record, "retention" in late.reason) == (T + 2000, {"v": 2}, True)
    assert run.shelf == {}


def test_one_fast_clock_closes_no_window():
    run = Clocked(COUNT)
    run.feed(T + 1000, [T + 1000, T + 600_000])
    run.feed(T + 9000, [T + 9000])
    run.advance(T + 20_000)
    assert [row for _, _, row in run.sent] == [{"n": 2}]


@pytest.mark.parametrize("window", [*KINDS, "CumulativeWindow(second, 60, 10)"])
def test_a_backfill_gives_the_rows_of_a_replay(window):
    sql = f"SELECT count(*) AS n FROM t GROUP BY {window}"
    times = [T - 86_400_000 + step * 700 + step // 20 * 9000 for step in range(300)]
    run = Clocked(sql)
    for chunk in range(0, 300, 7):
        run.feed(T + chunk * 30, times[chunk : chunk + 7])
    run.advance(T + 600_000)
    assert [(time, row) for _, time, row in run.sent] == rows(sql, [(time, {}) for time in times])


def test_retained_windows_are_on_the_shelf_not_in_memory():
    run = Clocked("SELECT k, count(*) AS n FROM t GROUP BY k, TumblingWindow(second, 1)")
    for second in range(100):
        run.advance(now := T + second * 1000)
        run.engine.feed(
            "t", run.engine.projection("t").batch([{"k": k} for k in range(300)], [now] * 300), now
        )
    assert len(run.engine.snapshot()) * 20 < sum(map(len, run.shelf.values()))
    run.engine.apply({}, {}, now)
    assert run.shelf == {}


def test_unreadable_timestamps_go_to_dead_letters():
    config = {
        "queries": {
            "q": {"sql": "SELECT count(*) AS n FROM t TIMESTAMP BY ts GROUP BY TumblingWindow(second, 10)"}
        }
    }
    spellings = ["2026-01-01T09:00:01+09:00", "01/Jan/2026:00:00:02 +0000", T // 1000 + 3, T + 4000, "soon"]
    _, effects = play(config, on_t([(T + 5000, [{"ts": ts} for ts in spellings])]), start=T)
    assert [row for e in effects for result in e.results for row in result.rows] == [{"n": 4}]
    assert [rejection.record for e in effects for rejection in e.rejections] == [{"ts": "soon"}]


def test_quiet_groups_get_zero_rows_until_they_expire():
    sql = "SELECT host, count(*) AS n FROM t GROUP BY host, TumblingWindow(second, 10) HAVING count(*) = 0"
    got = rows(
        sql, [(T, {"host": "a"}), (T + 15_000, {"host": "b"})], {"zero_rows": "20s"}, start=T, until=T + 10**6
    )
    assert [(time - T, row["host"]) for time, row in got] == [
        (20_000, "a"),
        (30_000, "a"),
        (30_000, "b"),
        (40_000, "b"),
    ]


def test_days_follow_a_time_zone_through_summer_time():
    sql = "SELECT window_start() AS a, window_end() AS z FROM t GROUP BY TumblingWindow(day, 1, 'Europe/Berlin')"
    noon = 1_774_785_600_000
    assert rows(sql, [(noon, {})]) == [
        (1_774_821_600_000, {"a": "2026-03-28T23:00:00.000Z", "z": "2026-03-29T22:00:00.000Z"})
    ]
    sql = "SELECT count(*) AS n FROM t GROUP BY CumulativeWindow(Duration(day, 1), Hop(hour, 1), 'Europe/Berlin')"
    first_instant_of_the_long_day = 1_792_879_200_000
    assert len(rows(sql, [(first_instant_of_the_long_day, {})])) == 25


@pytest.mark.parametrize(
    ("second", "total"),
    [
        ("SELECT sum(n) AS n FROM fine GROUP BY TumblingWindow(minute, 1)", 3),
        ("SELECT sum(n) AS n FROM fine.win:time_batch(10 min)", 2),
    ],
)
def test_a_chained_query_never_counts_both(second, total):
    config = {"queries": {"a": {"sql": COUNT.replace("FROM", "INTO fine FROM")}, "b": {"sql": second}}}
    events = on_t([(T + 1000, {}), (T + 51_000, {}), (T + 200_000, {}, T + 2000)])
    got = [row for _, query, row in results(config, events, start=T, until=T + 700_000) if query == "b"]
    assert got[-1]["n"] == total


def test_an_unsorted_record_revises_its_own_ext_timed_batch():
    sql = "SELECT count(*) AS n FROM t.win:ext_timed_batch(ts, 10 sec, 0L)"
    stamps = [1000, 12_000, 3000, 10**11, 25_000]
    events = [(T + 30_000 + step * 2000, {"ts": T + ts}) for step, ts in enumerate(stamps)]
    assert rows(sql, events, start=T, until=T + 60_000) == [
        (T + 32_000, {"n": 1}),
        (T + 32_000, {"n": 2, "_revision": 1}),
        (T + 38_000, {"n": 1}),
    ]
