import random

import pytest

from tests.support.queries import rows

UNTIDY = [None, True, False, -1, 2.5, "10", 10, "", "a", "a\0", "ab", "b", "東京", [1], [1, 2], {"k": 1}]


@pytest.mark.parametrize("order", ["a, b", "a DESC, b", "a, b DESC", "a DESC"])
def test_a_sliding_windows_best_records_are_those_of_the_same_fixed_window(order):
    pick = random.Random(order).choice
    events = [(1000 * second, {"id": second, "a": pick(UNTIDY), "b": pick(UNTIDY)}) for second in range(60)]
    sql = f"SELECT CollectTop(7) OVER (ORDER BY {order}), TopOne() OVER (ORDER BY {order}) FROM t GROUP BY "
    sliding = rows(sql + "SlidingWindow(second, 9)", events)
    hopping = rows(sql + "HoppingWindow(second, 9, 1)", events)
    assert len(sliding) == 68
    assert sliding == [(end - 1000, row) for end, row in hopping]
