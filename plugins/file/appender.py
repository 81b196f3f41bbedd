"""Appending each parcel's lines exactly once, without ever truncating.

Commit order: (1) sync an intent that says where each parcel's lines will start, (2) append and sync
each file, (3) note the parcels as done. A parcel that comes again is skipped if it is done; otherwise
its lines are compared with what stands at their place, and only the missing end is appended. The note
needs no sync of its own, since the comparison reaches the same verdict.

Only one file is open at a time and none between writes, so logrotate needs to send no signal.
"""

import os
import stat
from pathlib import Path

from .disk import inode_of, make_directories, opened, sync_directory, write_all
from .ledger import Ledger, Place

type Pieces = dict[int, bytes]
"""One file's new lines, by the parcel's sequence number, in order."""

_APPEND = os.O_WRONLY | os.O_APPEND


class Appender:
    def __init__(self, ledger: Ledger, file_mode: int, directory_mode: int) -> None:
        self._ledger = ledger
        self._file_mode = file_mode
        self._directory_mode = directory_mode

    def append(self, files: dict[str, Pieces], last_sequence: int) -> None:
        """`files` holds all the lines of the parcels that are not done, up to `last_sequence`."""
        intent = self._ledger.intent
        waiting = {path: rest for path, pieces in files.items() if (rest := self._resume(path, pieces))}
        while waiting:
            starts = {path: self._reserve(path, pieces) for path, pieces in waiting.items()}
            self._ledger.save(sync=True)
            waiting = {
                path: pieces for path, pieces in waiting.items() if not _write(path, starts[path], pieces)
            }
        intent.done = max(intent.done, last_sequence)
        intent.places = {
            path: later
            for path, places in intent.places.items()
            if (later := {sequence: place for sequence, place in places.items() if sequence > intent.done})
        }
        self._ledger.save(sync=False)

    def _resume(self, path: str, pieces: Pieces) -> Pieces:
        """Complete the pieces that an interrupted write began, and return the others."""
        places = self._ledger.intent.places.get(path, {})
        return {
            sequence: data
            for sequence, data in pieces.items()
            if sequence not in places or not _complete(path, places[sequence], data)
        }

    def _reserve(self, path: str, pieces: Pieces) -> Place:
        status = self._prepare(Path(path))
        first = next(iter(pieces))
        earlier = self._ledger.intent.places.get(path, {})
        places = {sequence: place for sequence, place in earlier.items() if sequence < first}
        offset = status.st_size
        for sequence, data in pieces.items():
            places[sequence] = Place(status.st_ino, offset)
            offset += len(data)
        self._ledger.intent.places[path] = places
        return places[first]

    def _prepare(self, path: Path) -> os.stat_result:
        """Make sure that the file exists and that a new line can start at its end."""
        if not path.exists():
            make_directories(path.parent, self._directory_mode)
            os.close(os.open(path, _APPEND | os.O_CREAT, self._file_mode))
            sync_directory(path.parent)
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return status
        with opened(path, os.O_RDWR | os.O_APPEND) as descriptor:
            if os.pread(descriptor, 1, status.st_size - 1) not in b"\n":
                write_all(descriptor, b"\n")
            return os.fstat(descriptor)


def _write(path: str, start: Place, pieces: Pieces) -> bool:
    """False if the file was rotated since its place was reserved."""
    try:
        with opened(path, _APPEND) as descriptor:
            status = os.fstat(descriptor)
            if status.st_ino != start.inode or status.st_size < start.offset:
                return False
            write_all(descriptor, b"".join(pieces.values()))
            if stat.S_ISREG(status.st_mode):
                os.fsync(descriptor)
    except FileNotFoundError:
        return False
    return True


def _complete(path: str, place: Place, data: bytes) -> bool:
    """False if no beginning of `data` stands at its place."""
    found = _follow_rename(path, place.inode)
    if not found or not os.path.isfile(found):
        return False
    with opened(found, os.O_RDWR | os.O_APPEND) as descriptor:
        present = os.pread(descriptor, len(data), place.offset)
        if not present or not data.startswith(present):
            return False
        write_all(descriptor, data[len(present) :])
        os.fsync(descriptor)
    return True


def _follow_rename(path: str, inode: int) -> str | None:
    if inode_of(path) == inode:
        return path
    directory = os.path.dirname(path)
    if not os.path.isdir(directory):
        return None
    with os.scandir(directory) as entries:
        return next((entry.path for entry in entries if entry.inode() == inode), None)
