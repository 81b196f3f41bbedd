"""The state directory: private to its user, held by one process, and the keeper of damaged files."""

import fcntl
import logging
import os
import time
from pathlib import Path

from sidecar import counters
from sidecar.store.frames import StateError, sync_path

_log = logging.getLogger(__name__)


def make_folder(path: Path) -> Path:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_path(path.parent)
    return path


class StateDirectory:
    def __init__(self, path: Path) -> None:
        try:
            self.path = make_folder(path)
            self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StateError(f"cannot use {path} as the state_dir: {error.strerror}") from None
        try:
            # Unlike flock, this kind of lock is not passed on to a forked child.
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            os.close(self._lock)
            raise StateError(f"the state directory {path} is in use by another process") from None

    def folder(self, *names: str) -> Path:
        return make_folder(self.path.joinpath(*names))

    def set_aside(self, path: Path, why: str, *, level: int = logging.ERROR) -> None:
        """Keep `path` under damaged/, whatever becomes of it later. A hard link needs no disk space."""
        status = path.stat()
        changed = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(status.st_mtime))
        name = "-".join((changed, str(status.st_ino), *path.relative_to(self.path).parts))
        kept = self.folder("damaged") / name
        if not kept.exists():
            os.link(path, kept)
            sync_path(kept.parent)
        counters.count("damaged_state_files")
        _log.log(level, "%s: %s; the file is kept as %s", path, why, kept)

    def report_missing(self, path: Path, consequence: str) -> None:
        counters.count("damaged_state_files")
        _log.error("%s is missing: %s", path, consequence)

    def close(self) -> None:
        os.close(self._lock)
