import json
from pathlib import Path

import pytest

from tests.support.queries import assert_same_rows, results

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parent / "data").glob("*.jsonl"))
    for line in path.read_text().split("\n")
    if line
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_rows(case):
    dialect = case.get("dialect", "epl")
    config = {
        "targets": {name: {"fields": fields or {}} for name, fields in case.get("targets", {}).items()},
        "queries": {
            q["name"]: {"sql": q["sql"], "dialect": dialect, "group": q.get("group")} for q in case["queries"]
        },
    }
    events = [(event["at"], event["target"], event["record"]) for event in case["events"]]
    got = results(config, events, start=case["start"], until=case["until"])
    for query in case["queries"]:
        if not (query.get("group") or "").startswith("LOOPBACK"):
            assert_same_rows(
                [(time, row) for time, name, row in got if name == query["name"]],
                [(row["at"], row["record"]) for row in case["expect"] if row["query"] == query["name"]],
                case["ordered"],
            )
