"""Damaged streams may be refused, and nothing else. SIDECAR_FUZZ_SECONDS makes the run longer."""

import gzip
import itertools
import logging
import os
import random
import time
from compression import zstd
from pathlib import Path

import msgspec

from sidecar.forward.packing import ProtocolError
from sidecar.outputs.contract import Parcel
from sidecar.records.decode import BatchDecoder
from sidecar.records.projection import WHOLE, Projection
from sidecar.records.stored import pack_batch, unpack_batch
from tests.support.forward import NOW, SECONDS, Recorder, converse, entries, event_time, pack

RECORDS = [{"path": "/", "req_time": 0.5, "user": {"name": "é", "roles": [1, None, {"k": b"v"}]}}] * 3
CAPTURES = [path.read_bytes() for path in sorted(Path(__file__).with_name("captures").glob("*.bin"))]
STREAMS = [
    pack(*(["t", SECONDS, record, {}] for record in RECORDS), ["t", event_time(), {}, {"chunk": "c"}]),
    pack(["t", [[[event_time(), {}], record] for record in RECORDS], {"chunk": "c", "fluent_signal": 0}]),
    b'["t",1700000000.5,{"path":"\\"]\\u00e9","user":{"name":[1e9]}},{"chunk":"c"}] ["t",[[1,{}]]]',
]
PROJECTIONS = [
    Projection(frozenset({("path",), ("req_time",), ("user", "name")}), times=True),
    Projection(frozenset({WHOLE})),
]


class EveryReader(Recorder):
    def __init__(self, decoders):
        super().__init__()
        self.decoders = decoders

    def receive(self, chunk, receipt):
        for projection, decoder in self.decoders:
            batch = decoder.decode(chunk, NOW)
            assert len(unpack_batch(projection, pack_batch(batch)).rows) == len(batch.rows)
            if batch.rows and batch.times:
                (low, high), times = batch.times.span(), batch.times.millis()
                assert 0 <= min(times) - low < 1000 and 0 <= high - max(times) < 1000
        for keep in (None, "path".__ne__):
            data, count = chunk.raw_entries(NOW, keep)
            assert len(Parcel("t", count, data).rows()) == count
        super().receive(chunk, receipt)


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 5])] = rng.choice(
            [
                rng.randbytes(rng.choice([0, 1, 1, 4])),
                bytes([rng.randrange(0xC0, 0xE0)]),
                bytes([rng.choice([0x91, 0x81, 0x5B])]) * rng.choice([1, 1, 120, 1100]),
                data[rng.randrange(len(data) + 1) :][:20],
            ]
        )
    return bytes(data)


def damaged_stream(rng):
    if rng.random() < 0.5:
        return damage(rng.choice(CAPTURES if rng.random() < 0.05 else STREAMS), rng)
    name, compress = rng.choice([("text", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)])
    payload = compress(damage(entries(RECORDS), rng))
    payload = damage(payload, rng) if rng.random() < 0.2 else payload
    return pack(["t", payload, {"compressed": name, "size": rng.randrange(5), "chunk": "c"}])


def outcome(data, step, decoders):
    got = EveryReader(decoders)
    try:
        converse(data, step, got)
    except ProtocolError:
        got.replies.append("refused")
    return msgspec.json.encode(got.events), got.replies


def test_damaged_streams_give_the_same_result_however_they_are_split(caplog):
    caplog.set_level(logging.ERROR, "sidecar")
    decoders = [(projection, BatchDecoder(projection)) for projection in PROJECTIONS]
    stop = time.monotonic() + float(os.environ.get("SIDECAR_FUZZ_SECONDS", 0))
    for seed in itertools.takewhile(lambda seed: seed < 2000 or time.monotonic() < stop, itertools.count()):
        rng = random.Random(seed)
        data = damaged_stream(rng)
        try:
            assert outcome(data, None, decoders) == outcome(data, rng.randrange(1, 40), decoders)
        except Exception as error:
            error.add_note(f"seed {seed}: {data[:600]!r}")
            raise
    print(f"{seed + 1} streams")
