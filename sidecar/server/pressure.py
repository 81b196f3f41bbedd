"""Decides when to stop reading and acking, so that senders keep their records, and when to go on."""

import logging
import shutil
from pathlib import Path

from sidecar import counters
from sidecar.inputs.listeners import Listeners
from sidecar.server.outbox import Outbox

_log = logging.getLogger(__name__)
_MOST_BACKLOG = 32 << 20
_MOST_RESERVE = 64 << 20
_WARNING_SHARE = 0.5


def _mib(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


class Pressure:
    def __init__(self, folder: Path, listeners: Listeners, outbox: Outbox, budget: int) -> None:
        self.budget = budget
        self.reasons: dict[str, str] = {}
        """Why input is paused: a fixed word, and a sentence."""
        self.free = 0
        self._folder = folder
        self._listeners = listeners
        self._outbox = outbox
        self._reserve = 0
        self._allowance = 0
        self._warned_share = 0.0

    def hold(self, reason: str, why: str, *, quietly: bool = False) -> None:
        if not self.reasons:
            self._listeners.pause()
        if reason not in self.reasons and not quietly:
            counters.count("input_pauses", reason=reason)
            _log.error("input is paused, and senders must wait: %s", why, extra={"rate_key": reason})
        self.reasons[reason] = why

    def release(self, reason: str, *, quietly: bool = False) -> None:
        if self.reasons.pop(reason, None) and not self.reasons:
            if not quietly:
                _log.info("input is resumed", extra={"rate_key": "resumed"})
            self._listeners.resume()

    def watch_writer(self, backlog: int, fault: OSError | None) -> None:
        if fault:
            self.hold("disk_error", f"cannot write to {self._folder}: {fault.strerror}")
        else:
            self.release("disk_error")
        if backlog > _MOST_BACKLOG:
            self.hold("disk_slow", "the disk is slower than the senders", quietly=True)
        elif backlog < _MOST_BACKLOG // 2:
            self.release("disk_slow", quietly=True)

    def spend(self, size: int) -> bool:
        """Note bytes on their way to the disk. True when it is time to `measure` again."""
        self._allowance -= size
        return self._allowance < 0

    def measure(self, backlog: int, checkpoint_size: int) -> None:
        disk = shutil.disk_usage(self._folder)
        # Only a checkpoint frees the journal's space, so there must always be room for one.
        self._reserve = min(_MOST_RESERVE, disk.total // 8) + 2 * checkpoint_size
        self.free = disk.free - backlog
        if self.free < self._reserve:
            why = f"the disk of {self._folder} is full: {_mib(disk.free)} free, {_mib(self._reserve)} needed"
            self.hold("disk_full", why)
        else:
            self.release("disk_full")
        queued = self._outbox.size
        self._watch_budget(queued)
        self._allowance = min(self.free - self._reserve, self.budget - queued - backlog) // 4

    def _watch_budget(self, queued: int) -> None:
        room = min(self.budget, queued + max(self.free - self._reserve, 0))
        share = int(10 * queued / max(room, 1)) / 10
        if queued > self.budget:
            self.hold("queue_budget", f"limits.queue_disk ({_mib(self.budget)}) is spent; {self._worst()}")
        else:
            self.release("queue_budget")
        if share >= _WARNING_SHARE and share > self._warned_share:
            message = "output queues hold %s of the %s that limits.queue_disk and the disk allow; %s"
            _log.warning(message, _mib(queued), _mib(room), self._worst())
        self._warned_share = share

    def _worst(self) -> str:
        statuses = self._outbox.status()
        name = max(statuses, key=lambda name: statuses[name].queued_bytes)
        return f"most of it waits for the output {name}"
