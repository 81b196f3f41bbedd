"""What every bundled output owes, checked against a destination of its own kind."""

import ast
import base64
import json
import re
import socket
import socketserver
import threading
import urllib.request
from contextlib import ExitStack, suppress
from importlib.metadata import distribution
from pathlib import Path

import msgpack
import msgspec
import pytest

from sidecar.outputs.contract import Parcel
from sidecar.outputs.driver import OutputDriver
from sidecar.outputs.registry import find_output
from tests.support.server import free_port
from tests.support.web_server import WebServer, bulk_reply

ROOT = Path(__file__).parents[2]
BUNDLED = sorted(distribution("fluent-sidecar").entry_points.select(group="sidecar.outputs").names)
every_output = pytest.mark.parametrize("kind", BUNDLED)


class Destinations:
    """Each method gives an output's options, and a function that lists the `n` of the rows that arrived."""

    def __init__(self, stack, folder, capture):
        self.stack, self.folder, self.capture = stack, folder, capture
        self.is_down = False

    def null(self):
        return {}, None

    def stdout(self):
        return {"format": "json"}, lambda: [
            json.loads(line)["n"] for line in self.capture.readouterr().out.splitlines()
        ]

    def file(self):
        path = self.folder / "out/rows"
        return {"path": "out/rows", "format": "json"}, lambda: [
            json.loads(line)["n"] for line in path.read_bytes().splitlines()
        ]

    def _web(self, answer):
        taken = []

        def answer_if_up(request):
            if self.is_down:
                return 503
            taken.extend(line["n"] for line in request.lines if "n" in line)
            return answer(request)

        return self.stack.enter_context(WebServer(answer_if_up)).url, lambda: taken

    def http(self):
        url, arrived = self._web(lambda request: 200)
        return {"endpoint": url}, arrived

    def elasticsearch(self):
        url, arrived = self._web(bulk_reply)
        return {"hosts": [url]}, arrived

    def prometheus(self):
        port = free_port()

        def arrived():
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                return sorted({int(n) for n in re.findall(r'\bn="(\d+)"', reply.read().decode())})

        return {"port": port, "labels": ["n"]}, arrived

    def forward(self):
        taken = []

        def serve(connection, *_):
            with connection.makefile("rb", buffering=0) as stream, suppress(ConnectionError):
                for _, entries, options in msgpack.Unpacker(stream):
                    if self.is_down:
                        return
                    (
                        unpacker := msgpack.Unpacker(raw=True, object_pairs_hook=list, strict_map_key=False)
                    ).feed(entries)
                    taken.extend(value for _, pairs in unpacker for key, value in pairs if key == b"n")
                    connection.sendall(msgpack.packb({"ack": options["chunk"]}))

        server = self.stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.stack.callback(server.shutdown)
        return {"servers": [{"host": "127.0.0.1", "port": server.server_address[1]}]}, lambda: taken


@pytest.fixture
def destinations(tmp_path, capfd):
    with ExitStack() as stack:
        yield Destinations(stack, tmp_path, capfd)


def rows(*numbers):
    return [{"n": n, "value": 0.5} for n in numbers]


@every_output
def test_constructing_touches_nothing(kind, destinations, tmp_path, monkeypatch):
    options, _ = getattr(destinations, kind)()
    monkeypatch.setattr(socket, "socket", None)
    OutputDriver(kind, options, tmp_path)
    assert list(tmp_path.iterdir()) == []


@every_output
def test_an_unknown_option_is_refused(kind, destinations, tmp_path):
    options, _ = getattr(destinations, kind)()
    with pytest.raises(msgspec.ValidationError, match="misspelt"):
        OutputDriver(kind, options | {"misspelt": 1}, tmp_path)


@every_output
def test_rows_arrive_in_order(kind, destinations, tmp_path):
    options, arrived = getattr(destinations, kind)()
    with OutputDriver(kind, options, tmp_path) as driver:
        driver.tick()
        results = driver.parcel("a", rows(0, 1), query="q", keys=["0", "1"], group_columns=("n",))
        assert driver.write(results, driver.parcel("b.c", rows(2))) == []
        driver.tick()
        assert driver.send("a", rows(*range(3, 3000))) == []
        assert not arrived or arrived() == list(range(3000))


@every_output
def test_untidy_records_neither_fail_nor_vanish(kind, destinations, tmp_path):
    options, arrived = getattr(destinations, kind)()
    deep = {}
    for _ in range(15):
        deep = {"in": [deep]}
    values = [
        b"\xff\xfe",
        float("nan"),
        {1: 2, b"k": None},
        msgpack.ExtType(9, b"x"),
        2**64 - 1,
        deep,
        '"\n\\',
        "",
    ]
    packed = [msgpack.packb(value) for value in values] + [b"\xa2\xff\xfe", b"\x81\x80\x01"]
    head = b"\x92" + msgpack.packb(msgpack.ExtType(0, (1767225600).to_bytes(4) + bytes(4)))
    entries = [head + b"\x83\xa1n%c\xa1v\x01\xc4\x01x" % n + value for n, value in enumerate(packed)]
    with OutputDriver(kind, options, tmp_path) as driver:
        assert driver.write(Parcel('odd\t"tag/é', len(entries), b"".join(entries))) == []
        assert not arrived or arrived() == list(range(len(entries)))


@every_output
def test_a_restart_may_repeat_parcels_but_loses_none(kind, destinations, tmp_path):
    options, arrived = getattr(destinations, kind)()
    with OutputDriver(kind, options, tmp_path) as driver:
        parcels = [driver.parcel("a", rows(n)) for n in range(3)]
        driver.write(*parcels[:2])
    with OutputDriver(kind, options, tmp_path) as driver:
        assert driver.write(parcels[0]) == driver.write(*parcels[1:]) == []
        assert not arrived or set(arrived()) == {0, 1, 2}


@pytest.mark.parametrize("kind", ["elasticsearch", "file", "forward", "http"])
def test_an_outage_asks_for_a_retry_and_refuses_nothing(kind, destinations, tmp_path):
    options, arrived = getattr(destinations, kind)()
    destinations.is_down = True
    (tmp_path / "out").touch()
    with OutputDriver(kind, options, tmp_path) as driver:
        parcel = driver.parcel("a", rows(0, 1))
        with pytest.raises(OSError):
            driver.write(parcel)
        destinations.is_down = False
        (tmp_path / "out").unlink()
        assert driver.write(parcel) == []
    assert arrived() == [0, 1]


@every_output
def test_every_option_is_in_the_manual(kind):
    manual = (ROOT / "docs" / ("forward-output.md" if kind == "forward" else "outputs.md")).read_text()
    assert [
        name for name in find_output(kind).options_type.__struct_fields__ if f"`{name}`" not in manual
    ] == []


def test_bundled_plugins_use_only_the_public_api():
    imported = set()
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                imported |= {getattr(node, "module", None) or alias.name for alias in node.names}
    assert {name for name in imported if name.partition(".")[0] == "sidecar"} == {
        "sidecar.plugin",
        "sidecar.forward",
    }


def test_a_record_nested_too_deeply_to_read_is_kept_as_msgpack():
    head, deep = b"\x92" + msgpack.packb(msgpack.ExtType(0, bytes(8))), b"\x81\xa1k" * 300 + b"\x01"
    first, second = Parcel("t", 2, head + deep + head + msgpack.packb({"n": 1})).rows()
    assert (base64.b64decode(first.record["_unreadable"]), second.record) == (deep, {"n": 1})
