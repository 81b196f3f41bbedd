"""Functions and aggregates as a plugin's author writes them, and the lookup pack."""

import re
import sys
import time
from pathlib import Path

import pytest

from sidecar.functions import table
from sidecar.functions.table import VARYING, find_aggregate
from sidecar.plugin import aggregate, function
from sidecar_plugins.functions import lookup
from tests.support.functions import bound, call


@pytest.fixture(autouse=True)
def private_table(monkeypatch):
    table.function_names()
    for name in ("_functions", "_aggregates"):
        monkeypatch.setattr(table, name, dict(getattr(table, name)))


def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs/functions.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"__name__": "example"})
    assert [call("STATUS_CLASS", value) for value in ("404", 200, "-", None)] == ["4xx", "2xx", None, None]
    mean = find_aggregate("geomean")
    state = mean.start()
    for value in ("2", None, "-", -1):
        state = mean.add(state, value)
    assert mean.result(mean.merge(state, mean.add(mean.start(), 8))) == pytest.approx(4)
    assert (mean.min_args, mean.max_args, mean.remove, mean.summary) == (1, 1, None, "The geometric mean.")


def test_null_reaches_only_a_parameter_that_accepts_it():
    @function
    def pair(first: str | None, second: float = 1):
        return (first, second)

    assert [call("pair", *arguments) for arguments in ([None], [1, "2"], ["a", None])] == [
        [None, 1],
        ["1", 2.0],
        None,
    ]


@pytest.mark.parametrize(
    "misbehave", [lambda: 1 / 0, sys.exit, object, lambda: float("nan"), lambda: "\ud800"]
)
def test_a_failure_gives_null_and_is_counted(misbehave):
    function(name="broken")(lambda value: misbehave())
    broken, faults = bound("broken", VARYING)
    assert (broken(1), broken(1), len(faults)) == (None, None, 2)


def spin():
    while True:
        try:  # noqa: SIM105
            sum(range(100))
        except Exception:
            pass


@pytest.mark.parametrize("hang", [spin, lambda: time.sleep(60)])
def test_a_hang_stops_only_its_own_call_site(hang):
    function(name="moody", timeout=0.1)(lambda value: hang() if value == "bad" else value)
    (hung, faults), (other, _) = bound("moody", VARYING), bound("moody", VARYING)
    assert [hung("ok"), hung("bad"), hung("bad"), hung("ok"), other("ok")] == ["ok", None, None, None, "ok"]
    assert len(faults) == 3


def test_an_aggregate_that_missed_records_is_null():
    @aggregate(timeout=0.1)
    class stuck:
        start = int
        merge = staticmethod(max)
        result = str

        def add(self, state, seconds: float):
            time.sleep(seconds)
            return state + 1

    entry = find_aggregate("stuck")
    good = entry.add(entry.start(), 0)
    assert entry.result(good) == "1"
    assert entry.result(entry.merge(good, entry.add(good, 60))) is None


def test_mistakes_show_at_the_definition():
    with pytest.raises(ValueError, match="built-in"):
        function(name="Upper")(lambda text: text)
    with pytest.raises(TypeError, match="no values of type"):

        @function
        def odd(value: set): ...


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.tsv", "\ufeff1\t茶,x\r\n\r\n2\tb\r\n"),
        ("t.CSV", '1,"茶,x"\n,\n'),
        ("t.json", '\ufeff{"1": "茶,x"}'),
    ],
)
def test_lookup_reads_a_file_again_and_keeps_the_last_good_one(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(lookup, "CHECK_EVERY", -1)
    monkeypatch.setattr(table, "_file_root", tmp_path)
    path = tmp_path / name
    path.write_bytes(content.encode())
    find, _ = bound("lookup", name, VARYING, "none")
    assert [find(name, key, "none") for key in (1, "9", None)] == ["茶,x", "none", "none"]
    path.write_bytes(content.replace("茶", "coffee").encode())
    assert find(name, 1, "none") == "coffee,x"
    path.write_text("1;tea\n")
    assert find(name, 1, "none") == "coffee,x"
