"""Who may call, and what their queries may read."""

import gzip
import socket
from unittest.mock import Mock

import pytest
from aiohttp import web

from sidecar.api.guard import Guard
from sidecar.config.api import Api
from sidecar.config.section import Secret
from tests.support.api import ApiServer, RpcError
from tests.support.server import free_port

TOKEN = {"Authorization": "Bearer s3cret"}
LAN = ("192.0.2.0/24",)


def test_beyond_loopback_it_needs_a_token_or_networks():
    with pytest.raises(ValueError, match="token or allowed_networks"):
        Api(bind="0.0.0.0")


@pytest.mark.parametrize(
    ("options", "peer", "headers", "status"),
    [
        (Api(), "127.0.0.1", {"Host": "localhost:26578", "Origin": "http://localhost:26578"}, 200),
        (Api(), "::1", {"Host": "[::1]:26578"}, 200),
        (Api(), "127.0.0.1", {"Host": "rebound.example:26578"}, 403),
        (Api(), "127.0.0.1", {"Host": "localhost:26578", "Origin": "http://localhost:8000"}, 403),
        (Api(), "127.0.0.1", {"Host": "localhost", "Origin": "null"}, 403),
        (Api(allowed_hosts=("Logs.example",)), "127.0.0.1", {"Host": "logs.example:1"}, 200),
        (Api(allowed_networks=LAN), "192.0.2.7", {}, 200),
        (Api(allowed_networks=LAN), "::ffff:192.0.2.7", {}, 200),
        (Api(allowed_networks=LAN), "198.51.100.7", {}, 403),
        (Api(token=Secret("s3cret")), "198.51.100.7", TOKEN, 200),
        (Api(token=Secret("other")), "198.51.100.7", TOKEN, 401),
        (Api(token=Secret("s3cret")), "127.0.0.1", {}, 401),
        (Api(token=Secret("s3cret"), allowed_networks=LAN), "192.0.2.7", {}, 200),
    ],
)
def test_the_guard(options, peer, headers, status):
    try:
        Guard(options).check(Mock(remote=peer, headers=headers), public=False)
    except web.HTTPException as refusal:
        assert refusal.status == status
    else:
        assert status == 200


def test_both_ports_are_guarded_and_a_reload_changes_them(tmp_path):
    with ApiServer(tmp_path, {"api": {"token": "s3cret", "request_size_limit": "1k"}}) as server:
        for path in "/metrics", "/api/logs", "/v1/overview", "/static/../v1/overview":
            assert server.request("GET", path)[0] in (401, 404)
        assert server.request("POST", "/", b"x", port=server.rpc_port)[0] == 401
        assert [server.request("GET", path)[0] for path in ("/", "/healthz", "/readyz")] == [200] * 3
        assert server.request("GET", "/api/targets", None, TOKEN)[0] == 200
        assert server.request("GET", "/api/targets", None, TOKEN | {"Host": "rebound.example"})[0] == 403
        assert server.request("POST", "/api/send", " " * 2000, TOKEN)[0] == 413
        inflating = gzip.compress(b" " * 100_000), TOKEN | {"Content-Encoding": "gzip"}
        assert server.request("POST", "/api/send", *inflating)[0] == 413

        with socket.create_server(("127.0.0.1", 0)) as taken:
            assert not server.reload({"api": {"port": taken.getsockname()[1]}})
        assert server.request("GET", "/api/targets")[0] == 401

        old, server.api_port = server.api_port, free_port()
        assert server.reload({})
        assert server.json("GET", "/api/targets") == server.rpc("targets") == []
        with pytest.raises(ConnectionRefusedError):
            server.request("GET", "/", port=old)

        server.path.write_text(f"inputs: [{{port: {server.port}}}]")
        assert server.reload()
        with pytest.raises(ConnectionRefusedError):
            server.rpc("targets")
        assert "s3cret" not in server.log()


def test_a_query_reads_only_declared_files(tmp_path):
    for name in "open.json", "private.json":
        (tmp_path / name).write_text('{"k": "from ' + name + '"}\n')
    with ApiServer(tmp_path, {"tables": {"shared": {"path": "open.json"}}}) as server:
        server.rpc("send", "t", [{"a": "k"}])
        for text in [
            "SELECT lookup('private.json', a) AS v FROM t",
            f"SELECT a FROM t(lookup_tsv('{tmp_path}/private.json', a) = 'x')",
            "SELECT lookup('private' || '.json', a) AS v FROM t",
            "SELECT lookup('x/../open.json', a) AS v FROM t",
            "SELECT lookup(a, a) AS v FROM t",
            "SELECT a FROM t.std:unique(lookup('private.json', a))",
            "SELECT (SELECT max(lookup('private.json', b)) FROM u.win:length(1)) AS v FROM t",
            "SELECT x.a FROM pattern [every x=t(lookup('private.json', a) = 'x')]",
            "SELECT lookup('${target}.json', a) AS v FROM ${target}",
        ]:
            with pytest.raises(RpcError, match="only the files under tables"):
                server.rpc("register", "q", None, text)
            preview = server.json("POST", "/v1/preview", {"sql": text})["outcome"]
            assert "only the files under tables" in preview["mistake"]["message"]
        for text in [
            "SELECT * FROM dfs.`private.json`",
            "SELECT p.k FROM t JOIN dfs.`private.json` p ON t.a = p.k",
            "read(file('private.json')) -> transform $.k",
        ]:
            with pytest.raises(RpcError, match="ClientError"):
                server.rpc("register", "q", None, text)
            assert server.json("POST", "/v1/preview", {"sql": text})["outcome"]["mistake"]

        server.rpc("register", "q", None, "SELECT lookup('./open.json', a) AS v FROM t")
        server.rpc("send", "t", [{"a": "k"}])
        assert server.rpc("event", "q")[0][1] == {"v": "from open.json"}
        assert server.reload({})
        assert server.rpc("queries")[0]["suspended"]
        with pytest.raises(RpcError, match="only the files under tables"):
            server.rpc("resume", "q")
