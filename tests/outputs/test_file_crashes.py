"""Each row is in its file once and in order, wherever a write is interrupted."""

import gzip
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from sidecar.outputs.driver import OutputDriver
from sidecar.outputs.parcels import result_parcel
from sidecar_plugins.file import compressor

OPTIONS = {"path": "out.log", "format": "ltsv"}


class Crash(BaseException):
    pass


@contextmanager
def crash_after(calls, fraction=0.5, error=Crash):
    """Let that many changes reach the disk, tear the next if it is a write, and allow no more."""
    left = calls

    def guarded(name):
        real = getattr(os, name)

        def call(*arguments, **keywords):
            nonlocal left
            left -= 1
            if left == -1 and name == "write":
                real(arguments[0], arguments[1][: int(len(arguments[1]) * fraction)])
            if left < 0:
                raise error
            return None if name == "fsync" else real(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(error):
        for name in ("write", "fsync", "replace", "unlink"):
            patch.setattr(os, name, guarded(name))
        yield


def numbered(sequence, rows, time_ms=0):
    parcel = result_parcel("t", "q", time_ms, rows)
    parcel.sequence = sequence
    return parcel


@pytest.mark.parametrize("seed", range(30))
def test_random_crashes_with_regrouped_parcels(tmp_path, seed):
    chance = random.Random(seed)
    # Few distinct rows, so that equal neighbours cannot be mistaken for one another.
    batches = [[{"f": chance.choice("ab"), "n": chance.randrange(2)} for _ in range(4)] for _ in range(25)]
    parcels = [numbered(sequence, rows) for sequence, rows in enumerate(batches)]
    options = {"path": "out/${f}.%Y", "format": "ltsv", "utc": True, "compress": "gzip", "timekey_wait": 0}
    delivered = 0
    while delivered < len(parcels):
        position = chance.randint(max(0, delivered - 6), delivered)
        with (
            crash_after(chance.randrange(3, 30), chance.random()),
            OutputDriver("file", options, tmp_path) as driver,
        ):
            while position < len(parcels):
                if chance.random() < 0.3:
                    driver.tick()
                group = parcels[position : position + chance.randint(1, 5)]
                driver.write(*group)
                position += len(group)
                delivered = max(delivered, position)
    with crash_after(1000), OutputDriver("file", options, tmp_path) as driver:
        driver.tick()
    assert sorted(os.listdir(tmp_path / "out")) == ["a.1970.gz", "b.1970.gz"]
    for name in "ab":
        expected = "".join(
            f"f:{name}\tn:{row['n']}\n" for rows in batches for row in rows if row["f"] == name
        )
        assert gzip.decompress((tmp_path / f"out/{name}.1970.gz").read_bytes()).decode() == expected


def tear(tmp_path, parcel):
    with OutputDriver("file", OPTIONS, tmp_path) as driver:
        driver.write(numbered(0, [{"n": 0}]))
        with crash_after(2, error=OSError):
            driver.write(parcel)
    assert (tmp_path / "out.log").read_text() == "n:0\nn:1\nn:"


def test_a_torn_write_is_completed_in_the_file_that_logrotate_renamed(tmp_path):
    parcel = numbered(1, [{"n": 1}, {"n": 2}, {"n": 3}])
    tear(tmp_path, parcel)
    renamed = (tmp_path / "out.log").rename(tmp_path / "out.log.1")
    with OutputDriver("file", OPTIONS, tmp_path) as driver:
        driver.write(parcel, numbered(2, [{"n": 4}]))
    assert (renamed.read_text(), (tmp_path / "out.log").read_text()) == ("n:0\nn:1\nn:2\nn:3\n", "n:4\n")


def test_a_torn_write_whose_file_was_emptied_is_written_whole(tmp_path):
    parcel = numbered(1, [{"n": 1}, {"n": 2}, {"n": 3}])
    tear(tmp_path, parcel)
    os.truncate(tmp_path / "out.log", 0)
    with OutputDriver("file", OPTIONS, tmp_path) as driver:
        driver.write(parcel)
    assert (tmp_path / "out.log").read_text() == "n:1\nn:2\nn:3\n"


@pytest.mark.parametrize("calls", range(6))
def test_a_full_disk_is_retried_without_a_restart(tmp_path, calls):
    parcel = numbered(0, [{"n": 1}, {"n": 2}, {"n": 3}])
    with OutputDriver("file", OPTIONS, tmp_path) as driver:
        with crash_after(calls, error=OSError):
            driver.write(parcel)
        driver.write(parcel)
    assert (tmp_path / "out.log").read_text() == "n:1\nn:2\nn:3\n"


def test_a_new_origin_may_reuse_sequence_numbers(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    with OutputDriver("file", OPTIONS, old) as driver:
        driver.send("t", [{"n": 1}])
    with OutputDriver("file", OPTIONS, old.rename(new)) as driver:
        driver.send("t", [{"n": 2}])
    assert (new / "out.log").read_text() == "n:1\nn:2\n"


def test_rows_that_arrive_during_compression_reach_the_archive(tmp_path, monkeypatch):
    monkeypatch.setattr(compressor, "_SECONDS_PER_TURN", 0)
    options = {"path": "%Y", "format": "ltsv", "utc": True, "compress": "gzip", "timekey_wait": 0}
    with OutputDriver("file", options, tmp_path) as driver:
        for n in range(3):
            driver.send("t", [{"n": n}], time=0)
            driver.tick()
            assert not (tmp_path / "1970.gz").exists()
        driver.tick()
    assert gzip.decompress((tmp_path / "1970.gz").read_bytes()) == b"n:0\nn:1\nn:2\n"


WRITER = """
import itertools, pathlib, sys
from sidecar.outputs.driver import OutputDriver
first, last = map(int, sys.argv[2:])
with OutputDriver("file", {"path": "out.log", "format": "ltsv"}, pathlib.Path(sys.argv[1])) as driver:
    driver.next_sequence = first
    for group in itertools.batched(range(first, last), 3):
        driver.write(*[driver.parcel("t", [{"n": n * 200 + i} for i in range(200)]) for n in group])
        print(group[-1], flush=True)
"""


def test_kill_9_under_a_running_tail(tmp_path):
    chance = random.Random(1)
    path, seen = tmp_path / "out.log", tmp_path / "seen"
    path.touch()

    def writer(first, last):
        command = [sys.executable, "-c", WRITER, tmp_path, str(first), str(last)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    with seen.open("w") as sink, subprocess.Popen(["tail", "-c+1", "-f", path], stdout=sink) as tail:
        try:
            done = 0
            for _ in range(5):
                with writer(max(0, done - chance.randrange(3)), done + 3000) as process:
                    done = int(process.stdout.readline())
                    time.sleep(chance.random() / 30)
                    process.kill()
                    done = max([done, *map(int, process.stdout)])
            with writer(done, done + 10) as process:
                process.communicate()
            deadline = time.monotonic() + 10
            while seen.stat().st_size < path.stat().st_size and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            tail.kill()
    expected = [f"n:{n}" for n in range((done + 10) * 200)]
    assert path.read_text().splitlines() == expected
    assert seen.read_text().splitlines() == expected
