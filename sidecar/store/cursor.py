"""A number that only rises, kept in a file that is overwritten in place, so on a full disk too."""

import os
from pathlib import Path

from sidecar.store import frames
from sidecar.store.directory import StateDirectory


class Cursor:
    """Not synced as it moves: after a power cut it may be behind, never ahead."""

    def __init__(self, state: StateDirectory, path: Path) -> None:
        self.value = 0
        self._path = path
        if not self._load(state):
            self.identity = frames.new_marker()
            self._create()
        self._fd = os.open(path, os.O_WRONLY)

    def _load(self, state: StateDirectory) -> bool:
        if not self._path.exists():
            return False
        try:
            (payload,) = frames.read_payloads(self._path, 1)
        except frames.DamageError as damage:
            state.set_aside(self._path, f"{damage}, so some rows may be written twice")
            return False
        self.identity, self.value = bytes(payload[:8]), int.from_bytes(payload[8:])
        return True

    def _create(self) -> None:
        draft = self._path.with_suffix(".tmp")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=0) as file:
            frames.write_at(file.fileno(), 0, self._contents())
            os.fsync(file)
        draft.replace(self._path)
        frames.sync_path(self._path.parent)

    def _contents(self) -> bytes:
        payload = self.identity + self.value.to_bytes(8)
        return frames.header(self.identity) + frames.frame_head(self.identity, payload) + payload

    def move(self, value: int) -> None:
        self.value = value
        frames.write_at(self._fd, 0, self._contents())

    def sync(self) -> None:
        os.fdatasync(self._fd)

    def close(self) -> None:
        os.close(self._fd)
