import struct
import zlib

import msgspec
import pytest

from sidecar.store import frames
from sidecar.store.journal import Journal

GROUPS = [["a", "b"], ["c" * 40], ["d"]]


def written(state):
    """The path of a segment that holds GROUPS, and where each of its frames ends."""
    journal = Journal(state)
    path = frames.numbered_path(state.path / "journal", 1)
    ends = []
    for group in GROUPS:
        journal.append(1, [Journal.frame(group)])
        ends.append(path.stat().st_size)
    journal.close()
    return path, ends


def entries(state):
    return [msgspec.msgpack.decode(entry) for entry in Journal(state).read(1)]


def test_a_segment_cut_at_any_byte_gives_the_whole_groups_before_the_cut(state):
    path, ends = written(state)
    data = path.read_bytes()
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        expected = [entry for group, end in zip(GROUPS, ends, strict=True) if end <= size for entry in group]
        assert entries(state) == expected


def test_any_changed_byte_costs_only_its_own_group_and_is_kept_aside(state, caplog):
    path, ends = written(state)
    data = path.read_bytes()
    for at in range(frames.HEADER_SIZE, len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        hit = next(index for index, end in enumerate(ends) if at < end)
        caplog.clear()
        assert entries(state) == [
            entry for index, group in enumerate(GROUPS) if index != hit for entry in group
        ]
        assert "the file is kept as" in caplog.text
    assert any((state.path / "damaged").iterdir())


def test_a_record_that_holds_a_frame_is_not_read_as_one(state):
    journal = Journal(state)
    payload = msgspec.msgpack.encode(["forged"])
    forged = frames.frame_head(frames.new_marker(), payload) + payload
    journal.append(1, [Journal.frame([forged + b"padding"])])
    path = frames.numbered_path(state.path / "journal", 1)
    path.write_bytes(path.read_bytes()[:-3])
    assert entries(state) == []


def test_a_missing_segment_is_reported(state, caplog):
    journal = Journal(state)
    for number in 1, 2, 3:
        journal.append(number, [Journal.frame([number])])
    frames.numbered_path(state.path / "journal", 2).unlink()
    assert entries(state) == [1, 3]
    assert "0002.log is missing" in caplog.text


def test_a_later_format_version_is_refused_and_left_alone(state):
    path, _ = written(state)
    fields = struct.pack(">8sI8s", b"SIDECAR\0", 99, b"12345678")
    path.write_bytes(fields + zlib.crc32(fields).to_bytes(4))
    with pytest.raises(frames.StateError, match="format version 99"):
        entries(state)
    assert not (state.path / "damaged").exists()
