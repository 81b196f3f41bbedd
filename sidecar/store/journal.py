"""The journal: everything that changed the pipeline's state since the last checkpoint.

It is a run of numbered segments. Each frame is a msgpack array of entries, synced as one write.
A segment is never appended to after a restart, and each checkpoint starts a new one.

An ack, a row or a dead letter leaves the process only after the entries that caused it are
synced. Replaying the entries on top of the checkpoint therefore rebuilds all that anyone has seen.
"""

import logging
from collections.abc import Iterator

import msgspec

from sidecar.store import frames
from sidecar.store.directory import StateDirectory


class Journal:
    def __init__(self, state: StateDirectory) -> None:
        self._state = state
        self._folder = state.folder("journal")
        self._writer: frames.FrameWriter | None = None
        self._number = 0

    def segments(self) -> list[int]:
        return list(frames.numbered_files(self._folder))

    def read(self, first: int) -> Iterator[msgspec.Raw]:
        """The entries of segment `first` and later ones. Damage is reported and passed over."""
        decoder = msgspec.msgpack.Decoder(list[msgspec.Raw])
        expected = first
        for number, path in frames.numbered_files(self._folder).items():
            if number < first:
                continue
            if number != expected:
                self._state.report_missing(frames.numbered_path(self._folder, expected), "records are lost")
            expected = number + 1
            # A killed process may have left a write in the page cache, and rows will now rest on it.
            frames.sync_path(path)
            size = path.stat().st_size
            for start, end, payload in frames.read_stretches(path):
                if payload is not None:
                    yield from decoder.decode(payload)
                elif end == size:
                    why = f"ignoring the last {end - start} bytes, a write that was torn or is damaged"
                    self._state.set_aside(path, why, level=logging.WARNING)
                else:
                    self._state.set_aside(path, f"bytes {start} to {end} are damaged; their records are lost")

    @staticmethod
    def frame(entries: list[object]) -> frames.Checked:
        return frames.checked(msgspec.msgpack.encode(entries))

    def append(self, number: int, framed: list[frames.Checked]) -> None:
        """Return once the frames are synced to segment `number`."""
        if self._writer is None or number != self._number:
            self.close()
            writer = frames.FrameWriter(frames.numbered_path(self._folder, number), synced=True)
            self._writer, self._number = writer, number
        if not self._writer.size:
            frames.sync_path(self._folder)
        self._writer.append_checked(framed)

    def discard_before(self, first: int) -> None:
        for number, path in frames.numbered_files(self._folder).items():
            if number < first:
                path.unlink()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
