"""Jaql's `write`."""

import gzip
import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from sidecar.files.formats import BY_SUFFIX, suffix_of
from sidecar.files.opening import FileError


def write_file(path: Path, blocks: Iterable[bytes]) -> None:
    """The file is replaced only once all of it is written."""
    if suffix_of(path) in BY_SUFFIX:
        raise FileError(f"{path}: write makes JSON lines, which this name would misdescribe")
    if path.exists() and not path.is_file():
        raise FileError(f"{path}: write makes a file, and this is not one")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(unfinished, "xb") as file:
            if path.exists():
                unfinished.chmod(path.stat().st_mode)
            file.writelines(_unambiguous(filter(None, blocks)))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _unambiguous(blocks: Iterator[bytes]) -> Iterable[bytes]:
    """A lone array would be read back as its items, so it goes inside another."""
    head = b"".join(islice(blocks, 2))
    is_lone_array = head.startswith(b"[") and head.count(b"\n") == 1
    return [b"[%s]\n" % head.rstrip()] if is_lone_array else chain([head], blocks)
