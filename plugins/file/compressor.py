"""Compressing finished slices, a little at a time so that writes are not held up.

Commit order: (1) write and sync the new archive under a hidden name, starting with the old archive if
late rows reopened the slice, (2) sync its inode into the ledger, (3) rename it, (4) remove the plain
file. After a crash, the archive's inode tells whether the plain file's rows are in it.
"""

import gzip
import os
import shutil
import time
from collections.abc import Callable, Generator
from pathlib import Path

from .disk import inode_of, sync_directory
from .ledger import Ledger

SUFFIX = ".gz"
_BLOCK = 1 << 20
_SECONDS_PER_TURN = 0.5


class Compressor:
    def __init__(self, ledger: Ledger, is_finished: Callable[[str, int], bool]) -> None:
        self._ledger = ledger
        self._is_finished = is_finished
        self._steps: Generator[None] | None = None

    def work(self) -> None:
        self.settle()
        if self._ledger.intent.places:
            return  # A torn write must be completed first.
        deadline = time.monotonic() + _SECONDS_PER_TURN
        steps, self._steps = self._steps or self._compress_finished(), None
        for _ in steps:
            if time.monotonic() > deadline:
                self._steps = steps
                return

    def stop(self) -> None:
        if self._steps:
            self._steps.close()

    def settle(self) -> None:
        """Finish or forget a replacement that was under way. Must come before any append."""
        intent = self._ledger.intent
        if intent.compressing is None:
            return
        path, archive_inode = intent.compressing
        if inode_of(path + SUFFIX) == archive_inode:
            sync_directory(Path(path).parent)
            Path(path).unlink(missing_ok=True)
            sync_directory(Path(path).parent)
            intent.uncompressed.pop(path, None)
        intent.compressing = None
        self._ledger.save(sync=True)

    def _compress_finished(self) -> Generator[None]:
        waiting = self._ledger.intent.uncompressed
        for path in list(waiting):
            if not os.path.isfile(path):
                del waiting[path]
            elif self._is_finished(path, waiting[path]):
                waiting[path] = waiting.pop(path)  # Should it fail, the others get their turn first.
                yield from self._compress(Path(path))
                yield

    def _compress(self, path: Path) -> Generator[None]:
        archive = Path(f"{path}{SUFFIX}")
        draft = path.with_name(f".{archive.name}")
        try:
            with path.open("rb") as source, draft.open("wb") as target:
                shutil.copymode(path, draft)
                if archive.exists():
                    with archive.open("rb") as earlier:
                        shutil.copyfileobj(earlier, target)
                with gzip.GzipFile(path.name, "wb", 6, target) as member:
                    # Rows appended between turns are read too; nothing pauses after the last block.
                    while block := source.read(_BLOCK):
                        member.write(block)
                        yield
                target.flush()
                os.fsync(target.fileno())
                status = path.stat()
                if (status.st_ino, status.st_size) != (os.fstat(source.fileno()).st_ino, source.tell()):
                    return  # Rotated meanwhile.
            self._ledger.intent.compressing = (str(path), draft.stat().st_ino)
            self._ledger.save(sync=True)
            draft.replace(archive)
            self.settle()
        finally:
            draft.unlink(missing_ok=True)
