import pytest

from sidecar import counters


@pytest.fixture(autouse=True)
def _fresh_counters():
    counters.totals.clear()
