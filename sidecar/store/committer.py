"""Group commit: the loop hands work to one thread, which writes it in the order that makes it safe.

    1. journal entries, synced
    2. the parcels and dead letters that those entries produced
    3. callbacks, back on the loop: acks and whatever else must wait for the disk

Whatever arrives during one sync shares the next. A write that fails is tried again until it
works, and nothing behind it moves meanwhile.
"""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import groupby
from math import inf
from operator import attrgetter
from queue import SimpleQueue

import msgspec

from sidecar.outputs.contract import Parcel
from sidecar.store.dead_letters import DeadLetter, DeadLetters
from sidecar.store.frames import Checked
from sidecar.store.journal import Journal
from sidecar.store.queue import OutputQueue

_log = logging.getLogger(__name__)
_LAZY_DELAY = 0.2
"""Seconds that work may wait for company when nothing waits for it."""
_LAZY_SIZE = 1 << 20
_PATIENCE = 0.0005
"""Seconds for which more may join a sync that an ack waits for. Each sync costs the loop a tenth of that."""
_LONGEST_WAIT = 0.002
"""For more that was said to be coming."""
_RETRY_DELAY = 0.2


class _Work(msgspec.Struct):
    segment: int
    size: int = 0
    entries: list[object] = []
    frame: Checked | None = None
    parcels: list[tuple[OutputQueue, Parcel]] = []
    letters: list[tuple[int, DeadLetter]] = []
    sealed: list[OutputQueue] = []
    callbacks: list[Callable[[], object]] = []
    due: float = inf
    timer: asyncio.TimerHandle | None = None
    written: bool = False


class Committer:
    def __init__(
        self,
        journal: Journal,
        dead_letters: DeadLetters,
        on_change: Callable[[], None],
        on_crash: Callable[[BaseException], None],
    ) -> None:
        """`on_change` is called on the loop when `backlog` has shrunk or `fault` has changed."""
        self.backlog = 0
        """Bytes that are not on disk yet."""
        self.fault: OSError | None = None
        """Why the disk refuses writes, while it does."""
        self._loop = asyncio.get_running_loop()
        self._journal = journal
        self._dead_letters = dead_letters
        self._on_change = on_change
        self._on_crash = on_crash
        self._open = _Work(segment=1)
        self._segment_used = False
        self._sent: deque[_Work] = deque()
        self._inbox: SimpleQueue[_Work | None] = SimpleQueue()
        self._lazy_timer: asyncio.TimerHandle | None = None
        self._closed = False
        threading.Thread(target=self._run, name="journal", daemon=True).start()

    def continue_at(self, segment: int) -> None:
        self._open.segment = segment

    def add_entry(self, entry: bytes) -> None:
        self._open.entries.append(msgspec.Raw(entry))
        self._segment_used = True
        self._grow(len(entry))

    def add_parcel(self, queue: OutputQueue, parcel: Parcel) -> None:
        self._open.parcels.append((queue, parcel))
        self._grow(len(parcel.entries))

    def add_letters(self, letters: list[tuple[int, DeadLetter]]) -> None:
        self._open.letters += letters
        self._grow(256 * len(letters))

    def _grow(self, size: int) -> None:
        self.backlog += size
        self._open.size += size
        if self._open.size >= _LAZY_SIZE:
            self.flush()
        elif self._lazy_timer is None:
            self._lazy_timer = self._loop.call_later(_LAZY_DELAY, self._flush_late)

    def _flush_late(self) -> None:
        self._lazy_timer = None
        self.flush()

    def flush(self) -> None:
        work = self._open
        if work.size or work.sealed:
            if work.entries:
                # Here, since the thread would have to win the GIL back after the checksum.
                work.frame, work.entries = Journal.frame(work.entries), []
            if work.timer:
                work.timer.cancel()
            self._sent.append(work)
            self._inbox.put(work)
            self._open = _Work(work.segment)

    def when_durable(self, callback: Callable[[], object], more_coming: bool = False) -> None:
        """With `more_coming`, the sync may wait a moment to take that in too."""
        work = self._open
        if not work.size:
            if not self._sent:  # It waits in line all the same, so that no later ack passes it.
                self._sent.append(_Work(work.segment, written=True))
                self._loop.call_soon(self.settle)
            self._sent[-1].callbacks.append(callback)
            return
        work.callbacks.append(callback)
        work.due = min(work.due, time.monotonic() + _PATIENCE)
        if not more_coming or time.monotonic() > work.due:
            self.flush()
        elif not work.timer:
            work.timer = self._loop.call_later(_LONGEST_WAIT, self.flush)

    async def durable(self) -> None:
        done = asyncio.Event()
        self.when_durable(done.set)
        await done.wait()

    def cut(self, queues: list[OutputQueue]) -> int:
        """Mark a checkpoint's place. Returns the journal segment that holds what comes after it."""
        self._open.sealed = queues
        self.flush()
        self._open.segment += self._segment_used
        self._segment_used = False
        return self._open.segment

    def close(self) -> None:
        self._closed = True
        self._inbox.put(None)

    def settle(self) -> None:
        """Run the callbacks of whatever is on disk by now, without waiting for the loop's next turn."""
        if not (self._sent and self._sent[0].written):
            return
        while self._sent and self._sent[0].written:
            work = self._sent.popleft()
            self.backlog -= work.size
            for callback in work.callbacks:
                try:
                    callback()
                except Exception:
                    _log.exception("internal error after a sync")
        self._on_change()

    # The rest runs on the thread.

    def _run(self) -> None:
        try:
            while not self._closed:
                taken = [self._inbox.get()]
                taken += [self._inbox.get() for _ in range(self._inbox.qsize())]
                for _, run in groupby(filter(None, taken), attrgetter("segment")):
                    self._write(list(run))
        except Exception as error:
            self._tell(self._on_crash, error)
        finally:
            self._journal.close()

    def _write(self, run: list[_Work]) -> None:
        if framed := [work.frame for work in run if work.frame]:
            self._insist(self._journal.append, run[0].segment, framed)
        parcels: dict[OutputQueue, list[Parcel]] = {}
        for work in run:
            for queue, parcel in work.parcels:
                parcels.setdefault(queue, []).append(parcel)
            if work.sealed or work is run[-1]:
                while parcels:
                    self._insist(OutputQueue.append, *parcels.popitem())
            for queue in work.sealed:
                self._insist(queue.seal)
        if letters := [letter for work in run for letter in work.letters]:
            self._insist(self._dead_letters.write_numbered, letters)
        for work in run:
            work.written = True
        self._tell(self.settle)

    def _insist[*Args](self, write: Callable[[*Args], None], *args: *Args) -> None:
        while True:
            try:
                write(*args)
                self.fault = None
                return
            except OSError as error:
                if self._closed:
                    raise
                self.fault = error
                self._tell(self._on_change)
                time.sleep(_RETRY_DELAY)

    def _tell[*Args](self, callback: Callable[[*Args], object], *args: *Args) -> None:
        if not self._closed:
            self._loop.call_soon_threadsafe(callback, *args)
