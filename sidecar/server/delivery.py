"""Takes one output's queue to its plugin, on a thread and loop that nothing else depends on."""

import asyncio
import logging
import random
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import uvloop

from sidecar import counters
from sidecar.outputs.contract import Output, Parcel, PermanentError, Refusal
from sidecar.store.dead_letters import DeadLetter, DeadLetters
from sidecar.store.queue import OutputQueue, Taken

_log = logging.getLogger(__name__)
_FIRST_DELAY = 0.25
_LONGEST_DELAY = 10.0
_TICK = 1.0
_CLOSING_TIME = 0.5


class Delivery:
    def __init__(self, output: Output[Any], queue: OutputQueue, dead_letters: DeadLetters) -> None:
        self.output = output
        self.queue = queue
        self.last_error: str | None = None
        """Set while the output is failing."""
        self.last_error_time: float | None = None
        self.calling_since: float | None = None
        """When the plugin call that has not returned yet began, on the monotonic clock."""
        self._dead_letters = dead_letters
        self._loop = uvloop.new_event_loop()
        self._task: asyncio.Task[None] | None = None
        self._thread = threading.Thread(target=self._run, name=f"output {queue.name}", daemon=True)
        self._woken = asyncio.Event()
        self._next_tick = 0.0
        self._failing: object = None
        self._finishing = False
        self._abandoned = False

    def start(self) -> None:
        self.queue.on_append = lambda: self._tell(self._woken.set)
        self._task = self._loop.create_task(self._serve())
        self._thread.start()

    async def stop(self, patience: float) -> None:
        """Deliver what can be within `patience` seconds, then give up. The rest stays queued."""
        self._finishing = True
        self._tell(self._woken.set)
        if self._task and not await self._ended(patience):
            self._abandoned = True
            self._tell(self._task.cancel)
            if not await self._ended(_CLOSING_TIME):
                _log.warning("output %s does not return; going on without it", self.queue.name)

    async def _ended(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while self._thread.is_alive() and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        return not self._thread.is_alive()

    def _tell(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)

    # The rest runs on the thread.

    def _run(self) -> None:
        assert self._task
        while not self._task.done():
            with suppress(BaseException):  # a plugin's own task can stop the loop
                self._loop.run_until_complete(self._task)
        self._loop.close()

    async def _serve(self) -> None:
        await self._insist(self.output.open)
        try:
            while (taken := await self._insist(self._take)) or not self._finishing:
                if taken:
                    await self._deliver(taken)
                else:
                    await self._rest(self._next_tick - time.monotonic())
                if time.monotonic() >= self._next_tick:
                    await self._attempt(self.output.tick)
                    self._next_tick = time.monotonic() + _TICK
        finally:
            await self._attempt(self.output.close)

    async def _take(self) -> Taken | None:
        self._woken.clear()
        if self._abandoned:
            raise asyncio.CancelledError
        return self.queue.take()

    async def _deliver(self, taken: Taken) -> None:
        letters = await self._insist(self._write, taken.parcels) if taken.parcels else []
        if self._abandoned:
            raise asyncio.CancelledError  # the queue may have another reader by now
        await self._insist(self._settle, taken, letters)
        name = self.queue.name
        counters.count("delivered_rows", sum(p.count for p in taken.parcels) - len(letters), output=name)
        if letters:
            why = f"output {name} refused them ({letters[0].reason}); they are in {self._dead_letters.path}"
            counters.drop("refused_by_output", len(letters), why, output=name)

    async def _write(self, parcels: Sequence[Parcel]) -> list[DeadLetter]:
        try:
            refusals = await self.output.write(parcels) or ()
        except PermanentError as error:
            refusals = [row.refuse(str(error)) for parcel in parcels for row in parcel.rows()]
        return [self._letter(refusal) for refusal in refusals]

    def _letter(self, refusal: Refusal) -> DeadLetter:
        return DeadLetter(refusal.time, refusal.tag, refusal.record, refusal.reason, output=self.queue.name)

    async def _settle(self, taken: Taken, letters: list[DeadLetter]) -> None:
        if letters:
            self._dead_letters.write(letters)
        self.queue.confirm(taken)

    async def _rest(self, seconds: float) -> None:
        timer = self._loop.call_later(max(seconds, 0.001), self._woken.set)
        await self._woken.wait()
        timer.cancel()

    async def _insist[*Args, T](self, call: Callable[[*Args], Awaitable[T]], *args: *Args) -> T:
        delay = _FIRST_DELAY
        while not (outcome := await self._attempt(call, *args)):
            retry_at = time.monotonic() + delay * random.uniform(0.75, 1)
            while not self._finishing and (left := retry_at - time.monotonic()) > 0:
                await asyncio.sleep(min(left, 0.1))
            if self._finishing:
                raise asyncio.CancelledError
            delay = min(delay * 2, _LONGEST_DELAY)
        return outcome[0]

    async def _attempt[*Args, T](
        self, call: Callable[[*Args], Awaitable[T]], *args: *Args
    ) -> tuple[T] | None:
        self.calling_since = time.monotonic()
        try:
            outcome = await call(*args)
        except BaseException as error:  # even a plugin's sys.exit() is only its own failure
            if self._abandoned:
                raise asyncio.CancelledError from error
            self.last_error, self.last_error_time = f"{type(error).__name__}: {error}", time.time()
            self._failing = call
            counters.count("output_failures", output=self.queue.name)
            message = "output %s failed, and will be tried again: %s"
            _log.warning(message, self.queue.name, self.last_error, extra={"rate_key": self._thread.name})
            return None
        finally:
            self.calling_since = None
        if call == self._failing:
            _log.info("output %s works again", self.queue.name, extra={"rate_key": "output works"})
            self.last_error = self._failing = None
        return (outcome,)
