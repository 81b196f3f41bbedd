"""File operations whose effects must outlast a power cut."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opened(path: str | Path, flags: int, mode: int = 0o644) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync_directory(directory: Path) -> None:
    with opened(directory, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


def make_directories(directory: Path, mode: int) -> None:
    if not directory.is_dir():
        make_directories(directory.parent, mode)
        directory.mkdir(mode, exist_ok=True)
        sync_directory(directory.parent)


def inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None
