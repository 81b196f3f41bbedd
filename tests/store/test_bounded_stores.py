"""The stores that forget: dead letters, the fetch pool and remembered chunks."""

import json

import pytest
from msgspec.structs import replace

from sidecar import counters
from sidecar.inputs.receiver import Receipt
from sidecar.store.dead_letters import DeadLetter, DeadLetters
from sidecar.store.pool import FetchPool
from sidecar.store.resends import Resends, key_of


@pytest.fixture(autouse=True)
def fresh_counters(monkeypatch):
    monkeypatch.setattr(counters, "totals", {})


def letter(number):
    return DeadLetter(1.5, "tag", {"n": number}, "late")


def numbers(*paths):
    return [json.loads(line)["record"]["n"] for path in paths for line in path.read_text().splitlines()]


@pytest.mark.parametrize("at_once", [1, 70])
def test_dead_letters_keep_the_newest_within_the_limit_and_count_the_rest(state, at_once):
    letters = DeadLetters(state, limit=2000)
    for start in range(0, 210, at_once):
        letters.write([letter(number) for number in range(start, start + at_once)])
    files = sorted(state.path.glob("dead-letters*.jsonl"))
    discarded = counters.totals["dead_letters_discarded"][()]
    assert sum(path.stat().st_size for path in files) <= 2000
    assert numbers(*files) == list(range(discarded, 210))


def test_dead_letters_that_recovery_makes_again_are_written_once(state):
    DeadLetters(state, 10_000).write_numbered([(1, letter(1)), (2, letter(2))])
    letters = DeadLetters(state, 10_000)
    letters.write_numbered([(1, letter(1)), (2, letter(2)), (3, letter(3))])
    assert numbers(letters.path) == [1, 2, 3]


def test_a_torn_dead_letter_does_not_spoil_the_next(state):
    letters = DeadLetters(state, 10_000)
    letters.path.write_text('{"time":1')
    letters.write([letter(1)])
    line = letters.path.read_text().splitlines()[1]
    assert json.loads(line) == {"time": 1.5, "tag": "tag", "record": {"n": 1}, "reason": "late"}


def test_a_full_pool_drops_the_oldest_rows_of_the_largest_query():
    pool = FetchPool(limit=2000)
    pool.add("quiet", "group", 0, [{"n": 0}])
    for number in range(100):
        pool.add("busy", None, number, [{"n": number}])
    dropped = sum(counters.totals["dropped_records"].values())
    restored = FetchPool(limit=2000)
    restored.restore(pool.snapshot())
    assert restored.see("quiet") == [(0, {"n": 0})]
    assert restored.see("busy") == [(number, {"n": number}) for number in range(dropped, 100)]
    assert restored.groups == {"quiet": "group", "busy": None}
    assert restored.size == pool.size <= 2000


def offer(resends, receipt):
    """Whether the chunk is counted."""
    if resends.is_resend(key_of(receipt), receipt):
        return False
    resends.remember(key_of(receipt), receipt)
    return True


def test_a_unique_id_is_a_resend_from_anywhere():
    resends, first = Resends(10), Receipt(b"id", "tag", "host", 1, content_hash=False)
    assert offer(resends, first)
    assert not offer(resends, first)
    assert not offer(resends, replace(first, host="relay", connection=2))
    assert offer(resends, replace(first, part=1))


def test_a_content_hash_is_a_resend_only_from_the_same_host_and_tag_on_another_connection():
    resends, first = Resends(10), Receipt(b"id", "tag", "host", 1, content_hash=True)
    assert offer(resends, first)
    assert offer(resends, first)
    assert offer(resends, replace(first, host="other", connection=2))
    assert offer(resends, replace(first, tag="other", connection=3))
    assert not offer(resends, replace(first, connection=4))
    assert offer(resends, replace(first, connection=4))


def test_the_latest_chunks_are_remembered_across_a_restart_and_old_ones_are_not():
    resends, restarted = Resends(10), Resends(10)
    receipts = [Receipt(bytes([n]), "tag", "host", 1, content_hash=False) for n in range(35)]
    assert all(offer(resends, receipt) for receipt in receipts)
    restarted.restore(resends.snapshot())
    known = [restarted.is_resend(key_of(receipt), receipt) for receipt in receipts]
    assert all(known[-10:])
    assert not any(known[:-20])
