"""Joins listeners, ledger and outbox into a server. It touches no signal or other process-wide setting.

Every method is for the loop's thread. A change made through one is safe from a crash once
`durable` returns, and nothing that depends on it should leave the process before then.
"""

import asyncio
import logging
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

import msgspec

from sidecar.config.load import LoadedConfig
from sidecar.config.section import seconds, size_in_bytes
from sidecar.forward import OWN_ID_PREFIX
from sidecar.functions.timestamps import format_timestamp
from sidecar.inputs.listeners import Listeners
from sidecar.inputs.receiver import Ack, Receipt
from sidecar.pipeline.effects import Admitted, Effects, Result
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import Rules, rules_of
from sidecar.records.chunk import Chunk
from sidecar.server.additions import Additions
from sidecar.server.checkpoints import Checkpoints
from sidecar.server.entries import Fetched
from sidecar.server.gathering import Gatherer, Receipts
from sidecar.server.ledger import Ledger
from sidecar.server.outbox import Outbox
from sidecar.server.pressure import Pressure
from sidecar.server.tables import TableFiles
from sidecar.store.committer import Committer
from sidecar.store.dead_letters import DeadLetters
from sidecar.store.directory import StateDirectory
from sidecar.store.journal import Journal
from sidecar.store.shelf import DiskShelf
from sidecar.values import Record

_log = logging.getLogger(__name__)
_TICK = 0.5
_CLOCK_TOLERANCE = 5000


class Server:
    pipeline_type: type[Pipeline] = Pipeline

    def __init__(self, loaded: LoadedConfig, inherited: Sequence[socket.socket] = ()) -> None:
        """Needs a running loop. Raises `StateError` if another process has the state directory."""
        limits = loaded.config.limits
        self.loaded = loaded
        self.chunk_watchers: list[Callable[[Chunk, int], None]] = []
        self.result_watchers: list[Callable[[Result], None]] = []
        self.state = StateDirectory(loaded.base_dir / loaded.config.state_dir)
        self.dead_letters = DeadLetters(self.state, size_in_bytes(limits.dead_letter_size))
        self.outbox = Outbox(self.state, self.dead_letters)
        self.listeners = Listeners(self, inherited)
        self.pressure = Pressure(
            self.state.path, self.listeners, self.outbox, size_in_bytes(limits.queue_disk)
        )
        journal, shelf = Journal(self.state), DiskShelf(self.state)
        self._committer = Committer(journal, self.dead_letters, self._watch_writer, self._crash)
        self._ledger = Ledger(self._committer, self.outbox, self.pipeline_type(shelf), limits)
        self.checkpoints = Checkpoints(self.state, journal, shelf, self._committer, self.outbox, self._ledger)
        self.pipeline = self._ledger.pipeline
        self.pool = self._ledger.pool
        self._gatherer = Gatherer(
            self._ledger.resends.is_resend, self._admit, self._committer.when_durable, self.pipeline.may_echo
        )
        self._loop = asyncio.get_running_loop()
        self.crashed: asyncio.Future[BaseException] = self._loop.create_future()
        """Completes if a part that the server cannot do without has died."""
        self._inherited = inherited
        self._reloading = asyncio.Lock()
        self._tables = TableFiles(loaded)
        self._checkpoint_interval = seconds(limits.checkpoint_interval)
        self._chores: list[asyncio.Task[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due: int | None = None

    @property
    def unready(self) -> str | None:
        """Why records are not being taken now, or None if they are."""
        return next(iter(self.pressure.reasons.values()), None)

    @property
    def rules(self) -> Rules:
        """Those in force: the config file's, with `additions` merged in."""
        return self.pipeline.rules

    @property
    def additions(self) -> Additions:
        return self._ledger.additions

    async def start(self) -> None:
        self.pressure.hold("starting", "the server is starting", quietly=True)
        self.checkpoints.recover()
        self._ledger.on_effects = self._announce
        await self.reload(self.loaded)
        self._chores = [
            asyncio.create_task(self._repeat(job)) for job in (self._keep_house, self._watch_tables)
        ]
        self.pressure.release("starting", quietly=True)
        for given in self._inherited:
            address = name if isinstance(name := given.getsockname(), str | bytes) else name[:2]
            if given.type == socket.SOCK_STREAM and address not in self.listeners.addresses:
                _log.warning("no input matches the socket %s from systemd, so its senders will hang", address)

    async def reload(self, loaded: LoadedConfig) -> None:
        """Raises, having changed nothing, if any part of `loaded` cannot be put into effect."""
        async with self._reloading:
            if (loaded.base_dir / loaded.config.state_dir).resolve() != self.state.path.resolve():
                raise ValueError("state_dir can only change with a restart")
            tables = TableFiles(loaded)
            records = await tables.read_all()
            outputs = self.outbox.prepare(loaded)
            await self.listeners.apply(loaded.config.inputs, loaded.base_dir)
            try:
                self._apply(loaded, self.additions)
            except Exception:
                await self.listeners.apply(self.loaded.config.inputs, self.loaded.base_dir)
                raise
            self._tables = tables
            for name, packed in records.items():
                self._ledger.load_table(name, packed)
            self._set_limits()
            for warning in loaded.warnings:
                _log.warning("%s", warning, extra={"rate_key": None})
            await self.outbox.apply(outputs)
            self._measure()

    def set_additions(self, additions: Additions) -> None:
        """Replace all that the API has added, at once. Raises, changing nothing, if it cannot run."""
        self._apply(self.loaded, additions)

    def _apply(self, loaded: LoadedConfig, additions: Additions) -> None:
        additions = additions.yielding_to(loaded.config)
        rules = rules_of(additions.merged_into(loaded.config))
        last_stored = {name: queue.last for name, queue in self.outbox.queues.items()}
        self._ledger.catch_up_numbers(last_stored, self.dead_letters.last)
        self._ledger.apply(rules, additions)
        self.loaded = loaded
        self._committer.flush()
        self._set_timer()

    def _set_limits(self) -> None:
        limits = self.loaded.config.limits
        self.pressure.budget = size_in_bytes(limits.queue_disk)
        self.dead_letters.limit = size_in_bytes(limits.dead_letter_size)
        self.pool.limit = size_in_bytes(limits.fetch_pool)
        self._ledger.resends.capacity = limits.remembered_chunks
        self._checkpoint_interval = seconds(limits.checkpoint_interval)

    async def stop(self) -> None:
        """Takes under 5 s whatever the disk and the outputs do. Open windows are saved, not emitted."""
        for chore in self._chores:
            chore.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(2.2):
                await self.listeners.close()
                await self.durable()
        self.pressure.hold("stopping", "the server is stopping", quietly=True)
        self._cancel_timer()
        await asyncio.gather(self.outbox.stop(), self.checkpoints.finish(patience=2))
        if self._committer.backlog:
            _log.error("%d bytes of unacknowledged input could not be written", self._committer.backlog)
        self._committer.close()
        self.state.close()

    def receive(self, chunk: Chunk, receipt: Receipt | None) -> None:
        self._committer.settle()  # Senders can refill their sockets while this chunk is worked on.
        self._gatherer.receive(chunk, receipt)

    def receive_to(self, target: str, chunk: Chunk) -> None:
        """Feed a target past the routes. Callers refuse their client instead while `unready`."""
        self._take(chunk, self.pipeline.admit_to(target, chunk, self._ledger.read_clock()), {})

    def _admit(self, chunk: Chunk, receipts: Receipts) -> None:
        from_sidecar = any(receipt.id.startswith(OWN_ID_PREFIX) for receipt in receipts.values())
        self._take(chunk, self.pipeline.admit(chunk, self._ledger.read_clock(), from_sidecar), receipts)

    def _take(self, chunk: Chunk, admitted: Admitted, receipts: Receipts) -> None:
        if admitted:
            for key, receipt in receipts.items():
                self._ledger.resends.remember(key, receipt)
            if self.pressure.spend(self._ledger.receive(admitted, list(receipts))):
                self._measure()
            self._watch_writer()
            self._set_timer()
        for watcher in self.chunk_watchers:
            watcher(chunk, self._ledger.now)

    def ack_when_durable(self, ack: Ack) -> None:
        self._gatherer.ack_when_durable(ack)

    async def durable(self) -> None:
        self._gatherer.flush()
        await self._committer.durable()

    async def fetch(self, queries: Iterable[str], *, drain: bool) -> dict[str, list[tuple[int, Record]]]:
        """The pooled rows of those queries that have any, with their times in epoch milliseconds."""
        rows = {query: self.pool.see(query) for query in queries if query in self.pool.groups}
        if rows:
            if drain:
                self._ledger.record(Fetched(self._ledger.now, list(rows)))
            await self.durable()
        return rows

    def _announce(self, effects: Effects) -> None:
        if effects.printed or self.result_watchers:
            self._committer.when_durable(lambda: self._show(effects))

    def _show(self, effects: Effects) -> None:
        for result in effects.results:
            for watcher in self.result_watchers:
                watcher(result)
        for result in effects.printed:
            start = f"{format_timestamp(result.time)}\t{result.query}\t".encode()
            sys.stdout.buffer.writelines(start + msgspec.json.encode(row) + b"\n" for row in result.rows)
            sys.stdout.buffer.flush()

    def _set_timer(self) -> None:
        due = self.pipeline.next_due()
        if due != self._timer_due:
            self._cancel_timer()
            self._timer_due = due
            if due is not None:
                self._timer = self._loop.call_later(max(due / 1000 - time.time(), 0.001), self._advance)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._timer_due = None

    def _advance(self) -> None:
        self._cancel_timer()
        # Rows could only pile up in memory. They keep their own times when they are made later.
        if not self._committer.fault:
            self._ledger.advance()
            self._set_timer()

    def _watch_writer(self) -> None:
        self.pressure.watch_writer(self._committer.backlog, self._committer.fault)

    def _measure(self) -> None:
        self.pressure.measure(self._committer.backlog, self.checkpoints.size)
        self.checkpoints.start_if_due(self._checkpoint_interval, self.pressure.free)

    def _crash(self, error: BaseException) -> None:
        if not self.crashed.done():
            self.crashed.set_result(error)

    async def _repeat(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            while True:
                await job()
        except Exception as error:
            self._crash(error)

    async def _keep_house(self) -> None:
        await asyncio.sleep(min(_TICK, max(self._checkpoint_interval, 0.01)))
        self._advance()  # in case the system's clock has been stepped since the timer was set
        self._measure()
        self.outbox.report_slow_calls()
        if (behind := self._ledger.now - time.time() * 1000) > _CLOCK_TOLERANCE:
            _log.warning("the system clock went back; windows wait %d s for it", behind / 1000)

    async def _watch_tables(self) -> None:
        await asyncio.sleep(_TICK)
        async with self._reloading:
            await self._tables.reload_changed(self._ledger.load_table)
