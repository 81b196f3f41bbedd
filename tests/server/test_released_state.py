"""A state directory left by a release must open, whole, in every later one.

`data/state-N.tar.zst` is that of a server that was killed: a checkpoint, a journal after it, and rows that
its output could not take. Never rewrite one: add the next with `python -m tests.server.test_released_state N`
when the format changes.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.server import TO_FILE, Sidecar

DATA = Path(__file__).parent / "data"
CHUNKS, SIZE = 12, 2000
CONFIG = TO_FILE | {
    "outputs": {"out": {"type": "file", "path": "out/rows.log"}},
    "queries": {
        "apps": {
            "sql": "SELECT pod.app AS app, count(*) AS n, sum(v) AS total, max(v) AS most"
            f" FROM www.win:length_batch({CHUNKS * SIZE + 1}) GROUP BY pod.app ORDER BY pod.app"
        },
        "chunks": {"sql": f"SELECT count(*) AS n FROM www.win:length_batch({SIZE})"},
        "timed": {
            "sql": "SELECT count(*) AS n FROM www WHERE v = 0 GROUP BY TumblingWindow(second, 1)",
            "lateness": "1 min",
        },
    },
}
LATEST = {"pod": {"app": "a"}, "v": 1000}


def send_chunk(server, number):
    records = [{"pod": {"app": "ab"[index % 2]}, "v": index % 4} for index in range(SIZE)]
    server.send("www", records, chunk=str(number))


@pytest.mark.parametrize("path", sorted(DATA.glob("state-*.tar.zst")), ids=lambda path: path.name)
def test_a_killed_release_goes_on_where_it_was(tmp_path, path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path)
    with Sidecar(tmp_path, CONFIG) as server:
        for resent in (0, CHUNKS - 1):
            send_chunk(server, resent)
        server.send("www", [LATEST])
        assert server.wait_for_rows(2, "query.apps", "out/rows.log") == [
            {"app": "a", "n": 12_001, "total": 13_000, "most": 1000},
            {"app": "b", "n": 12_000, "total": 24_000, "most": 3},
        ]
        assert server.rows("query.chunks", "out/rows.log") == [{"n": SIZE}] * CHUNKS
        assert server.rows("raw.kept", "out/rows.log") == [{"v": "as sent"}]
        assert sum(row["n"] for row in server.rows("query.timed", "out/rows.log")) == CHUNKS * SIZE // 4
        assert not (server.state / "damaged").exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "out").touch()  # The output cannot make its folder, so its rows stay queued.
        with Sidecar(folder, CONFIG) as server:
            server.send("raw.kept", [{"v": "as sent"}])
            for number in range(CHUNKS):
                send_chunk(server, number)
                if number == 1:
                    server.stop()
                    server.start()
        DATA.mkdir(exist_ok=True)
        with tarfile.open(DATA / f"state-{sys.argv[1]}.tar.zst", "w:zst") as archive:
            archive.add(server.state, "state")
