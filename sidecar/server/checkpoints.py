"""When to take a checkpoint, the order that makes one safe, and recovery from the last one."""

import asyncio
import logging
import time
from contextlib import closing

from sidecar import counters
from sidecar.server.ledger import Ledger
from sidecar.server.outbox import Outbox
from sidecar.store.checkpoint import Draft, read_checkpoint, set_aside_with_checkpoint
from sidecar.store.committer import Committer
from sidecar.store.directory import StateDirectory
from sidecar.store.frames import DamageError, StateError
from sidecar.store.journal import Journal
from sidecar.store.queue import OutputQueue
from sidecar.store.shelf import DiskShelf, Packing

_log = logging.getLogger(__name__)
_MOST_JOURNAL = 128 << 20
_MOST_UNSHELVED = 16 << 20
_MOST_WORK = 1.5
"""CPU seconds. Replay costs no more than serving did, so this bounds the time to recover."""
_RETRY_DELAY = 2.0


class Checkpoints:
    def __init__(
        self,
        state: StateDirectory,
        journal: Journal,
        shelf: DiskShelf,
        committer: Committer,
        outbox: Outbox,
        ledger: Ledger,
    ) -> None:
        self.size = 0
        self._state = state
        self._journal = journal
        self._shelf = shelf
        self._committer = committer
        self._outbox = outbox
        self._ledger = ledger
        self._task: asyncio.Task[None] | None = None
        self._covered = 0
        self._taken_at = time.monotonic()
        self._cpu_at = time.thread_time()
        self._not_before = 0.0

    def recover(self) -> None:
        try:
            first = self._restore()
            for entry in self._journal.read(first):
                self._ledger.replay(entry)
        except StateError, OSError:
            raise
        except Exception as error:
            raise StateError(
                f"cannot resume from {self._state.path}: {error}\n"
                "The journal needs the queries that wrote it."
                " If a lookup file, plugin or release of theirs is gone, put it back for one start and stop."
                " To start without the saved state, move that folder away."
            ) from error
        self._committer.continue_at(max([first, *(number + 1 for number in self._journal.segments())]))

    def _restore(self) -> int:
        try:
            found = read_checkpoint(self._state)
            if found is None and min(self._journal.segments(), default=1) > 1:
                raise DamageError
        except DamageError as damage:
            set_aside_with_checkpoint(self._state, str(damage))
            return 1
        if found is None:
            return 1
        saved, self._shelf.places = found
        return self._ledger.restore(saved)

    @property
    def journal_size(self) -> int:
        """Bytes that a recovery would replay."""
        return self._ledger.journaled - self._covered

    def start_if_due(self, interval: float, free_disk: int) -> None:
        if (
            self._task
            or not self.journal_size
            or self._committer.fault
            or time.monotonic() < self._not_before
        ):
            return
        if (
            self.journal_size > min(_MOST_JOURNAL, free_disk // 4)
            or self._shelf.fresh_size > _MOST_UNSHELVED
            or time.thread_time() - self._cpu_at > _MOST_WORK
            or time.monotonic() - self._taken_at > interval
        ):
            self._task = asyncio.create_task(self._take())

    async def finish(self, patience: float) -> None:
        """A last checkpoint only makes the next start quicker: the journal already holds everything."""
        deadline = time.monotonic() + patience
        if self._task:
            await asyncio.wait([self._task], timeout=patience)
        if not self._task and self.journal_size:
            self._task = asyncio.create_task(self._take())
            await asyncio.wait([self._task], timeout=deadline - time.monotonic())
        if self._task:
            _log.info("no time for a last checkpoint; the next start will replay the journal instead")

    async def _take(self) -> None:
        self._taken_at, self._cpu_at = time.monotonic(), time.thread_time()
        try:
            await self._write()
            counters.count("checkpoints")
        except OSError as error:
            self._not_before = time.monotonic() + _RETRY_DELAY
            counters.count("checkpoint_failures")
            _log.error("a checkpoint failed, so the journal is kept and grows: %s", error)
        finally:
            self._task = None

    async def _write(self) -> None:
        covered = self._ledger.journaled
        queues = list(self._outbox.queues.values())
        segment = self._committer.cut(queues)
        packing = self._shelf.begin_pack()
        with closing(Draft(self._state, lambda: self._ledger.snapshot(segment))) as draft:
            await asyncio.gather(asyncio.to_thread(draft.wait), self._committer.durable())
            await asyncio.to_thread(self._publish, draft, queues, packing)
        self._shelf.finish_pack(packing)
        self._covered = covered
        await asyncio.to_thread(self._journal.discard_before, segment)
        await asyncio.to_thread(self._shelf.discard_all_but, packing.after)

    def _publish(self, draft: Draft, queues: list[OutputQueue], packing: Packing) -> None:
        """What the discarded journal could have made again must be on disk before the checkpoint is."""
        for queue in queues:
            queue.sync()
        self._shelf.write_pack(packing)
        self.size = draft.publish(packing.after)
