"""Finding files under a root, and opening them."""

import glob
import gzip
import os
import zlib
from collections.abc import Buffer, Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path

from sidecar.allocator import keep_freed_blocks
from sidecar.files.lines import BLOCK_SIZE
from sidecar.suggest import did_you_mean


class FileError(ValueError):
    """A file cannot be read or written. The message names it."""


class Root:
    """The folder at which a query's paths start, and which they cannot leave, even by a link."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def path(self, name: str) -> Path:
        return self._confined(self.folder / name.lstrip("/"))

    def files(self, name: str) -> list[Path]:
        """A file, all that is under a folder, or all that a glob matches."""
        return [self._confined(file) for file in find_files(self.path(name), self.folder)]

    def name_of(self, path: Path) -> str:
        return os.path.relpath(path, self.folder)

    def _confined(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.folder):
            raise FileError(f"{self.name_of(path)} leads outside {self.folder}; choose another --root")
        return path


def find_files(path: Path, base: Path) -> list[Path]:
    """In the order of their names. In a folder, names that start with `.` or `_` are passed over."""
    if path.exists():
        matches = [path]
    else:
        pattern = os.path.relpath(path, base)
        matches = [base / match for match in glob.glob(pattern, root_dir=base, recursive=True)]
    if not matches:
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        raise FileError(f"there is no file {path}{did_you_mean(path.name, beside)}")
    files = sorted({file for match in matches for file in (_under(match) if match.is_dir() else [match])})
    if not files:
        raise FileError(f"{path} holds no data file")
    return files


def _under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise FileError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in folder.walk(on_error=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        for file in (parent / name for name in names if not name.startswith((".", "_"))):
            # A link such as fluentd's `symlink_path` would have its file counted twice.
            if not (file.is_symlink() and file.resolve().is_relative_to(folder.resolve())):
                yield file


class _AsOpened(RawIOBase):
    """A file without what is appended later: resent dead letters may be added to the same file again."""

    def __init__(self, file: BufferedIOBase, size: int, on_read: Callable[[int], None]) -> None:
        self._file, self._left, self._on_read = file, size, on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        self._on_read(count)
        return count


@contextmanager
def open_file(path: Path, on_read: Callable[[int], None] = lambda _: None) -> Iterator[BufferedReader]:
    """A name that ends in .gz is gzip. `on_read` is told of the bytes that come from the disk."""
    keep_freed_blocks()
    try:
        with path.open("rb") as file:
            stream = file
            if path.is_file():
                stream = BufferedReader(_AsOpened(file, path.stat().st_size, on_read), BLOCK_SIZE)
            is_gzip = path.suffix.lower() == ".gz"
            yield BufferedReader(gzip.GzipFile(fileobj=stream), BLOCK_SIZE) if is_gzip else stream
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FileError(f"{path}: {error}") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise FileError(f"{error.filename}: {error.strerror}") from None
