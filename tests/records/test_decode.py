import random

import msgpack
import pytest

from sidecar.outputs.contract import Parcel
from sidecar.records import decode
from sidecar.records.chunk import Chunk
from sidecar.records.decode import BatchDecoder
from sidecar.records.projection import WHOLE, Projection, dig, lookup
from sidecar.records.stored import pack_batch, unpack_batch
from sidecar.values import MISSING, Kind, clean
from tests.support.forward import NOW, SECONDS, counted, entries, event_time, pack

PATHS = [
    ("a",),
    ("b_c",),
    ("m", "x"),
    ("m", "y_z"),
    ("n", "p", "q"),
    ("n", "r"),
    ("l", 0, "x"),
    ("m",),
    WHOLE,
]
TYPES = {Kind.STRING: {str}, Kind.NUMBER: {int, float}, Kind.BOOLEAN: {bool}}
ODD_VALUES = [
    None,
    True,
    1.5,
    "s",
    b"bin",
    "\udcff",
    float("nan"),
    float("inf"),
    [],
    {},
    [[[[[[1]]]]]],
    2**64 - 1,
]
RESPELT = {"b_c": ["b.c", "b c", "b→c"], "y_z": ["y-z"]}


def chunk_of(records):
    return Chunk.of_entries("t", entries(records))


def spoil(value, rng, rate):
    if rng.random() < rate:
        return rng.choice(ODD_VALUES)
    if type(value) is not dict:
        return value
    spoilt = {}
    for key, item in value.items():
        if rng.random() < rate:
            key = rng.choice([key.encode(), 7, "other", *RESPELT.get(key, [])])
        spoilt[key] = spoil(item, rng, rate)
    return spoilt


def read(row, projection, path):
    return dig(getattr(row, projection.slots[path[0]]), path[1:])


@pytest.mark.parametrize("seed", range(60))
def test_rows_equal_plain_decoding_and_have_their_shape(seed, monkeypatch):
    monkeypatch.setattr(decode, "RELEARN_AFTER", 3)
    rng = random.Random(seed)
    projection = Projection(frozenset(rng.sample(PATHS, rng.randrange(5))), times=True)
    keep = rng.choice([None, None, "b_c".__ne__, "b.c".__ne__, "m".__ne__])
    decoder = BatchDecoder(projection, keep)
    tidy = {"a": 1, "b_c": "s", "m": {"x": 2.5, "y_z": True}, "n": {"p": {"q": "s"}, "r": 1}, "l": [{"x": 1}]}
    shapes = set()
    for _ in range(60):
        rate = rng.choice([0, 0, 0.01, 0.1])
        sent = [spoil(tidy, rng, rate) for _ in range(rng.randrange(1, 12))]
        plain = [
            clean(msgpack.unpackb(pack(each), unicode_errors="replace", strict_map_key=False))
            for each in sent
        ]
        plain = [
            {k: v for k, v in each.items() if not keep or keep(k)} for each in plain if type(each) is dict
        ]
        decoded = decoder.decode(chunk_of(sent), NOW)
        shapes.add(decoded.shape)
        for batch in (decoded, unpack_batch(projection, pack_batch(decoded))):
            assert batch.shape == decoded.shape
            assert list(batch.times.millis()) == [SECONDS * 1000] * len(plain)
            for row, record in zip(batch.rows, plain, strict=True):
                for path in projection.paths:
                    expected = record if path == WHOLE else dig(lookup(record, path[0]), path[1:])
                    assert repr(read(row, projection, path)) == repr(expected)
                for path, kind in batch.shape:
                    value = getattr(row, projection.slots[path[0]])
                    for step in path[1:]:
                        value = value[step]
                    assert value is not MISSING and type(value) in TYPES.get(kind, {type(value)})
    assert len(shapes) <= decode.MOST_SHAPES


def test_the_shape_is_learnt_widened_and_narrowed_again():
    decoder = BatchDecoder(Projection(frozenset({("a",), ("k", "x")})))
    tidy = {"a": 1, "k": {"x": "s", "unread": b"\xff"}}
    narrow = {(("a",), Kind.NUMBER), (("k",), Kind.ANY), (("k", "x"), Kind.STRING)}
    batch = decoder.decode(chunk_of([tidy]), NOW)
    assert (batch.shape, batch.rows[0].f1, batch.times) == (narrow, {"x": "s"}, None)
    assert decoder.decode(chunk_of([tidy, {"a": "-"}]), NOW).shape == {(("a",), Kind.ANY)}
    shapes = [decoder.decode(chunk_of([tidy]), NOW).shape for _ in range(decode.RELEARN_AFTER)]
    assert shapes[0] != shapes[-1] == narrow


@pytest.mark.parametrize(
    "stamps", [[(SECONDS + 1, 0), (SECONDS, 999_999_999)], [(SECONDS, 4 * 10**9), (SECONDS + 1, 0)], [(5, 0)]]
)
def test_the_span_is_that_of_the_times(stamps):
    chunk = Chunk.of_entries("t", pack(*([event_time(*stamp), {}] for stamp in stamps)))
    times = BatchDecoder(Projection(times=True)).decode(chunk, NOW).times
    millis = [seconds * 1000 + nanoseconds // 10**6 for seconds, nanoseconds in stamps]
    assert (list(times.millis()), times.span()) == (millis, (min(millis), max(millis)))


def test_events_keep_their_exact_times_and_come_back_clean():
    times = [0, 1, -1500, NOW + 7, 253402300799999]
    assert Chunk.of_events("t", [(time, {}) for time in times]).events(5) == [(time, {}) for time in times]
    assert Chunk.of_events("t", [(1, {"n": 10**30, "f": float("nan")})]).events(5) == [
        (1, {"n": 1e30, "f": None})
    ]
    assert Chunk.of_records("t", pack([{"a": 1}, 5, {b"b": 2}]), 9).events(5) == [
        (9, {"a": 1}),
        (9, {"b": 2}),
    ]


def test_raw_entries_keep_the_records_bytes_and_get_event_times():
    record = {"s": "\udcff", b"k": b"\x00", "secret": 1, 5: float("inf")}
    for time in (event_time(), SECONDS, [event_time(), {}]):
        chunk = Chunk.of_entries("t", pack([time, record]) * 2)
        assert chunk.raw_entries(NOW, None) == (entries([record] * 2), 2)
        kept = {"s": "\udcff", 5: float("inf")}
        assert chunk.raw_entries(NOW, {"s", "5"}.__contains__) == (entries([kept] * 2), 2)


def test_a_bad_entry_counts_once_however_often_its_chunk_is_read():
    before = counted("dropped_records", "bad_entry")
    chunk = chunk_of([{"a": 1}, None])
    assert len(BatchDecoder(Projection()).decode(chunk, NOW).rows) == 1
    assert chunk.raw_entries(NOW, None) == (entries([{"a": 1}]), 1)
    assert counted("dropped_records", "bad_entry") == before + 1


@pytest.mark.parametrize(("levels", "taken"), [(100, 1), (101, 0), (2000, 0), (190_000, 0)])
def test_the_nesting_limit_is_the_same_for_every_reader(levels, taken):
    data = b"\x92\x01\x81\xa1a" + b"\x91" * (levels - 1) + b"\x01" + entries([{}])
    decoder = BatchDecoder(Projection(frozenset({("a",)})))
    assert len(decoder.decode(Chunk.of_entries("t", data), NOW).rows) == taken + 1
    assert len(Chunk.of_entries("t", data).events(NOW)) == taken + 1
    assert Chunk.of_entries("t", data).raw_entries(NOW, None)[1] == taken + 1


def test_container_keys_and_damaged_timestamps_cost_only_their_own_value():
    record = b"\x83" + pack({"k": 1}, 1, "list") + b"\x92\xd4\xff\x00\x07" + pack("n", 2)
    chunk = Chunk.of_entries("t", b"\x92" + pack(SECONDS) + record)
    expected = {"81a16b01": 1, "list": [None, 7], "n": 2}
    assert chunk.events(NOW) == [(SECONDS * 1000, expected)]
    data, count = chunk.raw_entries(NOW, None)
    assert [row.record for row in Parcel("t", count, data).rows()] == [expected]


def test_keys_inside_keys_take_no_more_room_than_their_bytes():
    key = b"\x81" * 20 + b"\x01" * 21
    chunk = Chunk.of_entries("t", b"\x92\x01\x81" + key + b"\x02")
    assert chunk.events(NOW) == [(1000, {key.hex(): 2})]


@pytest.mark.parametrize("seed", range(4))
def test_many_times_are_bounded_to_the_second(seed):
    rng = random.Random(seed)
    stamps = [(SECONDS + rng.randrange(5**seed + 1) * 3, rng.randrange(10**9)) for _ in range(200)]
    chunk = Chunk.of_entries("t", pack(*([event_time(*stamp), {}] for stamp in stamps)))
    times = BatchDecoder(Projection(times=True)).decode(chunk, NOW).times
    low, high = times.span()
    assert 0 <= min(times.millis()) - low < 1000
    assert 0 <= high - max(times.millis()) < 1000
