import stat
import time

import msgpack
import pytest

from tests.support.server import TO_FILE, Sidecar, free_port, packed_frame, wait_until

TRIPLES = TO_FILE | {"queries": {"triples": {"sql": "SELECT sum(v) AS total FROM www.win:length_batch(3)"}}}


def send(server, *values, **options):
    server.send("www", [{"v": value} for value in values], **options)


def flip_a_byte(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("end", [Sidecar.kill, Sidecar.stop])
def test_an_open_window_and_its_chunk_ids_outlast_the_process(tmp_path, end):
    with Sidecar(tmp_path, TRIPLES) as server:
        send(server, 1, 10, chunk="first")
        assert not end(server)
        assert server.rows() == []
        server.start()
        send(server, 1, 10, chunk="first")
        send(server, 100)
        assert server.wait_for_rows(1) == [{"total": 111}]


def test_messages_that_arrive_together_each_count_once_and_in_order(tmp_path):
    def exchange(server, *messages):
        with server.connect() as sender:
            frames = ([tag, 1, {"v": value}, {"chunk": str(value)}] for tag, value in messages)
            sender.socket.sendall(b"".join(map(msgpack.packb, frames)))
            assert [sender.read_ack() for _ in messages] == [str(value) for _, value in messages]

    config = TO_FILE | {"routes": [{"match": "a b", "target": "www"}, *TO_FILE["routes"]]}
    with Sidecar(tmp_path, config | {"queries": {"q": {"sql": "SELECT v FROM www"}}}) as server:
        exchange(server, ("a", 1), ("a", 2), ("a", 1), ("b", 3), ("a", 4))
        server.kill()
        exchange(server.start(), ("a", 2), ("a", 4), ("a", 5))
        assert [row["v"] for row in server.wait_for_rows(5)] == [1, 2, 3, 4, 5]


def test_small_chunks_that_arrive_together_are_not_spoilt_by_a_broken_one(tmp_path):
    def frame(chunk, *values, size=None, tail=b"", time=1):
        entries = b"".join(msgpack.packb([time, {"v": value}]) for value in values) + tail
        return msgpack.packb(["www", entries, {"chunk": chunk, "size": size or len(values)}])

    frames = [
        frame("a", 1, 2),
        frame("b", 3, size=2, tail=b"\x92\x01\x81\xa1v"),
        frame("c", 4, 5, size=1),
        frame("a", 1, 2),
        frame("d"),
        frame("e", 6, time=[1, {}]),
        frame("f", 7),
    ]
    config = TO_FILE | {"queries": {"q": {"sql": "SELECT v FROM www"}}}
    with Sidecar(tmp_path, config) as server, server.connect() as sender:
        sender.socket.sendall(b"".join(frames))
        assert "".join(sender.read_ack() for _ in frames) == "abcadef"
        assert "the last 5 bytes of a chunk are unreadable" in server.log()
        server.kill()
        send(server.start(), 4, 5, chunk="c")
        send(server, 8)
        assert [row["v"] for row in server.wait_for_rows(8)] == [1, 2, 3, 4, 5, 6, 7, 8]


def test_records_without_an_ack_are_synced_too(tmp_path):
    with Sidecar(tmp_path, TRIPLES) as server:
        send(server, 0, 0, 0)
        (segment,) = (server.state / "journal").iterdir()
        size = segment.stat().st_size
        send(server, 1, 10, ack=False)
        wait_until(lambda: segment.stat().st_size > size)
        server.kill()
        send(server.start(), 100)
        assert server.wait_for_rows(2)[1] == {"total": 111}


def test_a_window_that_ended_while_down_has_its_own_time_and_the_old_query(tmp_path):
    sql = "SELECT System.Timestamp AS ends, count(*) AS n FROM www GROUP BY TumblingWindow(second, 1)"
    with Sidecar(tmp_path, TO_FILE | {"queries": {"q": {"sql": sql, "lateness": "500ms"}}}) as server:
        at = int(time.time())
        send(server, 1, 2, at=at)
        server.kill()
        time.sleep(1.5)
        server.configure(TO_FILE)
        ends = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(at + 1))
        assert server.start().wait_for_rows(1) == [{"ends": ends, "n": 2}]


def test_a_chunk_whose_write_was_torn_counts_when_it_is_sent_again(tmp_path):
    with Sidecar(tmp_path, TRIPLES) as server:
        send(server, 1)
        send(server, 10, chunk="torn")
        server.kill()
        (segment,) = (server.state / "journal").iterdir()
        segment.write_bytes(segment.read_bytes()[:-5])
        send(server.start(), 10, chunk="torn")
        send(server, 100)
        assert server.wait_for_rows(1) == [{"total": 111}]
        assert "a write that was torn" in server.log()


@pytest.mark.parametrize(("end", "victim"), [(Sidecar.stop, "checkpoint"), (Sidecar.kill, "journal/*")])
def test_damaged_state_is_kept_aside_and_new_rows_still_reach_the_output(tmp_path, end, victim):
    with Sidecar(tmp_path, TRIPLES) as server:
        send(server, 1, 1, 1)
        server.wait_for_rows(1)
        end(server)
        (path,) = server.state.glob(victim)
        flip_a_byte(path, 60)
        damaged = path.read_bytes()
        send(server.start(), 2, 2, 2)
        assert server.wait_for_rows(2) == [{"total": 3}, {"total": 6}]
        assert f"[error] {path}" in server.log()
        server.kill()
        send(server.start(), 3, 3, 3)
        assert server.wait_for_rows(3) == [{"total": 3}, {"total": 6}, {"total": 9}]
        assert damaged in [kept.read_bytes() for kept in (server.state / "damaged").iterdir()]


def test_the_state_is_private_and_has_one_owner(tmp_path):
    (tmp_path / "second").mkdir()
    with Sidecar(tmp_path, TRIPLES) as server:
        send(server, 1, 2, 3, 4)
        second = Sidecar(
            tmp_path / "second", {"state_dir": str(server.state), "inputs": [{"port": free_port()}]}
        )
        assert second.start(wait=False).process.wait(20) == 1
        assert "in use by another process" in second.log()
        assert server.stop() == 0
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in [server.state, *server.state.rglob("*")]}
    assert {path: mode for path, mode in modes.items() if mode & 0o077} == {}
    assert list((server.state / "journal").iterdir()) == []


def test_a_record_that_no_window_takes_is_a_dead_letter_once(tmp_path):
    sql = "SELECT sum(v) AS total FROM www GROUP BY TumblingWindow(second, 1)"
    with Sidecar(tmp_path, TO_FILE | {"queries": {"q": {"sql": sql}}}) as server:
        future = int(time.time()) + 400 * 86400
        send(server, 1, at=future)
        server.kill()
        send(server.start(), 2, at=future)
        letters = server.dead_letters()
    assert [(letter["time"], letter["tag"], letter["record"]) for letter in letters] == [
        (future, "www", {"v": 1}),
        (future, "www", {"v": 2}),
    ]
    assert "ahead of this machine" in letters[0]["reason"]


def test_an_ack_does_not_wait_for_the_rest_of_the_next_frame(tmp_path):
    with Sidecar(tmp_path, TRIPLES) as server, server.connect() as sender:
        first, second = (packed_frame("www", [{"v": 1}], chunk=name) for name in "ab")
        sender.socket.sendall(first + second[:-1])
        assert sender.read_ack() == "a"
        sender.socket.sendall(second[-1:])
        assert sender.read_ack() == "b"
        server.kill()
        send(server.start(), 1)
        assert server.wait_for_rows(1) == [{"total": 3}]
