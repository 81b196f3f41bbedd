"""Decoding around a few untidy entries gives what decoding each alone does, and leaves the bytes as sent."""

import random

import msgpack
import msgspec
import pytest

from sidecar import counters
from sidecar.forward.packing import HEADROOM
from sidecar.records.chunk import Chunk
from sidecar.records.decode import BatchDecoder
from sidecar.records.projection import Projection
from tests.support.forward import NOW, SECONDS, event_time, pack

PATHS = frozenset([("k",), ("v",)])
UNTIDY = [
    pack({b"k": "bin key", b"v": 1}),
    pack({"k": b"bin value", "v": 2}),
    pack({"k": "caf?", "v": 3}).replace(b"?", b"\xff"),
    pack({"k": "nan", "v": float("nan")}),
    pack({1: 2, "k": "long", "v": 4, "unread": "x" * 50_000}),
]
FAULTY = [pack("no map"), b"\x81\xa1k" + b"\x91" * 1500 + b"\x01", b"\xc1"]


def decoded(projection, entries, **framing):
    counters.totals.clear()
    decoder, payload = BatchDecoder(projection), bytearray(HEADROOM) + entries
    tidy = pack(*[[SECONDS, {"k": "a", "v": 1}]] * 3)
    decoder.decode(Chunk.of_entries("t", tidy), NOW)
    batch = decoder.decode(Chunk("t", memoryview(payload), **framing), NOW)
    assert payload[HEADROOM:] == entries
    return msgspec.to_builtins(batch.rows), batch.shape, counters.totals.get("dropped_records")


@pytest.mark.parametrize("seed", range(80))
def test_runs_equal_single_entries(seed):
    chance = random.Random(seed)
    tagged, count = seed % 4 == 0, chance.randrange(1, 300)
    records = [pack({"k": "k" * chance.randrange(40), "v": index}) for index in range(count)]
    times = [pack(event_time(SECONDS, index)) for index in range(count)]
    for _ in range(chance.choice([1, 3, 9, 60])):
        records[chance.choice([0, -1, chance.randrange(count), chance.randrange(count)])] = chance.choice(
            UNTIDY
        )
    if seed % 5 == 1:
        records[chance.randrange(count)] = chance.choice(FAULTY)
    if seed % 5 == 2:
        times[chance.randrange(count)] = pack("no time")
    if seed % 5 == 3:
        times[-1], records[-1] = pack(event_time(0xFFFFFFFE, 0)), pack({})
    head = b"\x93\xa1t" if tagged else b"\x92"
    entries = b"".join(head + time + record for time, record in zip(times, records, strict=True))
    framing = {"tagged": tagged, "size_hint": chance.choice([count, count, count - 1, count + 1, None])}
    singly = decoded(Projection(PATHS, times=True), entries, **framing)
    assert decoded(Projection(PATHS), entries, **framing) == singly
    assert len(singly[0]) >= count - 1 or FAULTY[-1] in records


def test_a_group_marker_is_no_record_for_a_query_that_reads_nothing():
    decoder = BatchDecoder(Projection())
    entries = pack(*[[event_time(), {}]] * 3000, [event_time(0xFFFFFFFE, 0), {}])
    assert [len(decoder.decode(Chunk.of_entries("t", entries), NOW).rows) for _ in range(3)] == [3000] * 3


@pytest.mark.parametrize("time", [float("nan"), 2**63, "soon", msgpack.ExtType(5, b"x")])
def test_an_entry_that_is_counted_as_dropped_reaches_no_query(time):
    decoder = BatchDecoder(Projection(PATHS))
    for _ in range(3):
        chunk = Chunk.of_entries("t", pack([SECONDS, {"k": "a", "v": 1}], [time, {"k": "a", "v": 2}]))
        if isinstance(time, msgpack.ExtType):
            assert chunk.raw_entries(NOW)[1] == 1
        assert len(decoder.decode(chunk, NOW).rows) == 1
