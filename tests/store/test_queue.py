import random

from sidecar.outputs.contract import Parcel
from sidecar.store.queue import OutputQueue


def parcels(first, last, size=10):
    return [Parcel("t", 1, bytes(size), sequence=number) for number in range(first, last + 1)]


def drain(queue):
    numbers = []
    while taken := queue.take():
        numbers += [parcel.sequence for parcel in taken.parcels]
        queue.confirm(taken)
    return numbers


def segments(state):
    return sorted((state.path / "outputs/out/queue").iterdir())


def test_unconfirmed_parcels_come_again_under_the_same_origin(state):
    queue = OutputQueue(state, "out", 0)
    queue.append(parcels(1, 2))
    queue.confirm(queue.take())
    queue.append(parcels(3, 4))
    queue.take()
    again = OutputQueue(state, "out", 0)
    again.append(parcels(1, 5))
    assert (again.origin, again.depth) == (queue.origin, 3)
    assert drain(again) == [3, 4, 5]
    assert (again.size, again.depth) == (0, 0)


def test_delivered_segments_leave_the_disk(state):
    queue = OutputQueue(state, "out", 0)
    queue.append(parcels(1, 12, size=1 << 20))
    assert len(segments(state)) == 3
    assert drain(queue) == list(range(1, 13))
    queue.seal()
    assert segments(state) == []


def test_whatever_a_power_cut_does_to_unsynced_segments_each_parcel_comes_once_in_order(state):
    chance = random.Random(1)
    checkpointed = last = 0
    queue = OutputQueue(state, "out", 0)
    delivered, synced = [], set()
    for _ in range(200):
        for _ in range(chance.randrange(4)):
            queue.append(parcels(last + 1, last := last + chance.randint(1, 3)))
        if chance.random() < 0.3:
            delivered += drain(queue)
        if chance.random() < 0.3:
            queue.seal()
            queue.sync()
            checkpointed, synced = last, set(segments(state))
        for path in sorted(set(segments(state)) - synced):
            data = path.read_bytes()
            at = chance.randrange(len(data))
            path.write_bytes(chance.choice([data, data[:at], data[:at] + bytes(8) + data[at + 8 :], b""]))
        queue = OutputQueue(state, "out", checkpointed)
        queue.append(parcels(checkpointed + 1, last))
    assert delivered + drain(queue) == list(range(1, last + 1))


def test_damage_behind_a_checkpoint_is_kept_aside_and_the_rest_is_delivered(state, caplog):
    queue = OutputQueue(state, "out", 0)
    for number in 1, 2, 3:
        queue.append(parcels(number, number, size=100))
    (path,) = segments(state)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert drain(OutputQueue(state, "out", 3)) == [1, 3]
    assert "those rows are not delivered" in caplog.text
    assert [kept.read_bytes() for kept in (state.path / "damaged").iterdir()] == [data]


def test_an_output_name_cannot_leave_the_state_directory(state):
    for name in "..", "../../x", "a/b":
        assert OutputQueue(state, name, 0).plugin_folder.resolve().parent.parent == state.path / "outputs"
