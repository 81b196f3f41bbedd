"""Samples, taps and metrics stay small, whatever passes."""

import random
import re
from pathlib import Path

import msgpack
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from sidecar import counters
from sidecar.api import metrics, samples, taps
from sidecar.api.backend import Refusal, Status
from sidecar.api.peeking import Allowance, first_events
from sidecar.records.chunk import Chunk
from sidecar.routing.router import Destination
from tests.support.api import ApiServer
from tests.support.server import TO_FILE

NOW = 1_800_000_000_000
TO_T = Destination(None, ("t",))


def chunk(count, tag="t", **fields):
    return Chunk.of_events(tag, [(NOW, {"n": n, **fields}) for n in range(count)])


def test_a_peek_agrees_with_a_full_reading_and_counts_no_drops():
    rng = random.Random(1)
    choices = [{"a": 1}, {b"a": b"\xff"}, {1: [2.5, {"b": None}]}, {"long": "x" * 5000}, None, "text"]
    for _ in range(50):
        entries = [
            [rng.choice([1_700_000_000, 0, "soon"]), rng.choice(choices)] for _ in range(rng.randrange(30))
        ]
        mixed = Chunk.of_entries("t", b"".join(map(msgpack.packb, entries)))
        counters.totals.clear()
        peeked = list(first_events(mixed, NOW, 100, Allowance(100)))
        assert not counters.totals
        assert peeked == mixed.events(NOW)


def test_sampling_does_not_grow_with_the_traffic():
    sampler, busy = samples.Samples(), chunk(2000)
    for step in range(10_000):
        sampler.see_chunk(busy, TO_T, NOW + step, routed=True)
    assert 700 <= sampler.fields()["t"].records <= 300 + 10 * 50
    assert len(sampler.records("t")) == 300


def test_tags_and_fields_are_bounded_and_quiet_tags_make_room():
    sampler = samples.Samples()
    for n in range(samples.MOST_NAMES + 50):
        sampler.see_chunk(chunk(1, f"tag{n}", **{f"field{n}": 1}), TO_T, NOW, routed=True)
    assert (len(sampler.tags), len(sampler.fields()["t"].kinds)) == (samples.MOST_NAMES, samples.MOST_FIELDS)
    sampler.see_chunk(chunk(1, "later"), TO_T, NOW + 3_600_000, routed=True)
    assert list(sampler.tags) == ["later"]


def test_a_tap_that_is_not_read_counts_what_it_misses_and_then_ends():
    tapping, busy = taps.Taps(), chunk(2000)
    tapping.read("w", "t", NOW)
    for step in range(900):
        tapping.see_chunk(busy, None, NOW + 10 * step)
    tapped = tapping.read("w", "t", NOW + 9000)
    assert 1000 <= len(tapped.events) <= 2000
    assert len(tapped.events) + tapped.skipped == 900 * 2000
    tapping.see_chunk(busy, None, NOW + 60_000)
    assert not tapping
    for watcher in range(taps.MOST_TAPS):
        tapping.read(str(watcher), "**", NOW)
    with pytest.raises(Refusal, match="limit"):
        tapping.read("one more", "**", NOW)


def test_excluded_fields_never_show(tmp_path):
    def config(*excluded):
        return {"routes": [{"match": "app", "target": "${record.service}", "exclude": list(excluded)}]}

    def everything():
        return str(
            [
                server.json("GET", "/v1/target?name=shop"),
                server.json("GET", "/v1/vocabulary")["targets"],
                server.json("POST", "/v1/tap", ["w", "**"]),
            ]
        )

    with ApiServer(tmp_path, config("pass*")) as server:
        everything()
        with server.connect() as sender:  # as a Message frame
            record = {"service": "shop", "password": "hunter2", "card": "4111"}
            sender.socket.sendall(msgpack.packb(["app", 1_700_000_000, record, {"chunk": "c"}]))
            sender.read_ack()
        shown = everything()
        assert shown.count("4111") == 2
        assert not re.search("password|hunter2", shown)
        server.send("app", [record])
        assert server.reload(config("pass*", "card"))
        assert not re.search("card|4111", everything())


def samples_of(text):
    return [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]


def test_series_are_bounded_and_still_add_up():
    series = {(("reason", "unrouted"), ("tag", f'"{n}\n')): 2 for n in range(5000)}
    status = Status(NOW, None, {"dropped_records": series}, {}, {}, {}, {})
    found = [each for each in samples_of(metrics.exposition(status)) if "dropped" in each.name]
    assert (len(found), sum(each.value for each in found)) == (metrics.MOST_SERIES + 1, 10_000)
    assert found[0].labels == {"reason": "unrouted", "tag": '"0\n'}


def test_the_metrics_have_all_that_the_alerts_and_the_manual_name(tmp_path):
    with ApiServer(tmp_path, TO_FILE | {"queries": {"q": {"sql": "SELECT a FROM t WHERE a > 1"}}}) as server:
        server.send("t", [{"a": 1}, {"a": 2}, {"b": 3}])
        server.send("stray", [{}])
        found = samples_of(server.request("GET", "/metrics")[1])
    values = {(each.name.removeprefix("sidecar_"), *each.labels.values()): each.value for each in found}
    assert values["received_records_total", "t"] == values["query_records_total", "q"] == 3
    assert values["query_skipped_records_total", "a", "q"] == values["query_rows_total", "q"] == 1
    assert values["dropped_records_total", "unrouted", "stray"] == values["output_up", "out"] == 1
    root, names = Path(__file__).parents[2], {each.name for each in found}
    [group] = yaml.safe_load((root / "conf/alerts/sidecar.rules.yml").read_text())["groups"]
    assert {name for rule in group["rules"] for name in re.findall(r"sidecar_\w+", rule["expr"])} <= names
    gauges = (root / "docs/monitoring.md").read_text().partition("| Gauge")[2]
    assert {f"sidecar_{name}" for name in re.findall(r"`(\w+_\w+)`", gauges)} <= names
