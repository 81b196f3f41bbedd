"""The benchmark sends what it says it sends, and notices a wrong count."""

import gzip
import io
import time
from dataclasses import replace

import msgpack
import pytest

from bench import framing, records, sinks, workloads
from bench.report import CellError
from bench.run import Traffic
from bench.tally import Tally

SECOND = 1_767_225_600


def unpack_all(data, **options):
    return list(msgpack.Unpacker(io.BytesIO(data), **options))


def decode(frame):
    """The (tag, second, record) of each entry, and the last frame's options."""
    events = []
    for tag, second, *rest in unpack_all(b"".join(frame.parts("id")), unicode_errors="surrogateescape"):
        if isinstance(second, int):
            events.append((tag, second, rest[0]))
            continue
        entries = second
        if isinstance(entries, str):
            data = entries.encode(errors="surrogateescape")
            data = gzip.decompress(data) if rest[0]["compressed"] == "gzip" else data
            entries = unpack_all(data)
        for stamp, record in entries:
            stamp = stamp[0] if isinstance(stamp, list) else stamp
            events.append((tag, int.from_bytes(stamp.data[:4]), record))
    return events, rest[-1]


@pytest.mark.parametrize("frame_of", [framing.packed, framing.gzipped, framing.fluent_bit, framing.messages])
def test_each_framing_carries_the_records(frame_of):
    sent = records.generate(records.kubernetes, 1, 20)
    events, options = decode(frame_of("app", sent, SECOND))
    assert events == [("app", SECOND, record) for record in sent]
    assert options["chunk"] == "id"


def test_records_have_the_stated_sizes_and_groups():
    access = records.generate(records.access, 1, 5000)
    assert access == records.generate(records.access, 1, 5000) != records.generate(records.access, 2, 5000)
    assert len(framing.entries(access, SECOND)) / 5000 == pytest.approx(231, abs=1)
    assert {len(record) for record in access} == {10}
    assert len({record["path"] for record in access}) == 200
    assert len({record["user"] for record in access}) == 5000
    pods = records.generate(records.kubernetes, 1, 100)
    assert len(framing.entries(pods, SECOND)) / 100 == pytest.approx(1000, rel=0.03)


@pytest.mark.parametrize("kind", records.UNTIDY)
def test_one_record_in_a_hundred_is_untidy(kind):
    pairs = zip(
        records.generate(records.access, 1, 500), records.generate(records.UNTIDY[kind], 1, 500), strict=True
    )
    assert sum(clean != untidy for clean, untidy in pairs) == 5


def test_expected_counts_match_what_crosses_the_socket():
    traffic = Traffic.of(replace(workloads.FILTERED, pool=600, chunk=200, connections=2), seed=3)
    with sinks.serving(sinks.ForwardHandler) as sink:
        traffic.load.send(sink.port, traffic.load.for_records(1400))
    frames = [frame for stream in sink.forward_streams for frame in unpack_all(b"".join(stream), raw=True)]
    received = [record for frame in frames for _, record in unpack_all(frame[1])]
    assert traffic.load.records == sink.rows() == sink.forward_entries() == len(received) == 1400
    assert len({frame[2][b"chunk"] for frame in frames}) == 7
    assert traffic.expected() == {"n_errors": sum(record["status"] >= 500 for record in received)}


def test_event_times_follow_the_clock(monkeypatch):
    load = Traffic.of(replace(workloads.TUMBLING, pool=10, chunk=10), seed=1).load
    monkeypatch.setattr(time, "time", lambda: SECOND + 0.5)
    [frame] = load.for_records(10)
    assert {second for _, second, _ in decode(frame)[0]} == {SECOND}


def test_tally_replaces_revised_rows_and_refuses_a_wrong_count(tmp_path):
    path = tmp_path / "rows"
    path.write_text(
        't1\tq\t{"k":"/","n_all":2}\nt2\tq\t{"k":"/","n_all":4}\n'
        't1\tq\t{"k":"/","n_all":3,"_revision":1}\nt3\tq\t{"k":"/","n_'
    )
    Tally(path, revisable=True).check("server", {"n_all": 7})
    with pytest.raises(CellError, match="server: n_all is 9, but should be 7"):
        Tally(path).check("server", {"n_all": 7})
