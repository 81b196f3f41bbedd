"""Runs the real `sidecar run` on a free port, and talks to it as a sender would.

with Sidecar(tmp_path, {"queries": ..., "routes": TO_FILE["routes"], "outputs": ...}) as server:
    server.send("www", [{"status": 200}])
    assert server.wait_for_rows(1) == [{"n": 1}]
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid

import msgpack
import yaml

TO_FILE = {
    "routes": [{"match": "query.** raw.**", "outputs": ["out"]}],
    "outputs": {"out": {"type": "file", "path": "out.log"}},
}
"""Merge into a config to get every result, and records tagged `raw.*`, from `Sidecar.rows`."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=20, describe=lambda: ""):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting\n{describe()}"
        time.sleep(0.01)
    return value


def packed_frame(tag, records, *, at=None, **options):
    """A PackedForward frame. `at` is the records' time in epoch seconds."""
    seconds, fraction = divmod(time.time() if at is None else at, 1)
    stamp = msgpack.ExtType(0, int(seconds).to_bytes(4) + int(fraction * 1e9).to_bytes(4))
    entries = b"".join(msgpack.packb([stamp, record]) for record in records)
    return msgpack.packb([tag, entries, {"size": len(records), **options}])


class Sender:
    """One Forward connection."""

    def __init__(self, port, timeout=20):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = msgpack.Unpacker()

    def send(self, tag, records, *, ack=True, chunk=None, **options):
        if ack:
            options["chunk"] = chunk or uuid.uuid4().hex
        self.socket.sendall(packed_frame(tag, records, **options))
        if ack:
            assert self.read_ack() == options["chunk"]

    def read_ack(self):
        while (reply := next(self._replies, None)) is None:
            if not (data := self.socket.recv(65536)):
                raise ConnectionResetError("closed before the ack")
            self._replies.feed(data)
        return reply["ack"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class Sidecar:
    """`config` is a dict or YAML text. Without `inputs`, it gets one on `self.port`."""

    def __init__(self, folder, config, *, env=None, prefix=()):
        self.folder = folder
        self.state = folder / "state"
        self.path = folder / "sidecar.yaml"
        self.port = free_port()
        self.process = None
        self._env = os.environ | (env or {})
        self.prefix = list(prefix)
        self._log_start = 0
        self.configure(config)

    def configure(self, config):
        config = yaml.safe_load(config) if isinstance(config, str) else config
        self.path.write_text(yaml.safe_dump({"inputs": [{"port": self.port}]} | config, sort_keys=False))

    def start(self, *, wait=True):
        command = [*self.prefix, sys.executable, "-m", "sidecar", "run", str(self.path)]
        with open(self.folder / "server.log", "ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._env)
        if wait:
            self.wait_for_log("ready; queries")
        return self

    def log(self, *, whole=False):
        """What the latest process has written to stdout and stderr, or all of them."""
        return (self.folder / "server.log").read_bytes()[0 if whole else self._log_start :].decode()

    def wait_for_log(self, text, count=1):
        def found():
            alive = self.process.poll() is None
            enough = self.log().count(text) >= count
            assert enough or alive, f"the server exited with {self.process.returncode}\n{self.log()}"
            return enough

        wait_until(found, describe=self.log)

    def reload(self, config=None):
        """Returns whether the server took the config."""

        def outcomes():
            return self.log().count("reloaded; queries"), self.log().count("reload refused")

        if config is not None:
            self.configure(config)
        before = outcomes()
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: outcomes() != before, describe=self.log)
        return outcomes()[0] > before[0]

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(20)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self, timeout=20):
        return Sender(self.port, timeout)

    def send(self, tag, records, **options):
        """On a new connection, waiting for the ack unless `ack=False`."""
        with self.connect() as sender:
            sender.send(tag, records, **options)

    def lines(self, name="out.log"):
        """The complete lines of a file output, as (time, tag, record)."""
        path = self.folder / name
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [(at, tag, json.loads(record)) for at, tag, record in (line.split("\t", 2) for line in lines)]

    def rows(self, tag=None, name="out.log"):
        return [record for _, found, record in self.lines(name) if tag in (None, found)]

    def wait_for_rows(self, count, tag=None, name="out.log"):
        wait_until(lambda: len(self.rows(tag, name)) >= count, describe=self.log)
        return self.rows(tag, name)

    def dead_letters(self):
        path = self.state / "dead-letters.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
