"""`sidecar queries`, `tap` and `top`."""

import json
import subprocess
import sys

import yaml

from tests.support.api import ApiServer
from tests.support.pipeline import sidecar
from tests.support.server import free_port, wait_until

PAIRS = "SELECT sum(a) AS n, '日本 ${env:HOME}' AS note\nFROM t.win:length_batch(2)"


def test_queries_are_added_replaced_and_exported(tmp_path):
    with ApiServer(tmp_path, {"queries": {"own": {"sql": "SELECT b FROM u"}}}) as server:

        def queries(*arguments):
            return sidecar("queries", *arguments, "--url", server.url)

        assert queries("add", "pairs", "SELECT a FROM t").exit_code == 0
        assert "already exists" in queries("add", "pairs", PAIRS).stderr
        assert queries("add", "pairs", PAIRS, "--replace", "--tag", "data.pairs").exit_code == 0
        server.rpc("send", "t", [{"a": 1}])
        assert "line 1, column" in queries("add", "pairs", "SELECT FROM", "--replace").stderr
        assert (
            queries("add", "idle", "SELECT a\nFROM t").exit_code == queries("suspend", "idle").exit_code == 0
        )
        assert [line.split()[:3] for line in queries("list").stdout.splitlines()[1:]] == [
            ["idle", "api", "suspended"],
            ["own", "config", "running"],
            ["pairs", "api", "running"],
        ]
        assert "sidecar.yaml" in queries("remove", "own").stderr
        assert queries("remove", "unknown").exit_code == 1
        bad_option = {"name": "q", "query": {"sql": "SELECT a FROM t", "retention": "soon"}}
        assert "duration" in server.json("POST", "/v1/save", bad_option, status=400)["message"]

        exported = queries("export").stdout
        assert "#  idle:" in exported
        assert server.reload(yaml.safe_load(exported))
        server.rpc("send", "t", [{"a": 2}])
        assert server.rpc("event", "pairs")[0][1] == {"n": 3, "note": "日本 ${env:HOME}"}
        assert "sidecar.yaml" in queries("remove", "pairs").stderr


def test_tap_prints_matching_records_and_results(tmp_path):
    with ApiServer(tmp_path, {"queries": {"q": {"sql": "SELECT a FROM t"}}}) as server:
        command = [sys.executable, "-m", "sidecar", "tap", "t query.*", "-n", "2", "--url", server.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tap:
            assert tap.stderr.readline().startswith("Watching")
            server.send("other", [{"a": 0}])
            server.send("t", [{"a": "\x1b[2J\x9b"}], at=1_700_000_000.5)
            printed = tap.communicate(timeout=20)[0]
    record, result = map(json.loads, printed.splitlines())
    assert record == {"time": 1_700_000_000.5, "tag": "t", "record": {"a": "\x1b[2J\x9b"}}
    assert (result["tag"], result["query"], result["record"]) == ("query.q", "q", record["record"])
    assert printed.replace("\n", "").isprintable()


def test_top_names_a_misspelt_field_an_unmatched_tag_and_a_dead_output(tmp_path, monkeypatch):
    (tmp_path / "blocked").write_text("a file, where the output needs a folder")
    config = {
        "api": {"token": "s3cret", "allowed_networks": ["192.0.2.0/24"]},
        "routes": [{"match": "query.**", "outputs": ["archive"]}],
        "outputs": {"archive": {"type": "file", "path": "blocked/out.log"}},
        "targets": {"www": {"fields": {"pth": "string"}}},
        "queries": {
            "fine": {"sql": "SELECT status, user.id, user_agent FROM www"},
            "skips": {"sql": "SELECT stauts FROM www"},
            "nulls": {"sql": "SELECT pth FROM www"},
            "starved": {"sql": "SELECT a FROM orders"},
        },
    }
    with ApiServer(tmp_path, config) as server:
        assert "SIDECAR_TOKEN" in sidecar("top", "--url", server.url).stderr
        monkeypatch.setenv("SIDECAR_TOKEN", "s3cret")
        server.send("www", [{"status": 200, "path": "/", "user": {"id": 1}, "user-agent": "curl"}])
        server.send("order", [{"a": 1}])
        server.send("[red]\x1b[2J", [{"a": 1}])
        server.request("POST", "/api/send", '["wwww", [{}]]', {"Authorization": "Bearer s3cret"})
        wait_until(lambda: "output archive failed" in server.log())
        shown = sidecar("top", "--interval", "0.5", "--url", server.url).stdout
    assert "Output archive is failing" in shown
    assert "Tag order is dropped: it matches no route" in shown
    assert "Did you mean the target orders?" in shown
    assert "skips every record: none has the field stauts. Did you mean status?" in shown
    assert "reads pth, which no sampled record of www has. Did you mean path?" in shown
    assert "target wwww were dropped: no query reads it. Did you mean www?" in shown
    assert "Query fine" not in shown
    assert r"[red]\u001b[2J" in shown


def test_an_absent_server_is_explained():
    assert "cannot reach" in sidecar("queries", "list", "--url", f"127.0.0.1:{free_port()}").stderr


def test_a_wrong_url_is_explained(tmp_path):
    with ApiServer(tmp_path) as server:
        assert "not the RPC port" in sidecar("top", "--url", f"127.0.0.1:{server.rpc_port}").stderr
    assert "is not a sidecar's API" in sidecar("top", "--url", "127.0.0.1:port").stderr
