from copy import deepcopy
from functools import reduce
from random import Random

import msgpack
import pytest

from sidecar.functions.table import find_aggregate
from tests.support.pipeline import replay


def folded(sketch, values, *rest):
    return reduce(lambda state, value: sketch.add(state, value, *rest), values, sketch.start())


def restored(state):
    return msgpack.unpackb(msgpack.packb(state), strict_map_key=False)


@pytest.mark.parametrize("count", [0, 1, 512, 513, 3000, 40_000])
def test_distinct_counts_are_within_three_standard_errors_in_fixed_memory(count):
    sketch = find_aggregate("approx_count_distinct")
    state = folded(sketch, [f"user{n % count}" for n in range(count * 3 // 2)])
    assert sketch.result(state) == pytest.approx(count, rel=0 if count <= 512 else 3 * 0.0081)
    assert len(msgpack.packb(state)) < 16_400


def test_values_are_distinct_as_groups_are_in_every_process():
    sketch = find_aggregate("approx_count_distinct")
    assert (
        sketch.result(folded(sketch, [7, 7.0, "7", 1, True, None, {"a": 1, "b": 2}, {"b": 2, "a": 1}])) == 5
    )
    assert folded(sketch, ["a"]) == [0x167004E8304614A8]  # printf '"a"' | b2sum -l 64


@pytest.mark.parametrize("call", [("approx_count_distinct",), ("approx_percentiles", [10, 99])])
@pytest.mark.parametrize("sizes", [(0, 5), (300, 300), (5, 900), (900, 5), (900, 900), (0, 900)])
def test_merging_equals_adding_and_shares_nothing(call, sizes):
    sketch, random = find_aggregate(call[0]), Random(1)
    parts = [[random.randrange(5000) for _ in range(size)] for size in sizes]
    a, b = restored(folded(sketch, parts[0], *call[1:])), folded(sketch, parts[1], *call[1:])
    before = deepcopy(b)
    merged = sketch.merge(a, b)
    assert sketch.result(merged) == sketch.result(folded(sketch, parts[0] + parts[1], *call[1:]))
    for value in range(9000, 9050):
        merged = sketch.add(merged, value, *call[1:])
    assert b == before


@pytest.mark.parametrize("seed", range(4))
def test_percentiles_are_within_one_percent(seed):
    sketch, random, shares = find_aggregate("approx_percentiles"), Random(seed), [0, 20, 35, 50, 99.9, 100]
    values = sorted(random.choice([-1, 0, 1, 1]) * random.lognormvariate(0, 5) for _ in range(3000))
    exact = {str(p): values[min(int(3000 * p // 100), 2999)] for p in shares}
    assert sketch.result(folded(sketch, values, shares)) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("source", ["www.win:length(20)", "www GROUP BY HoppingWindow(second, 20, 5)"])
def test_they_follow_the_exact_aggregates_through_windows(source):
    random = Random(2)
    events = [(500 * n, "www", {"v": random.choice([None, random.randrange(1, 30)])}) for n in range(120)]
    sql = f"SELECT count(DISTINCT v) AS a, approx_count_distinct(v) AS b, percentile(v, 90) AS c, approx_percentile(v, 90) AS d FROM {source}"
    results = [row for _, _, row in replay({"queries": {"q": {"sql": sql}}}, events)]
    assert len(results) > 10
    assert [row["b"] for row in results] == [row["a"] for row in results]
    assert [row["d"] or 0 for row in results] == pytest.approx([row["c"] or 0 for row in results], rel=0.01)
