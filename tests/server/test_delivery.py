"""Outputs that fail, hang or refuse, and what happens when their rows outgrow the disk."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.server import TO_FILE, Sidecar, wait_until

PLUGIN = """
import asyncio, json, sys, time
from sidecar.plugin import Output, PermanentError, output

@output("moody")
class Moody(Output):
    async def write(self, parcels):
        rows = [row for parcel in parcels for row in parcel.rows()]
        mood = (self.context.base_dir / "mood").read_text()
        if mood == "down":
            raise ConnectionError("no route")
        if mood == "exit":
            sys.exit(3)
        if mood == "block":
            time.sleep(1000)
        if mood == "hostile":
            raise PermanentError("never")
        with open(self.context.base_dir / "moody.log", "a") as file:
            file.writelines(f"-\\t-\\t{json.dumps(row.record)}\\n" for row in rows if row.record["n"] >= 0)
        return [row.refuse("negative") for row in rows if row.record["n"] < 0]
"""
CONFIG = {
    "plugin_dirs": ["plugins"],
    "routes": [{"match": "raw.**", "outputs": ["moody", "out"]}],
    "outputs": TO_FILE["outputs"] | {"moody": {"type": "moody"}},
}


@pytest.fixture
def set_mood(tmp_path):
    def change(mood):
        (tmp_path / "next").write_text(mood)
        (tmp_path / "next").replace(tmp_path / "mood")

    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/moody.py").write_text(PLUGIN)
    change("down")
    return change


def numbered(count, **more):
    return [{"n": n, **more} for n in range(count)]


@pytest.mark.parametrize("mood", ["exit", "block"])
def test_a_broken_output_harms_only_itself_and_catches_up_after_a_restart(tmp_path, set_mood, mood):
    set_mood(mood)
    with Sidecar(tmp_path, CONFIG) as server:
        for record in numbered(5):
            server.send("raw.x", [record])
        assert server.wait_for_rows(5) == numbered(5)
        assert server.stop() == 0
        set_mood("well")
        assert server.start().wait_for_rows(5, name="moody.log") == numbered(5)
        assert server.rows() == numbered(5)


def test_what_an_output_refuses_is_a_dead_letter_with_the_reason(tmp_path, set_mood):
    set_mood("well")
    with Sidecar(tmp_path, CONFIG) as server:
        server.send("raw.x", [{"n": -1}, {"n": 1}], at=1000)
        wait_until(server.dead_letters)
        set_mood("hostile")
        server.send("raw.x", [{"n": 2}], at=2000)
        wait_until(lambda: len(server.dead_letters()) == 2)
        assert server.rows(name="moody.log") == [{"n": 1}]
        assert server.dead_letters() == [
            {"time": 1000, "tag": "raw.x", "record": {"n": -1}, "reason": "negative", "output": "moody"},
            {"time": 2000, "tag": "raw.x", "record": {"n": 2}, "reason": "never", "output": "moody"},
        ]


def test_dead_letters_can_be_sent_again(tmp_path, set_mood):
    set_mood("hostile")
    with Sidecar(tmp_path, CONFIG) as server:
        server.send("raw.x", [{"n": 1}], at=1000)
        wait_until(server.dead_letters)
        set_mood("well")
        letters = (server.state / "dead-letters.jsonl").read_bytes()
        subprocess.run([sys.executable, "-m", "sidecar", "send", "--port", str(server.port)], input=letters)
        assert server.wait_for_rows(1, name="moody.log") == [{"n": 1}]
        server.wait_for_rows(2)
        assert server.lines()[0] == server.lines()[1]


def test_the_rows_of_a_removed_output_wait_for_its_return(tmp_path, set_mood):
    with Sidecar(tmp_path, CONFIG) as server:
        server.send("raw.x", [{"n": 0}])
        assert server.reload(TO_FILE)
        assert "output moody is gone from the config" in server.log()
        set_mood("well")
        assert server.reload(CONFIG)
        server.send("raw.x", [{"n": 1}])
        assert server.wait_for_rows(2, name="moody.log") == numbered(2)


def check_pause_and_resumption(server, records, cause, relieve):
    def send_all():
        with server.connect() as sender:
            for record in records:
                sender.send("raw.x", [record])

    sending = threading.Thread(target=send_all, daemon=True)
    sending.start()
    server.wait_for_log(cause)
    sending.join(0.3)
    assert sending.is_alive()
    relieve()
    assert server.wait_for_rows(len(records), name="moody.log") == records
    assert server.wait_for_rows(len(records)) == records
    assert "input is resumed" in server.log()


def test_a_spent_budget_is_foretold_and_pauses_input_until_the_output_is_back(tmp_path, set_mood):
    with Sidecar(tmp_path, CONFIG | {"limits": {"queue_disk": "200k"}}) as server:
        records = numbered(100, pad="x" * 5000)
        check_pause_and_resumption(server, records, "is spent", lambda: set_mood("well"))
        assert server.log().index("output queues hold") < server.log().index("is spent")


@pytest.fixture
def small_disk(tmp_path):
    """A command prefix that gives the server an 8 MiB file system of its own as its state directory."""
    (tmp_path / "state").mkdir()
    mount = 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(tmp_path / "state")]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a small file system")
    return prefix


def test_a_disk_that_a_dead_output_filled_pauses_input_until_it_is_back(tmp_path, set_mood, small_disk):
    with Sidecar(tmp_path, CONFIG, prefix=small_disk) as server:
        check_pause_and_resumption(
            server, numbered(300, pad="x" * 50_000), "is full", lambda: set_mood("well")
        )


def test_a_disk_that_another_program_filled_pauses_input_until_there_is_room(tmp_path, set_mood, small_disk):
    set_mood("well")
    with Sidecar(tmp_path, CONFIG, prefix=small_disk) as server:
        filler = Path(f"/proc/{server.process.pid}/root{server.state}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(9 << 20))
        check_pause_and_resumption(server, numbered(5, pad="x" * 50_000), "input is paused", filler.unlink)
