"""Kills a loaded server at seeded moments while a client resends, and checks that every total is exact.

SIDECAR_KILLS and SIDECAR_SEED set the length and the seed. With `--basetemp` on a file system
smaller than 1 GiB, the disk is really filled; otherwise a file size limit stands in.
"""

import itertools
import os
import random
import resource
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from sidecar.store import frames
from tests.support.server import TO_FILE, Sidecar, packed_frame, wait_until

KILLS = int(os.environ.get("SIDECAR_KILLS", "5"))
SEED = int(os.environ.get("SIDECAR_SEED", "1"))
QUERIES = {
    "arrival": {
        "sql": "SELECT k, count(*) AS n, sum(v) AS total FROM www.win:time_batch(300 msec) GROUP BY k"
    },
    "event": {
        "sql": "SELECT k, System.Timestamp AS ends, count(*) AS n, sum(v) AS total"
        " FROM www GROUP BY k, TumblingWindow(second, 1)",
        "lateness": "200ms",
    },
}


class Client(threading.Thread):
    """Keeps a few chunks in flight, and sends each again until it is acked."""

    def __init__(self, server, seed):
        super().__init__(daemon=True)
        self.server, self.chance = server, random.Random(seed)
        self.counts, self.totals, self.raw = Counter(), Counter(), []
        self.acked = 0
        self.finishing = False
        self._unacked = {}
        self._ids = itertools.count()

    def _make_chunk(self):
        number = next(self._ids)
        if number % 4 == 0:
            tag, records = "raw.ids", [{"id": len(self.raw) + n} for n in range(3)]
            self.raw += records
        else:
            size = self.chance.randint(1, 200)
            tag, records = "www", [{"k": self.chance.choice("abcde"), "v": number + n} for n in range(size)]
            for record in records:
                self.counts[record["k"]] += 1
                self.totals[record["k"]] += record["v"]
        lateness = self.chance.choice([0, 0, 0, 2, 5])
        self._unacked[f"chunk {number}"] = packed_frame(
            tag, records, at=time.time() - lateness, chunk=f"chunk {number}"
        )

    def run(self):
        while self._unacked or not self.finishing:
            with suppress(OSError), self.server.connect() as sender:
                while self._unacked or not self.finishing:
                    while len(self._unacked) < 4 and not self.finishing:
                        self._make_chunk()
                    sender.socket.sendall(b"".join(self._unacked.values()))
                    for _ in range(len(self._unacked)):
                        chunk = sender.read_ack()
                        if self.chance.random() < 0.02:
                            raise ConnectionResetError("as if the ack had been lost")
                        del self._unacked[chunk]
                        self.acked += 1
                    time.sleep(0.004)
            time.sleep(0.01)


def await_acks(server, client):
    enough = client.acked + 20
    wait_until(lambda: client.acked > enough, describe=server.log)


def spin_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.0002)


def kill_under_load(server, client, chance):
    server.start()
    await_acks(server, client)
    time.sleep(chance.random() * 0.2)
    server.kill()


def kill_during_checkpoint(server, client, chance):
    server.configure(TO_FILE | {"queries": QUERIES, "limits": {"checkpoint_interval": "50ms"}})
    server.start()
    await_acks(server, client)
    spin_until((server.state / "checkpoint.tmp").exists)
    time.sleep(chance.random() * 0.02)
    server.kill()


def kill_during_recovery(server, client, chance):
    def holds_state():
        with suppress(FileNotFoundError):
            return any(
                fd.readlink().name == "lock" for fd in Path(f"/proc/{server.process.pid}/fd").iterdir()
            )

    server.start(wait=False)
    spin_until(holds_state)
    time.sleep(chance.random() * 0.05)
    server.kill()


def kill_and_tear_the_journal(server, client, chance):
    """Leaves what a cut-off write leaves: the first part of a frame."""
    kill_under_load(server, client, chance)
    path = max((server.state / "journal").iterdir())
    data = path.read_bytes()
    if found := [stretch for stretch in frames.read_stretches(path) if stretch.payload]:
        path.write_bytes(data + data[found[-1].start : chance.randrange(found[-1].start, found[-1].end)])


def kill_around_a_full_disk(server, client, chance):
    server.start()
    await_acks(server, client)
    filler = server.state.parent / "filler"
    if shutil.disk_usage(server.state).total < 1 << 30:
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
    else:
        limit = max(path.stat().st_size for path in (server.state / "journal").iterdir()) + 100
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    time.sleep(0.2 + chance.random() * 0.4)
    if chance.random() < 0.5:
        server.kill()
    filler.unlink(missing_ok=True)
    if server.process.poll() is None:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        await_acks(server, client)
        server.kill()


WAYS = [
    kill_during_checkpoint,
    kill_under_load,
    kill_during_recovery,
    kill_and_tear_the_journal,
    kill_around_a_full_disk,
]


def sums(rows):
    counts, totals = Counter(), Counter()
    for row in rows:
        counts[row["k"]] += row["n"]
        totals[row["k"]] += row["total"] or 0
    return counts, totals


def latest_revisions(rows):
    latest = {}
    for row in rows:
        earlier = latest.get((row["ends"], row["k"]))
        assert earlier is None or row["_revision"] > earlier.get("_revision", 0), "a row came twice"
        latest[row["ends"], row["k"]] = row
    return latest.values()


def test_totals_are_exact_whenever_the_server_is_killed(tmp_path):
    chance = random.Random(SEED)
    config = TO_FILE | {"queries": QUERIES}
    server = Sidecar(tmp_path, config)
    client = Client(server, SEED)
    client.start()
    output, seen = tmp_path / "out.log", b""
    try:
        for way in [*WAYS, *chance.choices(WAYS, k=KILLS)][:KILLS]:
            way(server, client, chance)
            assert server.process.returncode == -9, server.log()
            server.configure(config)
            now = output.read_bytes() if output.exists() else b""
            assert now.startswith(seen), "a line that `tail -f` has shown was taken back"
            seen = now[: now.rfind(b"\n") + 1]
        server.start()
        client.finishing = True
        client.join(30)
        sent = client.counts, client.totals

        def found():
            return sums(server.rows("query.arrival")), sums(latest_revisions(server.rows("query.event")))

        wait_until(
            lambda: found() == (sent, sent), describe=lambda: f"{found()}\nsent {sent}\n{server.log()}"
        )
        assert server.stop() == 0
    finally:
        client.finishing = True
        server.kill()
    assert found() == (sent, sent)
    assert server.rows("raw.ids") == client.raw
    assert server.dead_letters() == []
    assert "Traceback" not in server.log(whole=True)
    print(f"{KILLS} kills, {client.acked} chunks, {client.counts.total() + len(client.raw)} records")
