import json

import pytest

from sidecar.config.api import Api
from sidecar.config.load import ConfigError, load_config

CLEAN = """\
api:
routes:
  - {match: event.**, remove_tag_prefix: event, target: ${tag}}
  - match: data.**
    outputs: trash
targets:
  www:
queries:
  q:
    tag: data.q
    sql: |
      SELECT path
      FROM www WHERE name = '検索'
outputs:
  trash: {type: null}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **options):
        (tmp_path / "c.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config("c.yaml", **options)

    return load


@pytest.fixture
def faults(load):
    def faults(text, **options):
        with pytest.raises(ConfigError) as caught:
            load(text, **options)
        return caught.value.faults

    return faults


def test_short_forms(load):
    loaded = load(CLEAN)
    assert loaded.config.api == Api()
    assert [(route.target, route.outputs) for route in loaded.rules.routes] == [
        ("${tag}", ()),
        (None, ("trash",)),
    ]
    assert loaded.outputs["trash"][0].__name__ == "NullOutput"
    assert list(loaded.rules.targets) == ["www"]


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "{}", "inputs:\nqueries:\noutputs:\n", "api: null"])
def test_every_key_is_optional(load, text):
    config = load(text).config
    assert (config.api, config.inputs[0].port) == (None, 24225)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_windows_saves_them(load, encoding, newline):
    assert load(CLEAN.replace("\n", newline).encode(encoding)).config == load(CLEAN).config


@pytest.mark.parametrize(
    "options", [{}, {"ensure_ascii": False}, {"indent": "\t"}, {"separators": (",", ":")}]
)
def test_json_is_a_config(load, options):
    sql = "SELECT a FROM t WHERE b = '\U0001f600 \x7f\x85\u2028 \\ud83d\\ude00'"
    assert (
        load(json.dumps({"api": {}, "queries": {"q": {"sql": sql}}}, **options)).rules.queries["q"].sql == sql
    )


def test_the_expected_type_decides_what_a_scalar_means(load):
    config = load("api: {port: '8080'}\nqueries:\n  404: {sql: SELECT a FROM t, tag: 1.10, group: no}").config
    assert (config.api.port, config.queries["404"].tag, config.queries["404"].group) == (8080, "1.10", "no")


def test_merge_keys(load):
    text = "api:\nqueries:\n  a: &base {sql: SELECT a FROM t, group: g}\n  b: {<<: *base, group: h}"
    assert [(q.sql, q.group) for q in load(text).rules.queries.values()] == [
        ("SELECT a FROM t", g) for g in "gh"
    ]


def test_all_faults_show_at_once_in_the_order_of_the_file(faults):
    text = """\
querys: {}
api: {port: many}
routes:
  - {match: a, ouputs: [x]}
targets:
  www: {fields: {status: integr}}
queries:
  q: {sql: SELECT a FROM t, retention: 5 minuts}
  q: {sql: SELECT b FROM t}
outputs:
  x: {type: file, pth: out.log}
  y: {type: elasticsaerch}
"""
    assert faults(text) == [
        'c.yaml:1:1: unknown key "querys"; did you mean "queries"?',
        'c.yaml:2:13: api.port: expected an integer, but found "many"',
        'c.yaml:4:16: routes[0]: unknown key "ouputs"; did you mean "outputs"?',
        "c.yaml:6:26: targets.www.fields.status: expected one of string, integer, float, boolean, "
        'int, long, double, bool, but found "integr"; did you mean "integer"?',
        'c.yaml:8:40: queries.q.retention: "minuts" is not a unit of time; did you mean "minutes"?',
        'c.yaml:9:3: queries: "q" is given twice, first on line 8',
        'c.yaml:11:19: outputs.x: unknown key "pth"; did you mean "path"?',
        'c.yaml:12:13: outputs.y.type: unknown output type "elasticsaerch"; did you mean "elasticsearch"?',
    ]


@pytest.mark.parametrize(
    "written",
    [
        "|\n      SELECT a\n\n        FROM t.win:time_bach(1 sec)",
        ">-  # folded\n      SELECT a\n      FROM t.win:time_bach(1 sec)",
        "SELECT '検索'\n      FROM t.win:time_bach(1 sec)",
        '"SELECT a\\nFROM t.win:time_bach(1 sec)"',
    ],
)
def test_a_query_fault_stands_at_its_place_in_the_file(faults, written):
    text = f"queries:\n  q:\n    sql: {written}\n"
    [fault] = faults(text)
    _, line, column, _ = fault.split(":", 3)
    message, quoted, caret = fault.split("\n")
    assert 'time_batch"?' in message
    pointed_at = quoted[caret.index("^") - 2 * quoted.count("検") :]
    assert "time_bach" in pointed_at
    assert text.split("\n")[int(line) - 1][int(column) - 1 :].rstrip('"') == pointed_at


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("routes:\n  - match: **\n", 2, "in quotes"),
        ("api:\n\tport: 1\n", 2, "not tabs"),
        ("api: {}\n---\napi: {}\n", 2, "another document"),
        ("api:\n  port:8080\n", 2, "expected keys and values"),
        ("api: {port: 70000}", 1, "<= 65535"),
        ("state_dir: !secret x", 1, "YAML tag !secret"),
        ("routes:\n  - match:\xa0a\n    target: t", 3, "line 2 has a wide or no-break space"),
        ("routes:\n  - match: a\n    target: t\n    remove_tag_prefix:", 4, "found nothing"),
        ("state_dir:", 1, "found nothing"),
        ("state_dir: ${env:NO_SUCH_VARIABLE}", 1, "NO_SUCH_VARIABLE is not set"),
        ("routes:\n  - match: a\n    target: t\n    include: a, b", 4, "brackets"),
        ("routes:\n  - match: a", 2, "needs a target, outputs or both"),
        ("routes:\n  - {match: a, target: a.b}", 2, '"a_b"'),
        ("routes:\n  - {match: a, target: '${tga}'}", 2, "unknown placeholder"),
        ("routes:\n  - {match: a, outputs: [fil]}\noutputs: {file: {type: stdout}}", 2, 'mean "file"'),
        ("routes:\n  - {match: a.**, target: t}\n  - {match: a.b, target: u}", 3, "can never match"),
        ("queries:\n  q: {sql: SELECT a FROM t}", 2, "no route matches the tag query.q"),
        ("queries:\n  q: {sql: SELECT a FROM t, group: LOOPBACK(u)}", 2, 'no query reads the target "u"'),
        ("queries:\n  q: {sql: SELECT a FROM t, group: LOOPBACK()}", 2, "neither LOOPBACK"),
        ("queries:\n  q: {sql: SELECT a FROM t, group: LOOPBACK(t)}", 2, "query q -> target t -> query q"),
        ("queries:\n  q: {sql: SELECT a FROM t, targets: a*}", 2, "has no ${target}"),
        ("queries:\n  q: {sql: SELECT a FROM t}\nroutes: [{match: '**', target: t}]", 2, "routes[0]"),
        ("queries:\n  q: {sql: SELECT host FROM t, tag: '${record.hots}'}", 2, 'did you mean "host"'),
        ("routes:\n  - {match: a.*, remove_tag_prefix: a, target: t}", 2, "changes only ${tag}"),
        ("queries:\n  q: {sql: SELECT a INTO nowhere FROM t}", 2, "INTO nowhere names neither"),
        ("outputs:\n  ../x: {type: stdout}", 2, "an output's name"),
        ("a: " + "[" * 200, 1, "nested over"),
        (b"api:\nstate_dir: caf\xe9\n", 2, "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_name_line_and_cause(faults, text, line, cause):
    [fault] = faults(text)
    assert fault.startswith(f"c.yaml:{line}:")
    assert cause in fault


def test_environment_and_files(load, tmp_path, monkeypatch):
    monkeypatch.setenv("PORT", "2000")
    monkeypatch.setenv("FOLDER", str(tmp_path))
    (tmp_path / "secret").write_text("0123 #x\n")
    loaded = load(
        "api: {port: ${env:PORT}, rpc_port: ${env:UNSET_PORT:-3000}}\n"
        "state_dir: $${env:PORT}\n"
        "outputs: {es: {type: elasticsearch, user: u, password: ${file:${env:FOLDER}/secret}}}"
    )
    assert (loaded.config.api.port, loaded.config.api.rpc_port) == (2000, 3000)
    assert loaded.config.state_dir == "${env:PORT}"
    assert loaded.outputs["es"][1].password.reveal() == "0123 #x"
    assert "0123" not in repr(loaded)


@pytest.mark.parametrize(
    "text",
    [
        "api: {port: ${env:TOKEN}}",
        "limits: {queue_disk: ${env:TOKEN}}",
        "outputs: {es: {type: elasticsearch, pasword: Hunter2}}",
        "outputs: {es: {type: elasticsearch, password:Hunter2}}",
        "outputs: {es: {type: elasticsearch, password: 'Hunter2}}",
    ],
)
def test_faults_show_no_secret(faults, monkeypatch, text):
    monkeypatch.setenv("TOKEN", "Hunter2")
    assert "hunter2" not in str(faults(text)).lower()


def test_offline_commands_need_neither_secrets_nor_a_way_out(load, faults):
    text = "queries: {q: {sql: SELECT a FROM t}}\n"
    text += "outputs: {es: {type: elasticsearch, password: ${env:UNSET_KEY}}}"
    assert len(faults(text)) == 2
    assert load(text, serving=False).rules.outputs == ("es",)


def test_likely_slips_are_warnings(load):
    loaded = load("""
routes:
  - {match: a, target: t}
  - {match: event.**, remove_tag_prefix: Event, target: ${tag}, exclude: [user.password, token\xa0]}
outputs: {x: {type: stdout}}
""")
    places = [warning.split(": ")[1] for warning in loaded.warnings]
    assert places == ["routes[0]", "routes[1].remove_tag_prefix", "routes[1].exclude", "outputs.x"]
    assert loaded.rules.routes[1].exclude == ("user.password", "token")
