"""Converted counters against the plugins themselves.

counters.json holds what each plugin emitted under fluentd 1.19 for one interval of the same events.
"""

import json
from pathlib import Path

import pytest

from tests.support.migration import Migration

RECORDED = json.loads(Path(__file__).with_name("counters.json").read_text(encoding="utf-8"))


def counter(folder, kind, *options):
    return Migration(folder, "\n".join(["<match app.**>", f"type {kind}", *options, "</match>"]))


def roughly(record):
    return {key: pytest.approx(value) if type(value) is float else value for key, value in record.items()}


def in_order(rows):
    return sorted(rows, key=lambda row: (row[0], row[1].get("tag", ""), row[1].get("input_tag", "")))


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["type"])
def test_same_tags_and_rows_as_the_plugin(tmp_path, case):
    migration = counter(tmp_path, case["type"], *case["options"])
    assert "Staying" not in migration.notes
    ours = in_order(migration.replay(RECORDED["events"], case["interval"]))
    assert ours == [(tag, roughly(record)) for tag, record in in_order(case["emitted"])]


def test_a_quiet_tag_gets_one_row_of_zeros_without_percentages(tmp_path):
    migration = counter(tmp_path, "datacounter", "count_key ok", "pattern1 good ^true$")
    rows = migration.replay([("app.a", {"ok": True})], 600)
    assert [record["app.a_good_count"] for _, record in rows] == [1, 0]
    assert not any(name.endswith("percentage") for name in rows[1][1])


def test_a_total_is_sent_in_every_interval(tmp_path):
    rows = counter(tmp_path, "flowcounter", "aggregate all").replay([("app.a", {})], 180)
    assert [record["count"] for _, record in rows] == [1, 0, 0]


def test_a_day_ends_at_midnight_in_the_stated_zone(tmp_path):
    migration = counter(tmp_path, "flowcounter", "unit day", "timestamp_counting", "timestamp_timezone +0900")
    assert f"86400 sec, {15 * 3_600_000}L" in migration.config["queries"]["flowcounter"]["sql"]


def test_odd_text_stays_text(tmp_path):
    migration = counter(
        tmp_path, "datacounter", "count_key a b'", r"pattern1 it's ^'\\n\t\)$", "aggregate all"
    )
    [(_, record)] = migration.replay([("app.a", {"a b'": "'\\n\t)"})], 60)
    assert record["it's_count"] == 1
