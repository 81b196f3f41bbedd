from pathlib import Path

import pytest

from tests.support.pipeline import sidecar

CONF = Path(__file__).parents[2] / "conf"
EXAMPLES = sorted(path for path in CONF.glob("*.yaml") if ".test." not in path.name)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_each_example_is_valid_and_passes_its_own_tests(example):
    checked = sidecar("check", example)
    assert (checked.exit_code, checked.stderr) == (0, "")
    tested = sidecar("test", example.with_suffix(".test.yaml"))
    assert tested.exit_code == 0, tested.output
    assert sidecar("explain", example).exit_code == 0


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sql = "SELECT k, avg(x) AS mean FROM t.win:time_batch(10 sec, 0L) GROUP BY k"
    Path("c.yaml").write_text(f"queries: {{means: {{sql: '{sql}'}}}}")

    def run(rest):
        events = (
            "[{at: 1s, tag: t, record: {k: a, x: 1}}, {tag: t, record: {k: b, x: 2}}, {tag: u, record: {}}]"
        )
        Path("c.test.yaml").write_text(f"tests:\n  - name: averages\n    events: {events}\n    {rest}")
        return sidecar("test", ".")

    return run


def test_a_failure_shows_the_differing_column(run):
    result = run("expect: [{query: means, rows: [{k: b, mean: 3}, {k: a, mean: 1}]}]")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "FAIL c.test.yaml:2 averages",
        "     means: expected 2 row(s), got 2",
        '     - {"k": "b", "mean": 3}',
        '     + {"k": "b", "mean": 2.0}  at 2026-01-01T00:00:10.000Z  tag query.means',
        "         mean: expected 3, got 2.0",
        "     dropped 1 record: reason unrouted, tag u",
        "0 passed, 1 failed",
    ]


ROWS = "rows: [{k: b, mean: 2}, {k: a, mean: 1}]"


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        (f"expect: [{{query: means, at: '2026-01-01T00:00:10Z', {ROWS}}}]", "1 passed"),
        (f"start: 2020-05-05T00:00:05Z\n    expect: [{{query: means, at: 5s, {ROWS}}}]", "1 passed"),
        (f"expect: [{{query: means, at: 9s, {ROWS}}}]", "(time): expected"),
        (f"expect: [{{query: means, tag: x, {ROWS}}}]", "(tag): expected"),
        (f"ordered: true\n    expect: [{{query: means, {ROWS}}}]", 'k: expected "b", got "a"'),
        (
            "tolerance: 0.01\n    expect: [{query: means, rows: [{k: b, mean: 2.001}, {k: a, mean: 1}]}]",
            "1 passed",
        ),
        ("expect: [{query: means, rows: [{k: b, mean: 2}, {k: a, mean: true}]}]", "expected true, got 1.0"),
        ("expect: [{query: means, rows: []}]", "expected 0 row(s), got 2"),
        ("until: 5s\n    expect: [{query: means, rows: []}]", "1 passed"),
        ("expect: [{query: mean, rows: []}]", 'did you mean "means"?'),
        ("expect: []", "c.test.yaml:4:5"),
        ("expct: []", 'did you mean "expect"?'),
    ],
)
def test_verdicts(run, rest, said):
    result = run(rest)
    assert said in result.stdout
    assert result.exit_code == (said != "1 passed")
