"""Recognising results that went out to fluentd and came back in.

One that came back would match the same route and go out again, forever. fluentd may add fields and
change the time on the way, so any record with a result's tag and columns is a suspect. But another
sidecar's results look the same, so a suspect is stopped only if it is a row that was sent, or if it
keeps coming back.
"""

from collections import Counter, deque
from collections.abc import Sequence

import msgspec

from sidecar.outputs.contract import Parcel
from sidecar.pipeline.effects import Result
from sidecar.routing.fields import MARKS
from sidecar.values import Record

MOST_LAPS = 50
_MOST_KEPT_BYTES = 8 << 20
_PARCEL_OVERHEAD = 300
_MOST_ROWS = 200_000

type Sent = dict[str, tuple[str, frozenset[str]]]
"""For each tag sent, its query and the columns that all its rows had."""


def remember(sent: Sent, tag: str, result: Result, most_tags: int) -> None:
    row = result.rows[0]
    known = sent.get(tag)
    if known is None:
        if len(sent) >= most_tags:
            sent.clear()
        sent[tag] = result.query, frozenset(row).difference(MARKS)
    elif not row.keys() >= known[1]:
        sent[tag] = result.query, known[1].intersection(row)


class Returns:
    """The evidence against suspects. It is not saved: the journal holds the verdicts."""

    def __init__(self) -> None:
        self._parcels: deque[Parcel] = deque()
        self._size = 0
        self._times: dict[int, Counter[int]] = {}
        """For a row's digest, the seconds at which it was sent."""
        self._row_count = 0
        self._known: set[str] = set()
        self._shared: set[str] = set()
        """Tags under which others send too, so that an equal row proves nothing."""
        self._laps = Counter[int]()

    def note(self, parcel: Parcel) -> None:
        """Its rows are read only if a suspect comes."""
        self._parcels.append(parcel)
        self._size += len(parcel.entries) + _PARCEL_OVERHEAD
        while self._size > _MOST_KEPT_BYTES and len(self._parcels) > 1:
            self._size -= len(self._parcels.popleft().entries) + _PARCEL_OVERHEAD

    def judge(
        self, sent: Sent, tag: str, events: Sequence[tuple[int, Record]], sender: str, from_sidecar: bool
    ) -> list[bool]:
        """Whether each event came back. A sidecar keeps times, and may be resending dead letters."""
        self._read_parcels(sent)
        columns, verdicts, lapped, spent = sent[tag][1], [], set[int](), set[int]()
        for time, record in events:
            if not record.keys() >= columns:
                verdicts.append(False)
                continue
            digest, second = _digest(tag, record, columns), time // 1000
            times = self._times.get(digest, Counter())
            if times[second] and not from_sidecar and tag not in self._shared:
                times[second] -= 1
                verdicts.append(True)
                continue
            if not from_sidecar:
                self._shared.add(tag)
            restamped = not from_sidecar and (tag not in self._known or (bool(times) and second not in times))
            key = hash((digest, sender, None if restamped else second))
            if key not in lapped:
                lapped.add(key)
                self._laps[key] += 1
            verdicts.append(self._laps[key] > MOST_LAPS)
            if restamped and verdicts[-1]:
                spent.add(key)
        for key in spent:  # equal rows of a later time start afresh
            del self._laps[key]
        return verdicts

    def _read_parcels(self, sent: Sent) -> None:
        if self._row_count > _MOST_ROWS:
            self._row_count = 0
            self._times.clear()
            self._shared.clear()
            self._known.clear()
        if len(self._laps) > 5 * _MOST_ROWS:
            self._laps.clear()
        for parcel in self._parcels:
            if parcel.tag in sent:
                self._known.add(parcel.tag)
                self._row_count += parcel.count
                for row in parcel.rows():
                    digest = _digest(parcel.tag, row.record, sent[parcel.tag][1])
                    self._times.setdefault(digest, Counter())[int(row.time)] += 1
        self._parcels.clear()
        self._size = 0


def _digest(tag: str, record: Record, columns: frozenset[str]) -> int:
    return hash((tag, msgspec.json.encode([record.get(name) for name in sorted(columns)])))
