import pytest

from sidecar.aggregates.manual import with_tables
from sidecar.language.views import VIEWS
from tests.support.examples import DOCS, examples


@pytest.mark.parametrize(
    "example",
    [example for page in ("epl.md", "values.md", "aggregates.md") for example in examples(page)],
    ids=str,
)
def test_example(example):
    assert example.lines
    example.check()


def test_every_window_is_described():
    page = (DOCS / "epl.md").read_text()
    assert [name for name in VIEWS if f"`{name}(" not in page] == []


def test_the_table_of_aggregates_is_current():
    page = (DOCS / "aggregates.md").read_text()
    assert page == with_tables(page)
