"""Finding plugins, and the examples in docs/plugins.md."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from sidecar.outputs import registry
from sidecar.plugin_loading import load_plugin_dirs
from tests.support.server import TO_FILE, Sidecar, wait_until

MANUAL = Path(__file__).parents[2] / "docs/plugins.md"
OUTPUT = """
import time
from sidecar.plugin import Output, output

@output("{name}")
class Custom(Output):
    async def write(self, parcels):
        {body}
"""


@pytest.fixture
def examples(tmp_path):
    (tmp_path / "plugins").mkdir()
    for name, text in re.findall(r"^`([\w/.]+)`:\n\n```\w+\n(.*?)^```", MANUAL.read_text(), re.M | re.S):
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture(autouse=True)
def _forget_declared_outputs(monkeypatch):
    monkeypatch.setattr(registry, "_declared", {})


def test_the_manuals_plugins_serve(examples):
    requests = [("/a/x", 0.1), ("/b", 9), ("/a/y", "1.5"), ("/b/", 0.5)]
    with Sidecar(examples, yaml.safe_load((examples / "sidecar.yaml").read_text())) as server:
        server.send("www", [{"path": path, "reqtime": seconds} for path, seconds in requests])
        assert server.stop() == 0
    with closing(sqlite3.connect(examples / "results.db")) as database:
        stored = [json.loads(record) for (record,) in database.execute("SELECT record FROM results")]
    assert {row["section"]: row["apdex"] for row in stored} == {"a": 0.75, "b": 0.5}


def test_the_manuals_test_passes(examples):
    command = [sys.executable, "-m", "pytest", "-q", "plugins"]
    assert "1 passed" in subprocess.run(command, cwd=examples, capture_output=True, text=True).stdout


def test_outputs_that_raise_or_hang_harm_only_themselves(tmp_path):
    bodies = {"raises": "raise KeyError('oops')", "exits": "raise SystemExit", "hangs": "time.sleep(999)"}
    (tmp_path / "plugins").mkdir()
    for name, body in bodies.items():
        (tmp_path / f"plugins/{name}.py").write_text(OUTPUT.format(name=name, body=body))
    outputs = {name: {"type": name} for name in bodies} | TO_FILE["outputs"]
    config = {
        "plugin_dirs": ["plugins"],
        "routes": [{"match": "**", "outputs": list(outputs)}],
        "outputs": outputs,
    }
    with Sidecar(tmp_path, config) as server:
        for n in range(3):
            server.send("t", [{"n": n}])
            wait_until(lambda n=n: server.rows()[-1:] == [{"n": n}], describe=server.log)
        server.wait_for_log("oops")
        assert server.stop() == 0


def test_a_folder_may_hold_helpers_and_packages_and_be_loaded_again(tmp_path):
    (tmp_path / "_helper.py").write_text("NAME = 'first'")
    (tmp_path / "json.py").write_text("from ._helper import NAME" + OUTPUT.format(name="first", body="pass"))
    load_plugin_dirs([tmp_path])
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/__init__.py").write_text(OUTPUT.format(name="second", body="pass"))
    load_plugin_dirs([tmp_path])
    assert {"first", "second", "file"} <= set(registry.output_types())
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nx = (", "bad.py, line 2: "),
        ("\n\nimport not_installed", "bad.py, line 3: ModuleNotFoundError"),
        (OUTPUT.format(name="file", body="pass"), 'bad.py, line 5: .*"file" is already defined'),
        (OUTPUT.format(name="x", body="pass").replace("write", "rite"), "has no write method"),
        (OUTPUT.format(name="x", body="pass").replace("async ", ""), "write must be an async def"),
    ],
)
def test_a_broken_plugin_is_reported_at_its_line(tmp_path, source, message):
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(ValueError, match=message):
        load_plugin_dirs([tmp_path])


def test_an_unknown_type_gets_a_suggestion():
    with pytest.raises(ValueError, match='did you mean "elasticsearch"'):
        registry.find_output("elasticserch")
