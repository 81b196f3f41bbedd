"""The checkpoint file: two frames, the compressed state and then the places of the shelf's keys.

A forked child writes the first from its copy of memory, so the server runs on however large
the state is. The file replaces the previous checkpoint by a rename, or not at all.
"""

import gc
import os
import signal
import threading
import warnings
from collections.abc import Callable
from compression import zstd
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec

from sidecar.store import frames
from sidecar.store.directory import StateDirectory
from sidecar.store.shelf import Place

_NAME = "checkpoint"


def read_checkpoint(state: StateDirectory) -> tuple[bytes, dict[str, Place]] | None:
    """Raises `DamageError`."""
    path = state.path / _NAME
    if not path.exists():
        return None
    packed, places = frames.read_payloads(path, 2)
    return zstd.decompress(packed), msgspec.msgpack.decode(places, type=dict[str, Place])


def set_aside_with_checkpoint(state: StateDirectory, why: str) -> None:
    """The journal and the shelf mean nothing without the checkpoint that they follow."""
    dependants = [*state.folder("journal").iterdir(), *state.folder("shelf").iterdir()]
    for path in dependants:
        state.set_aside(path, "it cannot be used without the checkpoint")
        path.unlink()
    path = state.path / _NAME
    consequence = "open windows, remembered chunks and what was added through the API start empty"
    if path.exists():
        state.set_aside(path, f"{why}; {consequence}")
        path.unlink()
    else:
        state.report_missing(path, consequence)


class Draft:
    """A checkpoint of the state as it is at construction."""

    def __init__(self, state: StateDirectory, capture: Callable[[], bytes]) -> None:
        self._path = state.path / _NAME
        self._writer = frames.FrameWriter(state.path / f"{_NAME}.tmp")
        self._complaints, complain = os.pipe()
        lifeline, self._lifeline = os.pipe()
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._pid = os.fork()  # safe beside threads: the child takes none of their locks
            if not self._pid:
                self._run_child(capture, lifeline, complain)
        except OSError:
            self.close()
            raise
        finally:
            os.close(lifeline)
            os.close(complain)

    def _run_child(self, capture: Callable[[], bytes], lifeline: int, complain: int) -> NoReturn:
        status = 1
        try:
            gc.disable()
            signal.set_wakeup_fd(-1)
            for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
                signal.signal(number, signal.SIG_IGN)  # sent to the whole group, but meant for the parent
            with suppress(OSError):  # should memory run out, the kernel is to end the child, not the server
                Path("/proc/self/oom_score_adj").write_bytes(b"1000")
            _close_all_but(self._writer.fd, lifeline, complain)
            threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
            self._writer.append(zstd.compress(capture(), 1))
            os.fsync(self._writer.fd)
            status = 0
        except BaseException as error:
            os.write(complain, (str(error) or repr(error)).encode(errors="replace")[:1000])
        finally:
            os._exit(status)

    def wait(self) -> None:
        """Blocks until the child is done. Raises OSError if it failed."""
        complaint = os.read(self._complaints, 1000).decode(errors="replace")
        _, status = os.waitpid(self._pid, 0)
        if status:
            raise OSError(complaint or f"its process ended with status {os.waitstatus_to_exitcode(status)}")

    def publish(self, places: dict[str, Place]) -> int:
        """Returns the checkpoint's size."""
        self._writer.size = os.fstat(self._writer.fd).st_size
        self._writer.append(msgspec.msgpack.encode(places))
        os.fsync(self._writer.fd)
        self._writer.path.replace(self._path)
        frames.sync_path(self._path.parent)
        return self._writer.size

    def close(self) -> None:
        """Also ends the child, if it still runs."""
        os.close(self._lifeline)
        os.close(self._complaints)
        self._writer.close()
        self._writer.path.unlink(missing_ok=True)


def _close_all_but(*kept: int) -> None:
    """Sockets must close when the parent closes them, and ports be free when it dies."""
    start = 3
    for fd in sorted(kept):
        os.closerange(start, fd)
        start = fd + 1
    os.closerange(start, os.sysconf("SC_OPEN_MAX"))


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)
