"""The recorded query cases of tests/cases/data."""

import json
from pathlib import Path

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "cases" / "data").glob("*.jsonl"))
    for line in path.read_text().split("\n")
    if line
]


def config_of(case):
    dialect = case.get("dialect", "epl")
    return {
        "targets": {name: {"fields": fields or {}} for name, fields in case.get("targets", {}).items()},
        "queries": {
            q["name"]: {"sql": q["sql"], "dialect": dialect, "group": q.get("group")} for q in case["queries"]
        },
    }


def events_of(case):
    return [(event["at"], event["target"], event["record"]) for event in case["events"]]
