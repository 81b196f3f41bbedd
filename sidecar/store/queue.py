"""One output's parcels on disk, from when their journal entries are synced until they are delivered.

Each frame is a msgpack array of parcels. Segments are synced only by a checkpoint: until then
the journal can make the same parcels again, and `append` passes over those that are still here.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import msgspec

from sidecar.outputs.contract import Parcel
from sidecar.store import frames
from sidecar.store.cursor import Cursor
from sidecar.store.directory import StateDirectory, make_folder

_SEGMENT_SIZE = 4 << 20
_FRAME_SIZE = 1 << 20
_decode = msgspec.msgpack.Decoder(list[Parcel]).decode


@dataclass(slots=True)
class _Segment:
    path: Path
    size: int
    read: int = frames.HEADER_SIZE
    synced: bool = False


@dataclass(frozen=True, slots=True)
class Taken:
    parcels: list[Parcel]
    segment: _Segment
    end: int


class OutputQueue:
    """One thread appends, another takes and confirms, and a third syncs."""

    def __init__(self, state: StateDirectory, name: str, checkpointed: int) -> None:
        """`checkpointed` is the last sequence number that the journal cannot make again."""
        self.name = name
        self.on_append: Callable[[], object] = lambda: None
        self._state = state
        home = state.folder("outputs", quote(name, safe="").replace(".", "%2E"))
        self.plugin_folder = make_folder(home / "plugin")
        self._folder = make_folder(home / "queue")
        self._delivered = Cursor(state, home / "delivered")
        self.origin = self._delivered.identity.hex()
        self._lock = threading.Lock()
        self._writer: frames.FrameWriter | None = None
        self._segments: deque[_Segment] = deque()
        self.last = max(checkpointed, self._delivered.value)
        """The highest sequence number that is stored or delivered."""
        self._recover(checkpointed)
        self.size = sum(segment.size - segment.read for segment in self._segments)
        """Undelivered bytes."""

    def _recover(self, checkpointed: int) -> None:
        """A power cut can leave holes in unsynced segments. The journal refills from the first."""
        unbroken = True
        for first, path in frames.numbered_files(self._folder).items():
            size = path.stat().st_size
            unbroken = unbroken and (first <= checkpointed or self._follows_on(path))
            if unbroken and size > frames.HEADER_SIZE:
                self._segments.append(_Segment(path, size))
                continue
            if size:
                why = "it is incomplete, and is rebuilt from the journal"
                self._state.set_aside(path, why, level=logging.WARNING)
            path.unlink()

    def _follows_on(self, path: Path) -> bool:
        last = self.last
        for _, _, payload in frames.read_stretches(path):
            if payload is None or (parcels := _decode(payload))[0].sequence > last + 1:
                return False
            last = max(last, parcels[-1].sequence)
        self.last = last
        return True

    @property
    def depth(self) -> int:
        """Undelivered parcels."""
        return self.last - self._delivered.value if self.size else 0

    def append(self, parcels: list[Parcel]) -> None:
        """After an OSError, call it again with the same parcels."""
        for run in _runs([parcel for parcel in parcels if parcel.sequence > self.last]):
            payload = msgspec.msgpack.encode(run)
            with self._lock:
                if self._writer and self._writer.size >= _SEGMENT_SIZE:
                    self._seal()
                if self._writer is None:
                    self._writer = frames.FrameWriter(frames.numbered_path(self._folder, run[0].sequence))
                    self._segments.append(_Segment(self._writer.path, frames.HEADER_SIZE))
                self._writer.append(payload)
                segment = self._segments[-1]
                self.size += self._writer.size - segment.size
                segment.size, self.last = self._writer.size, run[-1].sequence
            self.on_append()

    def seal(self) -> None:
        """Called at a checkpoint's place in the queue, so that no segment spans one."""
        with self._lock:
            self._seal()
            self._prune()

    def _seal(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _prune(self) -> None:
        while len(self._segments) > bool(self._writer) and self._segments[0].read >= self._segments[0].size:
            self._segments.popleft().path.unlink(missing_ok=True)

    def take(self) -> Taken | None:
        """The oldest undelivered parcels, which stay here until confirmed. May be none, after damage."""
        with self._lock:
            self._prune()
            if not self._segments or self._segments[0].read >= self._segments[0].size:
                return None
            segment = self._segments[0]
            end = segment.size
        try:
            marker, data = frames.read_range(segment.path, segment.read, end)
        except FileNotFoundError:
            self._state.report_missing(segment.path, "its undelivered rows are lost")
            return Taken([], segment, end)
        payloads = [stretch.payload for stretch in frames.stretches(data, marker)] if marker else [None]
        if any(payload is None for payload in payloads) or len(data) < end - segment.read:
            self._state.set_aside(segment.path, "part of it is damaged, and those rows are not delivered")
        parcels = [parcel for payload in payloads if payload is not None for parcel in _decode(payload)]
        return Taken([parcel for parcel in parcels if parcel.sequence > self._delivered.value], segment, end)

    def confirm(self, taken: Taken) -> None:
        if taken.parcels:
            self._delivered.move(taken.parcels[-1].sequence)
        with self._lock:
            self.size -= taken.end - taken.segment.read
            taken.segment.read = taken.end

    def sync(self) -> None:
        """Make durable all that was appended before the last `seal`."""
        with self._lock:
            sealed = list(self._segments)[: -1 if self._writer else None]
        for segment in sealed:
            if not segment.synced:
                with suppress(FileNotFoundError):  # delivered meanwhile
                    frames.sync_path(segment.path)
                segment.synced = True
        frames.sync_path(self._folder)
        self._delivered.sync()


def _runs(parcels: list[Parcel]) -> Iterator[list[Parcel]]:
    start = size = 0
    for end, parcel in enumerate(parcels, 1):
        size += len(parcel.entries)
        if size >= _FRAME_SIZE or end == len(parcels):
            yield parcels[start:end]
            start, size = end, 0
