import pytest

from tests.support.cases import CASES, config_of, events_of
from tests.support.queries import assert_same_rows, results


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_rows(case):
    events = events_of(case)
    got = results(config_of(case), events, start=case["start"], until=case["until"])
    for query in case["queries"]:
        if not (query.get("group") or "").startswith("LOOPBACK"):
            assert_same_rows(
                [(time, row) for time, name, row in got if name == query["name"]],
                [(row["at"], row["record"]) for row in case["expect"] if row["query"] == query["name"]],
                case["ordered"],
            )
