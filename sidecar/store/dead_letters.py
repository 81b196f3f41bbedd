"""Records that could not be counted or delivered, as JSON lines that `sidecar send` can send again."""

import logging
import os
import threading
from collections.abc import Sequence

import msgspec

from sidecar import counters
from sidecar.store import frames
from sidecar.store.cursor import Cursor
from sidecar.store.directory import StateDirectory
from sidecar.values import Record

_log = logging.getLogger(__name__)
_encode_lines = msgspec.json.Encoder().encode_lines


class DeadLetter(msgspec.Struct, omit_defaults=True):
    time: float
    tag: str
    record: Record
    reason: str
    query: str | None = None
    output: str | None = None


class DeadLetters:
    """Every method may be called from any thread, and again after an OSError."""

    def __init__(self, state: StateDirectory, limit: int) -> None:
        self.limit = limit
        self.path = state.path / "dead-letters.jsonl"
        self._older = state.path / "dead-letters.1.jsonl"
        self._written = Cursor(state, state.path / "dead-letters.position")
        self._lock = threading.Lock()

    @property
    def last(self) -> int:
        return self._written.value

    def write_numbered(self, letters: Sequence[tuple[int, DeadLetter]]) -> None:
        """For letters that recovery makes again: each number is written once."""
        if fresh := [letter for number, letter in letters if number > self.last]:
            self.write(fresh)
            self._written.move(letters[-1][0])

    def write(self, letters: Sequence[DeadLetter]) -> None:
        lines = _encode_lines(letters)
        with self._lock:
            while lines:
                size = self.path.stat().st_size if self.path.exists() else 0
                end = lines.rfind(b"\n", 0, max(self.limit // 2 - size, 0)) + 1
                if size and not end:
                    self._rotate()
                    continue
                end = end or lines.index(b"\n") + 1  # one line may be longer than the limit
                self._append(lines[:end])
                lines = lines[end:]
        counters.count("dead_letters", len(letters))

    def _append(self, lines: bytes) -> None:
        with open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "wb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                lines = b"\n" + lines  # a crash tore the line before
            try:
                frames.write_at(file.fileno(), size, lines)
                os.fdatasync(file)
            except OSError:
                file.truncate(size)
                raise
        if not size:
            frames.sync_path(self.path.parent)

    def _rotate(self) -> None:
        discarded = 0
        if self._older.exists():
            with self._older.open("rb") as file:
                discarded = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 22), b""))
        self.path.replace(self._older)
        if discarded:
            counters.count("dead_letters_discarded", discarded)
            _log.warning("discarded the %d oldest dead letters: limits.dead_letter_size is spent", discarded)
