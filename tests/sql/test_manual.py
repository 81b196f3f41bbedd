import pytest

from tests.support.examples import examples


@pytest.mark.parametrize("example", examples("sql.md"), ids=str)
def test_example(example):
    config = {"tables": {"hosts": {"path": "hosts.csv"}}}
    example.check(config=config, tables={"hosts": [{"name": "web1", "team": "shop"}]}, until=None)
