import gzip
import json
from compression import zstd
from pathlib import Path

import msgpack
import pytest

from sidecar.forward import slices
from sidecar.forward.packing import ProtocolError
from tests.support.forward import NOW, SECONDS, Recorder, converse, counted, entries, event_time, pack

CAPTURES = Path(__file__).parent / "captures"
RECORDS = [json.loads(line) for line in (CAPTURES / "records.jsonl").read_text().splitlines()]
STEPS = pytest.mark.parametrize("step", [None, 1, 7], ids=["whole", "bytewise", "sevens"])


@STEPS
@pytest.mark.parametrize("capture", sorted(CAPTURES.glob("*.bin")), ids=lambda path: path.stem)
def test_captures_of_real_senders(capture, step):
    data = capture.read_bytes()
    got = converse(data * 2, step)
    assert got.records == ([] if "metrics" in capture.name else RECORDS * 2)
    assert all(tag == "app.access" and abs(time / 1000 - 1_799_174_400) < 999 for tag, time, _ in got.events)
    if "ack" in capture.stem.split("-") or "metrics" in capture.name:
        chunk_id = msgpack.unpackb(data, raw=True)[2][b"chunk"].decode()
        assert got.replies == [pack({"ack": chunk_id})] * 2
        assert all(each.content_hash == ("fluent-bit" in capture.name) for each in got.receipts)
    else:
        assert got.replies == []


@STEPS
@pytest.mark.parametrize("options", [[], [None], [{}], [{"size": 99}], [{"size": 1, "new": [1]}]])
def test_every_mode_with_any_options(step, options):
    two = [{"n": 1}, {"n": 2}]
    got = converse(
        pack(
            ["a", SECONDS, two[0], *options],
            None,
            ["a", SECONDS, two[1], *options],
            ["b", [[event_time(), record] for record in two], *options],
            {"not": "an array"},
            ["", entries(two), *options],
            [b"c", b"", *options],
        ),
        step,
    )
    assert got.events == [(tag, SECONDS * 1000, record) for tag in ("a", "b", "") for record in two]


@pytest.mark.parametrize(
    ("packed", "millis"),
    [
        (pack(event_time(SECONDS, 123_999_999)), SECONDS * 1000 + 123),
        (b"\xc7\x08\x00" + event_time(SECONDS, 5_000_000).data, SECONDS * 1000 + 5),
        (pack(SECONDS), SECONDS * 1000),
        (b"\xd2" + SECONDS.to_bytes(4), SECONDS * 1000),
        (b"\xd3" + SECONDS.to_bytes(8), SECONDS * 1000),
        (pack(-(2**30)), -(2**30) * 1000),
        (pack(SECONDS + 0.007), SECONDS * 1000 + 7),
        (pack(SECONDS * 1000 + 7), SECONDS * 1000 + 7),
        (pack(5), 5000),
        (pack(0), NOW),
        (pack(None), NOW),
        (pack(event_time(0, 0)), NOW),
        (pack([event_time(), {}]), SECONDS * 1000),
        (pack([SECONDS, {"otlp": {"a": 1}}]), SECONDS * 1000),
    ],
)
def test_every_form_of_time(packed, millis):
    assert converse(pack(["t", (b"\x92" + packed + b"\x80") * 2])).events == [("t", millis, {})] * 2


def test_group_markers_are_not_records():
    before = counted("dropped_records", "bad_entry")
    group = [[[event_time(seconds), {}], {"s": seconds}] for seconds in (0xFFFFFFFF, SECONDS, 0xFFFFFFFE)]
    assert converse(pack(["t", group])).records == [{"s": SECONDS}]
    assert counted("dropped_records", "bad_entry") == before


@pytest.mark.parametrize(
    "bad",
    [
        pack(7),
        pack([SECONDS]),
        pack([SECONDS, None]),
        pack([SECONDS, "text"]),
        pack(["soon", {}]),
        pack([float("nan"), {}]),
        pack([True, {}]),
        b"\x92\x01\x81\xa1a" + b"\x91" * 100 + b"\x01",
        b"\x92\x01\x81\xa1a" + b"\x91" * 5000 + b"\xcd\x01\x01",
    ],
    ids=range(9),
)
@pytest.mark.parametrize("size", [3, None])
def test_a_bad_entry_is_dropped_alone_and_the_chunk_acked(bad, size):
    before = counted("dropped_records", "bad_entry")
    got = converse(pack(["t", entries([{"n": 1}]) + bad + entries([{"n": 2}]), {"chunk": "c", "size": size}]))
    assert got.records == [{"n": 1}, {"n": 2}]
    assert got.replies == [pack({"ack": "c"})]
    assert counted("dropped_records", "bad_entry") == before + 1


@pytest.mark.parametrize("tail", [b"\xc1\x01", b"\x92\x01\x81"])
def test_entries_before_an_unreadable_tail_are_kept(tail):
    before = counted("dropped_records", "broken_entries")
    assert converse(pack(["t", entries([{"n": 1}]) + tail, {"size": 2}])).records == [{"n": 1}]
    assert counted("dropped_records", "broken_entries") == before + 1


def test_runs_of_messages_are_batched_but_keep_their_order_and_acks():
    messages = [["a", SECONDS, {"text": "chunk"}, {}]] * 500
    messages += [["a", SECONDS, {}, {"chunk": "x"}], ["a", SECONDS, {}, {}], ["b", SECONDS, {}, {}]]
    got = converse(pack(*messages))
    assert got.sizes == [500, 1, 1, 1]
    assert [receipt and receipt.id for receipt in got.receipts] == [None, b"x", None, None]
    assert got.replies == [pack({"ack": "x"})]


@pytest.mark.parametrize(("name", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_every_member_of_compressed_entries_is_read(name, compress):
    data = b"".join(compress(entries([record] * 40)) for record in RECORDS) + compress(entries(RECORDS * 40))
    got = converse(pack(["t", data, {"compressed": name}]))
    assert got.records == [record for record in RECORDS for _ in range(40)] + RECORDS * 40
    with pytest.raises(ProtocolError, match="cut short"):
        converse(pack(["t", data[:-3], {"compressed": name}]))


def test_gzip_members_are_not_mistaken_for_what_they_hold_or_what_follows():
    looks_like_a_member = {"bytes": gzip.compress(b"x")}
    stored, usual = gzip.compress(entries([looks_like_a_member]), 0), gzip.compress(entries(RECORDS))
    got = converse(pack(["t", stored + gzip.compress(b"") + usual + usual, {"compressed": "gzip"}]))
    assert got.records[1:] == RECORDS * 2
    for rest in (
        b"\x00" * 8,
        b"\x00" + usual[1:-8] + b"\x00" * 4 + usual[-4:],
        usual[:3],
        b"\x00" + usual[1:],
    ):
        with pytest.raises(ProtocolError, match=r"damaged|cut short"):
            converse(pack(["t", usual + rest, {"compressed": "gzip"}]))


@STEPS
def test_the_json_form(step):
    text = (
        b'["a", 1700000000, {"s": "]\\"}\\\\", "big": 1e999}]\n {"ignored": 1}'
        b'["b", [[1700000000.5, {"s": "\xff", "n": 99999999999999999999}]], {"chunk": "c"}]'
    )
    got = converse(text, step)
    assert got.events == [
        ("a", SECONDS * 1000, {"s": ']"}\\', "big": None}),
        ("b", SECONDS * 1000 + 500, {"s": "\ufffd", "n": 1e20}),
    ]
    assert got.replies == [b'{"ack":"c"}']


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b"\xc1", "not valid msgpack"),
        (b"\x93\xa1t\x01\xc1", "not valid msgpack"),
        (pack([1, 2, 3]), "tag is not a string"),
        (pack(["t"]), "array of 1"),
        (pack(["t", 5]), "neither entries"),
        (pack(["t" * 5000, []]), "tag is over"),
        (b"\x92\xa1t\xdb\xff\xff\xff\xff", "over the limit"),
        (b"\x92\xa1t\xdd\xff\xff\xff\xff", "over the limit"),
        (b"\x92\xa1t" + b"\x91" * 2000, "nested"),
        (pack(["t", b"", {"chunk": 5}]), "chunk id"),
        (pack(["t", b"x", {"compressed": "lz4"}]), "unknown compression"),
        (pack(["t", b"not gzip", {"compressed": "gzip"}]), "damaged"),
    ],
    ids=range(12),
)
def test_a_broken_frame_names_its_cause_and_loses_nothing_before_it(broken, cause):
    got = Recorder()
    with pytest.raises(ProtocolError, match=cause):
        converse(pack(["t", 1, {}], ["t", 1, {}]) + broken, receiver=got)
    assert got.records == [{}, {}]


@pytest.mark.parametrize(
    ("broken", "cause"), [(b"[1,]", "not valid JSON"), (b"[" * 600, "nested"), (b"x", "bracket")]
)
def test_broken_json(broken, cause):
    got = Recorder()
    with pytest.raises(ProtocolError, match=cause):
        converse(b'["t",1,{}]' + broken, receiver=got)
    assert got.records == [{}]


def test_a_frame_that_inflates_too_far_delivers_nothing():
    got = Recorder()
    frame = pack(["t", gzip.compress(entries(RECORDS * 100)), {"compressed": "gzip"}])
    with pytest.raises(ProtocolError, match="inflates to over the limit of 524288 bytes"):
        converse(frame, receiver=got, decompression_size_limit="512k")
    assert got.records == []


def test_large_frames_are_cut_alike_however_they_arrive(monkeypatch):
    monkeypatch.setattr(slices, "WHOLE_BYTES", 100_000)
    monkeypatch.setattr(slices, "SLICE_BYTES", 50_000)
    records = RECORDS * 70
    frames = [
        ["t", entries(records), {"chunk": "c"}],
        ["t", gzip.compress(entries(records)), {"chunk": "c", "compressed": "gzip"}],
        ["t", [[event_time(), record] for record in records], {"chunk": "c"}],
    ]
    cuts = set()
    for frame in frames:
        for step in (None, 9999):
            got = converse(pack(frame), step)
            assert got.records == records
            assert [receipt.part for receipt in got.receipts] == list(range(13))
            assert len(got.replies) == 1
            cuts.add(tuple(got.sizes))
    assert len(cuts) == 1


def test_source_address_key_replaces_what_the_sender_claims():
    got = converse(pack(["t", entries([{"from": "me", "a": 1}, {b"from": 2}])]), source_address_key="from")
    assert got.records == [{"a": 1, "from": "192.0.2.7"}, {"from": "192.0.2.7"}]
