"""The real command on a real Ray."""

import os
import signal
import threading
import time
from collections import Counter
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

from bench.cluster import free_ports, process_of
from tests.support.api import ApiServer
from tests.support.server import TO_FILE, Sender, wait_until

pytestmark = [
    pytest.mark.xdist_group("ray"),
    pytest.mark.skipif(
        not find_spec("ray") and os.environ.get("CI") != "true", reason='needs pip install ".[cluster]"'
    ),
]

QUERIES = {
    "batch": {"sql": "SELECT k, count(*) AS n, sum(v) AS v FROM t.win:time_batch(1 sec) GROUP BY k"},
    "tumbling": {"sql": "SELECT k, count(*) AS n, sum(v) AS v FROM t GROUP BY k, TumblingWindow(second, 1)"},
    "rows": {"sql": "SELECT k, 1 AS n, v FROM t WHERE k = 0"},
}


class Load(threading.Thread):
    """Sends each chunk to one shard until it is acknowledged."""

    def __init__(self, port):
        super().__init__(daemon=True)
        self.port, self.sent, self.done = port, Counter(), threading.Event()

    def run(self):
        for serial in count():
            records = [{"k": index % 10, "v": serial} for index in range(50)]
            wait_until(lambda: self._send(records, f"{self.port}-{serial}"), timeout=60)  # noqa: B023
            self.sent.update(n=50, v=50 * serial)
            if self.done.wait(0.02):
                return

    def _send(self, records, chunk):
        try:
            with Sender(self.port) as sender:
                sender.send("t", records, chunk=chunk)
        except OSError:
            return False
        return True


def totals(server, query):
    """A revision replaces its row."""
    lines = [(at, row) for at, tag, row in server.lines() if tag == f"query.{query}"]
    rows = (
        {(at, row["k"]): row for at, row in lines}.values() if query == "tumbling" else [r for _, r in lines]
    )
    return Counter({name: sum(row[name] or 0 for row in rows) for name in ("n", "v")})


def assert_exact(server, loads):
    sent = sum((load.sent for load in loads), Counter())
    tenth = Counter({name: total // 10 for name, total in sent.items()})
    wanted = {"batch": sent, "tumbling": sent, "rows": tenth}

    def found():
        return {query: totals(server, query) for query in wanted}

    wait_until(lambda: found() == wanted, describe=lambda: f"{found()}\n{wanted}\n{server.log()}")


def readiness(server):
    return server.request("GET", "/readyz")[1].decode().strip()


def listening_addresses(pid):
    """Of the process's TCP sockets, in /proc's hexadecimal."""
    sockets = {os.path.basename(os.path.realpath(fd)) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for line in tables.splitlines())
    return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children.split() for each in family(int(child)))]


def test_a_cluster_counts_exactly_through_kills_changes_and_a_restart(tmp_path):
    port = free_ports(2)
    config = TO_FILE | {
        "cluster": {"shards": 2},
        "inputs": [{"port": port}],
        "limits": {"checkpoint_interval": "2s"},
        "queries": QUERIES,
    }
    server, loads = ApiServer(tmp_path, config), [Load(port), Load(port + 1)]

    def start():
        server.start(wait=False)
        wait_until(lambda: "ready;" in server.log() or server.process.poll(), 60, server.log)

    try:
        start()
        addresses = set().union(*map(listening_addresses, family(server.process.pid)))
        assert addresses <= {"0100007F", "0000000000000000FFFF00000100007F"} and addresses
        for load in loads:
            load.start()
        server.wait_for_rows(10, "query.tumbling")

        # A shard that is away holds up the results, and says so.
        shard = process_of(server.state / "shard-1")
        os.kill(shard, signal.SIGSTOP)
        wait_until(lambda: "results wait for shard-1" in readiness(server))
        assert b"sidecar_cluster_shards_awaited 1.0" in server.request("GET", "/metrics")[1]
        rows = len(server.rows())
        assert not server.reload()
        time.sleep(1)
        assert len(server.rows()) == rows
        os.kill(shard, signal.SIGKILL)
        server.wait_for_log("shard-1 has recovered")
        os.kill(process_of(server.state / "merger"), signal.SIGKILL)
        server.wait_for_log("merger has recovered")
        wait_until(lambda: readiness(server) == "ready", describe=server.log)

        added = {"sql": "SELECT count(*) AS n FROM u.win:time_batch(200 msec)"}
        config["queries"] = QUERIES | {"added": added}
        assert server.reload(config)
        assert not server.reload(config | {"cluster": {"shards": 3}})
        server.rpc("register", "by_api", None, "SELECT a FROM u")
        server.rpc("send", "u", [{"a": 1}])
        with Sender(port) as first, Sender(port + 1) as second:
            first.send("u", [{"a": 2}])
            second.send("u", [{"a": 3}])
        assert sorted(row["a"] for row in server.wait_for_rows(3, "query.by_api")) == [1, 2, 3]
        wait_until(lambda: sum(row["n"] for row in server.rows("query.added")) == 3)
        assert b'sidecar_query_records_total{query="added"} 3.0' in server.request("GET", "/metrics")[1]

        assert server.stop() == 0
        start()
        assert "by_api" in [query["name"] for query in server.rpc("queries")]
        for load in loads:
            load.done.set()
            load.join()
        assert_exact(server, loads)
        assert server.stop() == 0
        assert "Traceback" not in server.log(whole=True)
    finally:
        for load in loads:
            load.done.set()
        server.stop()
