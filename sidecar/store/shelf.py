"""Cold engine state on disk, changed only in step with checkpoints.

New values stay in memory, covered by the journal, until a checkpoint writes them as one pack
and records where every key lies. A pack is deleted once a checkpoint no longer points into it.
"""

import os
from collections import Counter
from collections.abc import Iterator, MutableMapping
from compression import zstd
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from sidecar.store import frames
from sidecar.store.directory import StateDirectory

_SPARSE = 0.25
"""A pack with less than this share still in use has the rest moved, so that it can be deleted."""


class Place(NamedTuple):
    pack: int
    start: int
    end: int


@dataclass(frozen=True)
class Packing:
    """The shelf at a checkpoint's instant."""

    number: int
    fresh: dict[str, bytes]
    before: dict[str, Place]
    after: dict[str, Place] = field(default_factory=dict)


class DiskShelf(MutableMapping[str, bytes]):
    def __init__(self, state: StateDirectory) -> None:
        self._state = state
        self._folder = state.folder("shelf")
        self._fresh: dict[str, bytes] = {}
        self.places: dict[str, Place] = {}
        self.fresh_size = 0

    def __getitem__(self, key: str) -> bytes:
        if key in self._fresh:
            return self._fresh[key]
        if (packed := self._read(self.places[key])) is None:
            raise KeyError(key)
        return zstd.decompress(packed)

    def __setitem__(self, key: str, value: bytes) -> None:
        if key in self:
            del self[key]
        self._fresh[key] = value
        self.fresh_size += len(value)

    def __delitem__(self, key: str) -> None:
        if key in self._fresh:
            self.fresh_size -= len(self._fresh.pop(key))
        else:
            del self.places[key]

    def __contains__(self, key: object) -> bool:
        return key in self._fresh or key in self.places

    def __iter__(self) -> Iterator[str]:
        return iter([*self.places, *self._fresh])

    def __len__(self) -> int:
        return len(self.places) + len(self._fresh)

    def _read(self, place: Place) -> bytes | None:
        path = frames.numbered_path(self._folder, place.pack)
        consequence = "late records can no longer revise a window that it held"
        if not path.exists():
            self._state.report_missing(path, consequence)
            return None
        marker, data = frames.read_range(path, place.start, place.end)
        if marker and data and (payload := next(frames.stretches(data, marker)).payload) is not None:
            return bytes(payload)
        self._state.set_aside(path, f"part of it is damaged, so {consequence}")
        return None

    def begin_pack(self) -> Packing:
        number = max(frames.numbered_files(self._folder), default=0) + 1
        return Packing(number, dict(self._fresh), dict(self.places))

    def write_pack(self, packing: Packing) -> None:
        """Fill in `packing.after`. Runs off the loop, and changes nothing that the engine reads."""
        sparse = self._sparse_packs(packing.before)
        packing.after.update(
            (key, place) for key, place in packing.before.items() if place.pack not in sparse
        )
        if not packing.fresh and not sparse:
            return
        with closing(frames.FrameWriter(frames.numbered_path(self._folder, packing.number))) as writer:
            for key, packed in self._values(packing, sparse):
                start = max(writer.size, frames.HEADER_SIZE)
                writer.append(packed)
                packing.after[key] = Place(packing.number, start, writer.size)
            os.fsync(writer.fd)
        frames.sync_path(self._folder)

    def _values(self, packing: Packing, sparse: set[int]) -> Iterator[tuple[str, bytes]]:
        for key, place in packing.before.items():
            if place.pack in sparse and (packed := self._read(place)) is not None:
                yield key, packed
        for key, value in packing.fresh.items():
            yield key, zstd.compress(value, 1)

    def _sparse_packs(self, places: dict[str, Place]) -> set[int]:
        used = Counter[int]()
        for place in places.values():
            used[place.pack] += place.end - place.start
        packs = frames.numbered_files(self._folder)
        return {n for n, size in used.items() if n not in packs or size < packs[n].stat().st_size * _SPARSE}

    def finish_pack(self, packing: Packing) -> None:
        """The checkpoint is durable. Keys that were deleted or put again meanwhile stay that way."""
        for key, place in packing.after.items():
            if key in self.places:
                self.places[key] = place
            elif key in packing.fresh and self._fresh.get(key) is packing.fresh[key]:
                del self[key]
                self.places[key] = place

    def discard_all_but(self, places: dict[str, Place]) -> None:
        used = {place.pack for place in places.values()}
        for number, path in frames.numbered_files(self._folder).items():
            if number not in used:
                path.unlink()
