"""What the file output must remember through a crash.

Two slot files take turns, each holding a CRC-32 and then a msgpack `Intent`. A save overwrites the slot
that does not hold the last synced intent, so a torn save leaves that one to fall back on.
"""

import os
import zlib
from pathlib import Path

import msgspec

from .disk import opened, sync_directory, write_all

_HEADER = 8  # the checksum, then the length


class Place(msgspec.Struct, array_like=True):
    """Where a parcel's lines go in one file."""

    inode: int
    offset: int


class Intent(msgspec.Struct):
    origin: str
    version: int = 1
    generation: int = 0
    done: int = -1
    """Every parcel up to this sequence number is wholly in its files."""
    places: dict[str, dict[int, Place]] = {}
    """By path and sequence number, for later parcels that may be partly written."""
    uncompressed: dict[str, int] = {}
    """Files that await compression, each with a time in its slice."""
    compressing: tuple[str, int] | None = None
    """A file whose archive is about to be replaced, and the new archive's inode."""


class Ledger:
    def __init__(self, directory: Path, origin: str) -> None:
        self._slots = [directory / "intent.0", directory / "intent.1"]
        for slot in self._slots:
            # Whatever is relied on from here on must outlast a power cut.
            with opened(slot, os.O_WRONLY | os.O_CREAT, 0o600) as descriptor:
                os.fsync(descriptor)
        sync_directory(directory)
        saved = {slot: intent for slot in self._slots if (intent := _read(slot))}
        if saved and max(saved, key=lambda slot: saved[slot].generation) == self._slots[0]:
            self._slots.reverse()
        self.intent = saved.get(self._slots[1]) or Intent(origin)
        if self.intent.origin != origin:
            self.intent = msgspec.structs.replace(self.intent, origin=origin, done=-1, places={})

    def save(self, *, sync: bool) -> None:
        self.intent.generation += 1
        body = msgspec.msgpack.encode(self.intent)
        with opened(self._slots[0], os.O_WRONLY) as descriptor:
            write_all(descriptor, zlib.crc32(body).to_bytes(4) + len(body).to_bytes(4) + body)
            if sync:
                os.fsync(descriptor)
                self._slots.reverse()


def _read(slot: Path) -> Intent | None:
    data = slot.read_bytes()
    body = data[_HEADER : _HEADER + int.from_bytes(data[4:_HEADER])]
    if not body or zlib.crc32(body).to_bytes(4) != data[:4]:
        return None
    return msgspec.msgpack.decode(body, type=Intent)
