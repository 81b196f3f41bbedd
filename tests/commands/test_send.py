import json
import socket

import pytest

from sidecar.cli._offline import open_lines
from tests.support.pipeline import sidecar
from tests.support.server import TO_FILE, Sidecar, free_port


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("sidecar.cli.send._PAUSES", (0,))


def test_records_dead_letters_and_file_lines_arrive(tmp_path):
    letter = {"time": 1767225600.5, "tag": "raw.b", "record": {"n": 3}, "reason": "too late", "query": "q"}
    (tmp_path / "letters").write_text(json.dumps(letter) + '\n2026-01-01T00:00:07Z\traw.c\t{"n":4}\n')
    outputs = {"out": TO_FILE["outputs"]["out"] | {"utc": True}}
    with Sidecar(tmp_path, TO_FILE | {"outputs": outputs}) as server:
        bare = sidecar("send", "--tag", "raw.a", "--port", server.port, input='{"n":1}\n[2]\n{"n":1}\n')
        for _ in range(2):
            events = sidecar("send", tmp_path / "letters", "--port", server.port)
        server.wait_for_rows(6)
        lines = server.lines()
    assert bare.exit_code == 1
    assert "standard input:2: the line is not a JSON object\nsent 2 records" in bare.stderr
    assert (events.exit_code, events.stderr) == (0, "sent 2 records\n")
    assert [line[1:] for line in lines[:2]] == [("raw.a", {"n": 1})] * 2
    assert (
        lines[2:]
        == [("2026-01-01T00:00:00Z", "raw.b", {"n": 3}), ("2026-01-01T00:00:07Z", "raw.c", {"n": 4})] * 2
    )


def test_no_listener_is_a_failure():
    port = free_port()
    result = sidecar("send", "-t", "a", "--port", port, input="{}\n")
    assert result.exit_code == 1
    assert f"127.0.0.1:{port}" in result.stderr


def test_no_ack_is_a_failure():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = sidecar("send", "-t", "a", "-p", silent.getsockname()[1], "--timeout", 0.05, input="{}\n")
    assert result.exit_code == 1
    assert "only 0 records certainly arrived" in result.stderr


def test_what_is_appended_while_a_file_is_read_is_left(tmp_path):
    path = tmp_path / "dead-letters.jsonl"
    path.write_bytes(b"first\n")
    with open_lines(path) as stream, path.open("ab", buffering=0) as server:
        server.write(b"refused again\n")
        assert stream.read() == b"first\n"
