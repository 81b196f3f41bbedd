"""The one file format of the state directory: a header, then checksummed frames.

    header  "SIDECAR\\0", version u32, marker (8 random bytes), CRC-32 of these 20 bytes
    frame   marker, payload length u64, CRC-32 of the payload, payload

Integers are big-endian. The marker lets a reader find the next frame after damage. It is
random, so that no sender can put something that reads as a frame inside a record.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

VERSION = 2
"""Each version so far only adds to the one before, so older files are read as they are."""
_MAGIC = b"SIDECAR\0"
_HEADER = struct.Struct(">8sI8s")
_FRAME = struct.Struct(">8sQI")
HEADER_SIZE = _HEADER.size + 4

_MOST_PARTS = 1024  # of one system call

type Checked = tuple[bytes, int]
"""A payload and its checksum."""


class StateError(Exception):
    """The state directory cannot be used, and has been left as it is."""


class DamageError(Exception):
    """Stored bytes are not the ones that were written."""


class Stretch(NamedTuple):
    start: int
    end: int
    payload: memoryview | None
    """None where the bytes are no valid frame."""


def new_marker() -> bytes:
    return os.urandom(8)


def header(marker: bytes) -> bytes:
    fields = _HEADER.pack(_MAGIC, VERSION, marker)
    return fields + crc32(fields).to_bytes(4)


def checked(payload: bytes) -> Checked:
    return payload, crc32(payload)


def frame_head(marker: bytes, payload: bytes, checksum: int | None = None) -> bytes:
    return _FRAME.pack(marker, len(payload), crc32(payload) if checksum is None else checksum)


def marker_of(data: bytes, path: Path) -> bytes | None:
    """The marker of a file that starts with `data`, or None if its header is not intact."""
    fields = data[: _HEADER.size]
    if not data.startswith(_MAGIC) or data[_HEADER.size : HEADER_SIZE] != crc32(fields).to_bytes(4):
        return None
    _, version, marker = _HEADER.unpack(fields)
    if version > VERSION:
        raise StateError(f"{path} has format version {version}, and this release reads up to {VERSION}")
    return bytes(marker)


def stretches(data: bytes, marker: bytes, start: int = 0) -> Iterator[Stretch]:
    """Divide all of `data` from `start` on into frames and the damage between them."""
    while start < len(data):
        payload = _payload_at(data, marker, start)
        if payload is not None:
            end = start + _FRAME.size + len(payload)
        elif (end := data.find(marker, start + 1)) < 0:
            end = len(data)
        yield Stretch(start, end, payload)
        start = end


def _payload_at(data: bytes, marker: bytes, start: int) -> memoryview | None:
    body = start + _FRAME.size
    if body > len(data):
        return None
    found, length, checksum = _FRAME.unpack_from(data, start)
    payload = memoryview(data)[body : body + length]
    # No payload is empty: zeroed bytes would pass for one, checksum and all.
    return payload if found == marker and 0 < length == len(payload) and crc32(payload) == checksum else None


def read_stretches(path: Path) -> Iterator[Stretch]:
    data = path.read_bytes()
    if marker := marker_of(data, path):
        yield from stretches(data, marker, HEADER_SIZE)
    elif data:
        yield Stretch(0, len(data), None)


def read_payloads(path: Path, count: int) -> list[memoryview]:
    """For files that are written whole, and so must hold exactly `count` frames."""
    found = [stretch.payload for stretch in read_stretches(path)]
    intact = [payload for payload in found if payload is not None]
    if not len(found) == len(intact) == count:
        raise DamageError("a checksum does not match, or the file is cut short")
    return intact


def read_range(path: Path, start: int, end: int) -> tuple[bytes | None, bytes]:
    """A file's marker, and its bytes from `start` to `end`."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return marker_of(os.pread(fd, HEADER_SIZE, 0), path), os.pread(fd, end - start, start)
    finally:
        os.close(fd)


def write_at(fd: int, offset: int, *parts: bytes) -> int:
    """Returns the offset after the last part."""
    written = os.pwritev(fd, parts, offset)
    end = offset + sum(map(len, parts))
    while offset + written < end:  # the disk is full, which the next write will say, or the parts pass 2 GiB
        written += os.pwrite(fd, b"".join(parts)[written:], offset + written)
    return end


def sync_path(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


class FrameWriter:
    """Appends to a new file. A failed append leaves nothing behind, and can be tried again."""

    def __init__(self, path: Path, *, synced: bool = False) -> None:
        self.path = path
        self.size = 0
        self.marker = new_marker()
        # Unlinking first spares a copy that was set aside, which is a hard link to the same file.
        path.unlink(missing_ok=True)
        # O_DSYNC makes write and sync one call, and every call costs a wait for the GIL.
        self.fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | (os.O_DSYNC if synced else 0), 0o600)

    def append(self, payload: bytes) -> None:
        self.append_checked([checked(payload)])

    def append_checked(self, payloads: Iterable[Checked]) -> None:
        parts = [b"" if self.size else header(self.marker)]
        for payload, checksum in payloads:
            parts += frame_head(self.marker, payload, checksum), payload
        try:
            self.size = write_at(
                self.fd, self.size, *parts if len(parts) < _MOST_PARTS else [b"".join(parts)]
            )
        except OSError:
            with suppress(OSError):
                os.ftruncate(self.fd, self.size)
            raise

    def close(self) -> None:
        os.close(self.fd)


def numbered_files(folder: Path) -> dict[int, Path]:
    """In rising order."""
    return dict(sorted((int(path.stem), path) for path in folder.glob("*.log") if path.stem.isdecimal()))


def numbered_path(folder: Path, number: int) -> Path:
    return folder / f"{number:016d}.log"
