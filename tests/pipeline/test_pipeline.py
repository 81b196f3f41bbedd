import random

import msgspec
import pytest

from sidecar.pipeline.echoes import MOST_LAPS
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import RuleError
from sidecar.records.chunk import Chunk
from tests.support.pipeline import counted, replay, rules

OUTPUTS = "outputs: {a: {type: file}, b: {type: file}, fluentd: {type: forward}}\n"


def started(config):
    pipeline = Pipeline()
    pipeline.apply(rules(OUTPUTS + config), 0)
    return pipeline


def admit(pipeline, tag, records, now=1):
    return pipeline.admit(Chunk.of_events(tag, [(now, record) for record in records]), now)


def send(pipeline, tag, records, now=1):
    return pipeline.process(admit(pipeline, tag, records, now), now)


def delivered(effects):
    return [(output, row.tag, row.record) for output, parcel in effects.parcels for row in parcel.rows()]


def test_raw_records_and_results_share_the_routes():
    pipeline = started("""
routes:
  - {match: event.**, remove_tag_prefix: event, target: "${tag}", outputs: [a]}
  - {match: query.*, outputs: [a, b]}
queries: {q: {sql: SELECT x FROM www}}
""")
    effects = send(pipeline, "event.www", [{"x": 1, "y": 2}])
    assert delivered(effects) == [
        ("a", "event.www", {"x": 1, "y": 2}),
        ("a", "query.q", {"x": 1}),
        ("b", "query.q", {"x": 1}),
    ]
    assert counted("records_to_target", tag="event.www", target="www") == 1
    assert counted("records_to_output", tag="event.www", output="a") == 1
    assert counted("results_to_output", query="q") == 2


def test_copies_and_the_tag_that_outputs_see():
    pipeline = started("""
routes:
  - {match: old.*, remove_tag_prefix: old, target: "${tag}", copy_to: [t, u, unread], outputs: [a],
     output_tag: "new.${tag}"}
queries: {q: {sql: SELECT x FROM t, group: STDOUT()}, r: {sql: SELECT y FROM u, group: STDOUT()}}
""")
    effects = send(pipeline, "old.t", [{"x": 1, "y": 2}])
    assert delivered(effects) == [("a", "new.t", {"x": 1, "y": 2})]
    assert [result.rows for result in effects.printed] == [[{"x": 1}], [{"y": 2}]]
    assert counted("dropped_records") == 0


def test_rows_are_reshaped_after_they_get_their_tags():
    pipeline = started("""
routes: [{match: by.*, outputs: [a]}]
queries:
  q:
    sql: SELECT host, class, count(*) AS _count, max(x) AS _max
      FROM t.win:time_batch(1 sec) GROUP BY host, class
    tag: by.${record.host}
    exclude: [host]
    omit_nulls: true
    pivot: class
""")
    send(
        pipeline,
        "t",
        [
            {"host": h, "class": c, "x": x}
            for h, c, x in [("a", "2xx", 5), ("a", "5xx", None), ("b", "2xx", 1)]
        ],
    )
    assert delivered(pipeline.finish()) == [
        ("a", "by.a", {"2xx_count": 1, "2xx_max": 5, "5xx_count": 1}),
        ("a", "by.b", {"2xx_count": 1, "2xx_max": 1}),
    ]


def test_parcels_name_their_group_columns():
    pipeline = started("""
routes: [{match: "query.*", outputs: [a]}]
queries: {q: {sql: "SELECT count(*) AS n, k AS key FROM t.win:length_batch(1) GROUP BY k"}}
""")
    assert [parcel.group_columns for _, parcel in send(pipeline, "t", [{"k": 1}]).parcels] == [("key",)]


def test_only_what_is_needed_is_stored():
    pipeline = started("""
routes:
  - {match: all, target: everything, outputs: [a], exclude: ["pass*"]}
  - {match: named, target: "${record.to}", exclude: ["pass*"]}
queries: {q: {sql: SELECT * FROM everything}, r: {sql: SELECT path FROM www}}
""")
    record = {"path": "/cart", "password": "hunter2", "to": "everything"}
    for tag in "all", "named", "www":
        packed = admit(pipeline, tag, [record]).pack()
        assert b"/cart" in packed
        assert b"hunter2" not in packed
    assert not admit(pipeline, "unknown", [record] * 3)
    assert not admit(pipeline, "named", [{}])
    assert counted("dropped_records", reason="unrouted", tag="unknown") == 3
    assert counted("dropped_records", reason="no_target_field") == 1


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("tag", ["filtered", "t"])
def test_field_filters_apply_to_records_and_results(whole, tag):
    pipeline = started(f"""
routes: [{{match: filtered, target: u, outputs: [a], include: [x], whole_to_outputs: {whole}}}]
queries: {{q: {{sql: SELECT * FROM t, tag: filtered}}, r: {{sql: SELECT * FROM u, group: STDOUT()}}}}
""")
    effects = send(pipeline, tag, [{"x": 1, "y": 2}])
    assert delivered(effects) == [("a", "filtered", {"x": 1, "y": 2} if whole else {"x": 1})]
    assert [result.rows for result in effects.printed] == [[{"x": 1}]]


def test_norikras_type_names():
    config = (
        "targets: {t: {fields: {a: long, b: double, c: bool}}}\nqueries: {q: {sql: 'SELECT a, b, c FROM t'}}"
    )
    assert replay(config, [(1, "t", {"a": "1", "b": "2.5", "c": "true"})]) == [
        (1, "q", {"a": 1, "b": 2.5, "c": True})
    ]


def test_groups_and_the_pool():
    pipeline = started("""
api: {}
routes: [{match: "**", target: "${tag}"}]
queries:
  fetched: {sql: SELECT x FROM t, group: alerts}
  shown: {sql: SELECT x FROM t, group: STDOUT()}
  looped: {sql: SELECT x + 1 AS x FROM t, group: LOOPBACK(u)}
  after: {sql: SELECT x FROM u}
  never: {sql: SELECT x FROM query_fetched}
""")
    effects = send(pipeline, "t", [{"x": 1}])
    assert [(r.query, r.group, r.rows) for r in effects.pooled] == [
        ("fetched", "alerts", [{"x": 1}]),
        ("after", None, [{"x": 2}]),
    ]
    assert [result.query for result in effects.printed] == ["shown"]


def test_a_row_flushed_at_a_boundary_falls_in_the_next_batch():
    config = """
routes: [{match: fine, target: counts}]
queries:
  first: {sql: "SELECT count(*) AS n FROM t.win:time_batch(1 sec, 0L)", tag: fine}
  second: {sql: "SELECT sum(n) AS total FROM counts.win:time_batch(2 sec, 0L)"}
"""
    events = [(500, "t", {}), (1500, "t", {}), (1600, "t", {})]
    for until in 4000, None:
        totals = [row["total"] for _, query, row in replay(config, events, 0, until) if query == "second"]
        assert totals == ([1, 2] if until else [3])


def test_a_tag_takes_a_column():
    pipeline = started("""
routes: [{match: by.*, outputs: [a]}, {match: back, target: t}]
queries: {q: {sql: SELECT NULLABLE(k) AS k FROM t, tag: "b${record.k}"}}
""")
    effects = send(pipeline, "t", [{"k": "y.1"}, {"k": "y.a\tb"}, {"k": "y.1"}, {}, {"k": "ack"}])
    assert [tag for _, tag, _ in delivered(effects)] == ["by.1", "by.1", "by.a_b"]
    assert counted("dropped_records", reason="unrouted", tag="bNULL") == 1
    assert counted("dropped_records", reason="loop", tag="back") == 1


def test_a_result_that_comes_back_stops(caplog):
    pipeline = started("""
routes: [{match: data.**, outputs: [fluentd]}]
queries: {q: {sql: SELECT x FROM t, tag: data.q}}
""")
    [(_, tag, row)] = delivered(send(pipeline, "t", [{"x": 1}]))
    effects = send(pipeline, tag, [row | {"hostname": "added"}, {"message": "no result"}], now=900)
    assert delivered(effects) == [("fluentd", "data.q", {"message": "no result"})]
    assert [rejection.record for rejection in effects.rejections] == [{"x": 1, "hostname": "added"}]
    assert counted("dropped_records", reason="loop") == 1
    assert "routes[0] (match: data.**)" in caplog.text


RELAYING = "routes: [{match: data.**, outputs: [fluentd]}]\nqueries: {q: {sql: SELECT x FROM t, tag: data.q}}"


@pytest.mark.parametrize(("from_sidecar", "delay"), [(True, 0), (False, 60_000)])
def test_a_result_stops_in_a_ring_of_sidecars_or_when_it_is_restamped(from_sidecar, delay):
    pipeline = started(RELAYING)
    send(pipeline, "t", [{"x": 1}])
    passed = []
    for lap in range(1, MOST_LAPS + 2):
        now = 1 + lap * delay
        admitted = pipeline.admit(Chunk.of_events("data.q", [(now, {"x": 1})]), now, from_sidecar)
        passed.append(len(delivered(pipeline.process(admitted, now))))
    assert passed == [1] * MOST_LAPS + [0]


def test_another_sidecars_results_pass_through_fluentd_under_the_same_tag():
    pipeline = started(RELAYING)
    for minute in range(3 * MOST_LAPS):
        now = 1 + minute * 60_000
        send(pipeline, "t", [{"x": 0}], now)
        theirs = [{"x": minute + 1}, {"x": 0}]
        assert [row for _, _, row in delivered(send(pipeline, "data.q", theirs, now))] == theirs


def test_relayed_results_cannot_share_their_inputs_tag():
    with pytest.raises(RuleError, match="its input also has the tag www"):
        started("""
routes: [{match: "**", target: "${tag}", outputs: [fluentd]}]
queries: {q: {sql: SELECT x FROM www, tag: www}}
""")


def test_into_names_an_output_or_else_a_target():
    pipeline = started("""
queries:
  q: {sql: SELECT x INTO a FROM t; SELECT x + 1 AS y INTO next FROM t}
  r: {sql: SELECT y INTO b FROM next}
""")
    sent = delivered(send(pipeline, "t", [{"x": 1}])) + delivered(pipeline.finish())
    assert sent == [("a", "query.q", {"x": 1}), ("b", "query.r", {"y": 2})]


def test_templates_run_for_each_matching_target_and_chain():
    config = """
queries:
  count:
    targets: www_*
    sql: SELECT count(*) AS n FROM ${target}.win:time_batch(1 sec)
    group: LOOPBACK(${target}_n)
  show_${target}: {targets: "*_n", sql: "SELECT n FROM ${target}", group: STDOUT()}
"""
    events = [(100, "www.a", {}), (200, "db", {}), (300, "www.b", {}), (400, "www.a", {})]
    assert replay(config, events, until=1500) == [
        (1100, "count.www_a", {"n": 2}),
        (1100, "show_www_a_n", {"n": 2}),
        (1300, "count.www_b", {"n": 1}),
        (1300, "show_www_b_n", {"n": 1}),
    ]


def test_templates_stop_at_their_limit(monkeypatch):
    monkeypatch.setattr("sidecar.pipeline.wiring.MOST_TEMPLATED_TARGETS", 2)
    pipeline = started("api: {}\nqueries: {q: {sql: 'SELECT x FROM ${target}'}}")
    assert [len(send(pipeline, tag, [{"x": 1}]).pooled) for tag in "cdecde"] == [1, 1, 0, 1, 1, 0]
    assert counted("dropped_records", tag="e") == 2


def test_a_reload_keeps_windows_and_a_bad_one_changes_nothing():
    counting = (
        "api: {}\nqueries:\n  q: {sql: 'SELECT count(*) AS n FROM ${target}.win:time_batch(1 sec, 0L)'}\n"
    )
    pipeline = started(counting)
    send(pipeline, "t", [{}])
    with pytest.raises(RuleError, match=r"queries\.bad, line 1"):
        pipeline.apply(rules("queries: {bad: {sql: SELEC}}"), 2)
    pipeline.apply(rules(counting + "  other: {sql: SELECT x FROM t}"), 3)
    send(pipeline, "t", [{}], now=4)
    assert [result.rows for result in pipeline.advance(1000).pooled] == [[{"n": 2}]]


@pytest.mark.parametrize("seed", range(8))
def test_a_snapshot_and_the_journal_give_the_same_parcels_however_timers_were_polled(seed):
    rng = random.Random(seed)
    live = started("""
routes:
  - {match: app, target: "svc_${record.service}", outputs: [b]}
  - {match: query.**, outputs: [a]}
queries:
  each:
    targets: svc_*
    sql: SELECT k, sum(x) AS x FROM ${target}.win:time_batch(700 msec) GROUP BY k
    group: LOOPBACK(sums)
  total: {sql: "SELECT k, sum(x) AS x FROM sums.win:time_batch(1 sec) GROUP BY k"}
  direct: {sql: SELECT y FROM svc_1 WHERE x > 5}
""")
    now, journal, parcels, cut = 0, [], [], rng.randrange(30)
    for step in range(40):
        if step == cut:
            snapshot, journal, parcels = live.snapshot(), [], []
        for _ in range(rng.randrange(3)):
            now += rng.randrange(500)
            parcels += live.advance(now).parcels
        now += rng.randrange(500)
        records = [
            {"service": rng.randint(0, step // 5), "k": rng.choice("ab"), "x": x, "y": 1} for x in range(8)
        ]
        admitted = admit(live, rng.choice(["app", "svc.1", f"svc.x{step // 9}"]), records, now)
        journal.append((admitted.pack(), now))
        parcels += live.process(admitted, now).parcels

    recovered = Pipeline()
    recovered.restore(snapshot)
    again = [
        parcel for data, at in journal for parcel in recovered.process(recovered.unpack(data), at).parcels
    ]
    again += recovered.advance(now + 5000).parcels
    parcels += live.advance(now + 5000).parcels
    assert len(parcels) > 10
    assert msgspec.to_builtins(again) == msgspec.to_builtins(parcels)
