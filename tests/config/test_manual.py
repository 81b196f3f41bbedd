import re
import shutil
from pathlib import Path

import pytest

from tests.support.pipeline import sidecar

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("text", examples("configuration.md", "yaml"), ids=lambda text: text.split(":")[0])
def test_each_config_is_valid(text, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    assert sidecar("check", tmp_path / "c.yaml").exit_code == 0


def test_the_example_test_passes(tmp_path):
    shutil.copy(ROOT / "conf" / "demo.yaml", tmp_path)
    (tmp_path / "t.yaml").write_text(*examples("commands.md", "yaml"))
    assert "1 passed, 0 failed" in sidecar("test", tmp_path / "t.yaml").stdout


def test_explain_prints_what_the_manual_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    for example in examples("commands.md", "console"):
        command, shown = example.split("\n", 1)
        assert sidecar(*command.split()[2:]).stdout == shown
