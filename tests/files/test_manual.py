import re
import shlex
from pathlib import Path

import pytest

from tests.support.files import query, rows, write_files
from tests.support.pipeline import sidecar

FILES = {
    "logs/a.json": [{"path": "/"}, {"path": "/cart"}, {"path": "/cart"}],
    "orders.json": [{"items": [{"sku": "x", "n": 1}, {"sku": "x", "n": 2}]}],
    "products.csv": "sku,name\nx,Tea\n",
}


def example(page, language):
    return re.search(
        rf"```{language}\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text(), re.DOTALL
    )[1]


def test_the_examples_print_what_the_pages_show(tmp_path):
    command, _, printed = example("files.md", "console").partition("\n")
    *options, text = shlex.split(command)[3:]
    assert query(tmp_path, text, *options, files=FILES).stdout == printed
    assert rows(tmp_path, example("files.md", "sql")) == [{"sku": "x", "name": "Tea", "sold": 3}]
    assert query(tmp_path, example("jaql.md", "jaql")).stdout == example("jaql.md", "json")


@pytest.mark.parametrize("page", ["files.md", "jaql.md"])
def test_the_configs_are_valid(tmp_path, page):
    write_files(tmp_path, FILES | {"c.yaml": "api:\n" + example(page, "yaml")})
    assert sidecar("check", tmp_path / "c.yaml").exit_code == 0
