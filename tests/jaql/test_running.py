import pytest

from sidecar.language.errors import QueryError
from sidecar.language.plan import Settings
from sidecar.language.planner import plan_query
from tests.support.pipeline import replay

EVENTS = [
    (1000 * second, "www", {"path": path, "status": status, "tags": [path, {"status": status}]})
    for second, path, status in [
        (1, "/a", 500),
        (2, "/b", 503),
        (3, "/b", 500),
        (4, "/a", 200),
        (11, "/a", 500),
    ]
]
TEAMS = {"teams": [{"path": "/a", "team": "red"}]}


def run(text):
    config = {"queries": {"q": {"sql": text}}, "tables": {"teams": {"path": "teams.csv"}}}
    return [(time, row) for time, _, row in replay(config, EVENTS, tables=TEAMS)]


def test_a_window_is_grouped_filtered_and_ranked():
    text = """www -> filter $.status >= 500 -> window tumbling(second, 10)
        -> group by $path = $.path into { $path, errors: count($), until: window_end() }
        -> filter $.errors > 0 -> top 1 by [$.errors desc]"""
    assert run(text) == [
        (10_000, {"path": "/b", "errors": 2, "until": "1970-01-01T00:00:10.000Z"}),
        (20_000, {"path": "/a", "errors": 1, "until": "1970-01-01T00:00:20.000Z"}),
    ]


def test_windows_chain():
    text = "www -> window 10 sec -> group into { n: count($) } -> window 1 min -> group into max($[*].n)"
    assert run(text) == [(60_000, {"value": 4})]


def test_a_bare_value_becomes_a_record():
    assert run("www -> filter $.status == 200 -> expand $.tags") == [
        (4000, {"value": "/a"}),
        (4000, {"status": 200}),
    ]


def test_a_target_joins_a_table():
    text = """join preserve w in www, t in teams where w.path == t.path into { t.team }
        -> window 1 min -> group by team = $.team into { team, n: count($) }"""
    assert run(text) == [(60_000, {"team": "red", "n": 3}), (60_000, {"team": None, "n": 2})]


def test_only_the_fields_in_use_are_read():
    plan = plan_query("www -> transform { $.*, p: $.path } -> window 1 min -> group by $k = $.p into { $k }")
    assert [leaf.path for leaf in plan.streams[0].reads] == [("path",)]


@pytest.mark.parametrize(
    ("text", "dialect"),
    [
        ("// errors\nwww\n -> filter $.a > 1", "jaql"),
        ("$w = www; $w -> transform { $.a }", "jaql"),
        ("/* a -> b */ select a from www where a = '->'", "epl"),
        ("select(a) from www", "epl"),
        ("select w.a, t.b from www w join teams t on w.a = t.a", "sql"),
    ],
)
def test_the_dialect_is_recognised(text, dialect):
    assert plan_query(text, None, Settings(tables=frozenset({"teams"}))).dialect == dialect


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("www -> group into count($)", "must follow a window"),
        ("www -> sort by [$.a]", "must follow a window"),
        ("www -> write(hdfs('x'))", "has no write"),
        ("read(hdfs('x')) -> top 1", "starts with a target"),
        ("www -> filter $.a; www -> filter $.b", "one pipeline"),
        ("selct * from pattern [a -> b]", 'did you mean "SELECT"'),
    ],
)
def test_what_cannot_run_on_a_stream_is_refused(text, message):
    with pytest.raises(QueryError, match=message):
        plan_query(text)
