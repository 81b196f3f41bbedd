"""Norikra's calls, through a real server."""

import time

import msgpack
import pytest

from tests.support.api import ApiServer, RpcError
from tests.support.server import wait_until

OWN = {"queries": {"own": {"sql": "SELECT a FROM mine"}}, "targets": {"typed": {"fields": {"a": "integer"}}}}
MSGPACK = {"Content-Type": "application/x-msgpack"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("norikra"), OWN) as running:
        yield running


def rows(timed):
    return [row for _, row in timed]


def test_a_target_from_open_to_close(server):
    assert server.rpc("open", "life", {"path": "string", "status": "long"}, True) is True
    assert server.rpc("open", "life", None, True) is False
    assert server.rpc("reserve", "life", "size", "double") is True
    assert server.rpc("reserve", "life", "size", "float") is False
    assert server.rpc("register", "life.q", None, "SELECT user.id FROM life") is True
    assert server.rpc("send", "life", [{"user": {"id": 1, "roles": ["a"]}}, {"user": {"id": 2}}]) is False
    assert [tuple(field.values()) for field in server.rpc("fields", "life")] == [
        ("path", "string", False, False),
        ("size", "float", True, False),
        ("status", "integer", False, False),
        ("user", "hash", False, False),
        ("user.id", "integer", False, False),
        ("user.roles", "array", True, False),
        ("user.roles.$0", "string", True, False),
    ]
    assert server.rpc("modify", "life", False) is False
    assert {"name": "life", "auto_field": False} in server.rpc("targets")
    assert [field["name"] for field in server.rpc("fields", "life")] == ["path", "size", "status", "user.id"]
    assert server.rpc("close", "life") is True
    assert server.rpc("close", "life") is False
    assert "life.q" not in [query["name"] for query in server.rpc("queries")]
    assert server.rpc("see", "life.q") == []
    with pytest.raises(RpcError, match="Norikra::RPC::ServerError"):
        server.rpc("fields", "life")


def test_see_leaves_rows_and_event_and_sweep_take_them(server):
    server.rpc("register", "plain", None, "SELECT a FROM pool")
    server.rpc("register", "grouped", "g", "SELECT a * 2 AS b FROM pool")
    server.rpc("send", "pool", [{"a": 1}, "no record", {"a": 2}])
    [[at, first], _] = server.rpc("see", "plain")
    assert (type(at), first) == (int, {"a": 1})
    assert abs(at - time.time()) < 60
    assert {name: rows(found) for name, found in server.rpc("sweep", "g").items()} == {
        "grouped": [{"b": 2}, {"b": 4}]
    }
    assert server.rpc("sweep", "g") == {}
    assert rows(server.rpc("event", "plain")) == [{"a": 1}, {"a": 2}]
    assert server.rpc("event", "plain") == server.rpc("event", "unknown") == []


def test_a_suspended_query_is_listed_but_gets_nothing(server):
    text = "SELECT a\n  FROM nap "
    server.rpc("register", "nap", None, text)
    server.rpc("send", "nap", [{"a": 1}])
    assert (server.rpc("suspend", "nap"), server.rpc("suspend", "nap")) == (True, False)
    listed = {"name": "nap", "group": None, "expression": text, "targets": ["nap"], "suspended": True}
    assert listed in server.rpc("queries")
    assert "nap" not in [query["name"] for query in server.json("GET", "/api/queries")]
    server.rpc("send", "nap", [{"a": 2}])
    assert (server.rpc("resume", "nap"), server.rpc("resume", "nap")) == (True, False)
    server.rpc("send", "nap", [{"a": 3}])
    assert rows(server.rpc("event", "nap")) == [{"a": 3}]
    assert (server.rpc("deregister", "nap"), server.rpc("deregister", "nap")) == (True, False)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("register", "q", None, "SELECT a FROM t.win:time_bach(1)"), 'column 17.*"win:time_batch"'),
        (("register", "q", "LOOPBACK(t)", "SELECT a FROM t"), "circulate"),
        (("register", "", None, "SELECT a FROM t"), "printable"),
        (("register", "q", None, "x" * 100_001), "100,000 characters"),
        (("register", "own", None, "SELECT a FROM t"), r"sidecar\.yaml as queries\.own"),
        (("deregister", "own"), r"sidecar\.yaml as queries\.own"),
        (("suspend", "own"), r"sidecar\.yaml as queries\.own"),
        (("close", "mine"), r"sidecar\.yaml as queries\.own"),
        (("close", "typed"), r"sidecar\.yaml"),
        (("open", "a.b", None, True), "invalid target name"),
        (("open", "t", {"a": "date"}, True), "invalid field type"),
        (("modify", "unknown", True), "not found"),
        (("fields",), "needs the argument target"),
        (("fields", "a", "b"), "takes 1"),
        (("fields", 3), "Expected `str`"),
        (("send", "t", {"a": 1}), "array of records"),
        (("send", None, []), "target's name"),
        (("_send_rest",), "no method"),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_a_refused_call_says_why_and_changes_nothing(server, call, cause):
    before = server.rpc("queries"), server.rpc("targets")
    with pytest.raises(RpcError, match=f"Norikra::RPC::ClientError: .*{cause}"):
        server.rpc(*call)
    assert (server.rpc("queries"), server.rpc("targets")) == before


def test_http_faults_get_norikras_statuses(server):
    def status(*request):
        return server.request(*request, port=server.rpc_port)[0]

    assert server.request("GET", "/", port=server.rpc_port) == (200, b"Norikra alive!")
    assert status("PUT", "/", b"x", MSGPACK) == 405
    assert status("POST", "/", b"x", {"Content-Type": "text/plain"}) == 400
    assert status("POST", "/", b"", MSGPACK) == 411
    assert status("POST", "/", msgpack.packb([0, 1, "targets", []])[:-1], MSGPACK) == 400
    assert status("POST", "/", b"\x94\x00\x01\xa4send\x92\xa1t" + b"\x91" * 100_000 + b"\x01", MSGPACK) < 500


def test_rubys_binary_strings_are_text(server):
    assert server.rpc(b"register", b"binary", None, b"SELECT a FROM binary_t")
    server.rpc("send", b"binary_t", [{b"a": "日本".encode()}])
    assert rows(server.rpc("event", "binary")) == [{"a": "日本"}]


def test_a_large_send_arrives_whole_and_in_order(server):
    server.rpc(
        "register", "large", None, "SELECT count(*) AS n, last(a) AS z FROM large.win:length_batch(25000)"
    )
    server.rpc("send", "large", [{"a": a} for a in range(25_000)])
    assert rows(server.rpc("event", "large")) == [{"n": 25_000, "z": 24_999}]


def test_the_json_api(server):
    assert server.json("POST", "/api/open", {"target": "js"}) == {"result": True}
    assert {"name": "js", "auto_field": False} in server.json("GET", "/api/targets")
    assert server.json("POST", "/api/register", ["js", "j", "SELECT a FROM js"]) == {"result": True}
    assert server.json("POST", "/api/send", {"target": "js", "events": [{"a": 1, "b": 10**30}]}) == {
        "result": False
    }
    assert rows(server.json("GET", "/api/see", {"query_name": "js"})) == [{"a": 1}]
    assert rows(server.json("POST", "/api/sweep", {"query_group": "j"})["js"]) == [{"a": 1}]
    refusal = server.json("POST", "/api/register", ["js", None, "SELECT a FROM js"], status=400)
    assert refusal == {"error": "Norikra::ClientError", "message": "query name 'js' already exists"}
    assert server.request("POST", "/api/open", "{")[0] == 400
    assert server.request("GET", "/api/event")[0] == 405
    assert server.json("GET", "/api/engine_statistics")["input_events"] > 0
    assert ["info", "query js is registered through the API"] in [line[1:] for line in server.rpc("logs")]


def test_what_was_answered_outlasts_a_crash_and_a_reload(tmp_path):
    with ApiServer(tmp_path) as server:
        server.rpc("open", "t", {"a": "integer"}, False)
        server.rpc("register", "sum", None, "SELECT sum(a) AS n FROM t.win:length_batch(2)")
        server.rpc("register", "idle", None, "SELECT a FROM t")
        server.rpc("suspend", "idle")
        server.rpc("send", "t", [{"a": 1}, {"a": 2}])
        assert rows(server.rpc("event", "sum")) == [{"n": 3}]
        server.rpc("send", "t", [{"a": 10}, {"a": 20}, {"a": 100}])
        before = server.rpc("queries"), server.rpc("targets")
        server.kill()
        server.start()
        assert server.reload()
        assert (server.rpc("queries"), server.rpc("targets")) == before
        server.rpc("send", "t", [{"a": 200}])
        assert rows(server.rpc("event", "sum")) == [{"n": 30}, {"n": 300}]
        assert server.stop() == 0


def test_send_is_refused_while_input_is_paused(tmp_path):
    (tmp_path / "blocked").write_text("a file, where the output needs a folder")
    config = {
        "limits": {"queue_disk": "1k"},
        "routes": [{"match": "query.**", "outputs": ["out"]}],
        "outputs": {"out": {"type": "file", "path": "blocked/out.log"}},
        "queries": {"all": {"sql": "SELECT a FROM t"}},
    }
    with ApiServer(tmp_path, config) as server:
        assert server.request("GET", "/readyz") == (200, b"ready\n")
        server.rpc("send", "t", [{"a": a} for a in range(1000)])
        wait_until(lambda: server.request("GET", "/readyz")[0] == 503)
        assert server.request("GET", "/healthz")[0] == 200
        with pytest.raises(RpcError, match="Norikra::RPC::ServiceUnavailableError"):
            server.rpc("send", "t", [{"a": 1}])
        server.json("POST", "/api/send", ["t", [{"a": 1}]], status=503)


def test_no_json_argument_is_passed_over(server):
    def refusal(path, arguments):
        return server.json("POST", path, arguments, status=400)["message"]

    query = {"query_name": "typo", "expression": "SELECT a FROM typos"}
    assert "no argument group; it takes query_name, query_group" in refusal(
        "/api/register", query | {"group": "g"}
    )
    assert "takes 2 argument(s)" in refusal("/api/send", ["typos", [{"a": 1}], [{"a": 2}]])
    assert "must be an object" in refusal("/api/sweep?query_group=g", [])
    server.json("POST", "/api/register?query_group=typos", query)
    server.json("POST", "/api/send?target=typos", {"events": [{"a": 3}]})
    assert [row for _, row in server.json("POST", "/api/sweep", ["typos"])["typo"]] == [{"a": 3}]
