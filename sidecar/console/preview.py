"""Previews of draft queries. They run in another process, so that none can stall or swell the server."""

import asyncio
import socket
import subprocess
import sys
from dataclasses import dataclass

import msgspec

from sidecar.api.backend import Catalog, Event, TimedRow, Unavailable
from sidecar.config.schema import Dialect, Query, Target
from sidecar.engine.emission import QueryStats

PATIENCE = 5.0
LENGTH_BYTES = 4
_TIME_TO_START = 10.0
_IDLE_SECONDS = 120
_MOST_WAITING = 8


class Draft(msgspec.Struct):
    query: Query
    catalog: Catalog
    declared: dict[str, Target]
    samples: dict[str, list[Event]]


class Mistake(msgspec.Struct):
    message: str
    line: int | None = None
    column: int | None = None


class Outcome(msgspec.Struct):
    mistake: Mistake | None = None
    dialect: Dialect | None = None
    reads: dict[str, list[str]] = {}
    rows: list[TimedRow] = []
    has_more: bool = False
    stats: QueryStats | None = None


def framed(message: Draft | Outcome) -> bytes:
    packed = msgspec.msgpack.encode(message)
    return len(packed).to_bytes(LENGTH_BYTES) + packed


@dataclass
class _Worker:
    process: subprocess.Popen[bytes]
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Previewer:
    """Its process starts with the first preview and ends when it has been idle for a while."""

    def __init__(self) -> None:
        self._worker: _Worker | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._idle: asyncio.TimerHandle | None = None

    async def run(self, draft: Draft) -> Outcome:
        if self._waiting >= _MOST_WAITING:
            raise Unavailable("too many previews are waiting")
        self._waiting += 1
        try:
            async with self._turn:
                return await self._ask(draft)
        finally:
            self._waiting -= 1

    async def _ask(self, draft: Draft) -> Outcome:
        if self._idle:
            self._idle.cancel()
        try:
            async with asyncio.timeout(PATIENCE if self._worker else PATIENCE + _TIME_TO_START):
                worker = self._worker = self._worker or await _start()
                worker.writer.write(framed(draft))
                length = int.from_bytes(await worker.reader.readexactly(LENGTH_BYTES))
                answer = await worker.reader.readexactly(length)
        except TimeoutError, EOFError, ConnectionError:
            self.stop()
            return Outcome(Mistake("the preview was stopped: it took too much time or memory"))
        self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.stop)
        return msgspec.msgpack.decode(answer, type=Outcome)

    def stop(self) -> None:
        """The next preview starts afresh, with the plugins as they then are."""
        if worker := self._worker:
            self._worker = None
            worker.writer.close()
            worker.process.kill()
            asyncio.get_running_loop().run_in_executor(None, worker.process.wait)


async def _start() -> _Worker:
    # Not the loop's own subprocess call: that forks, which pauses a server with much state.
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-m", "sidecar.console.trial"]
        process = subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
        )
    return _Worker(process, *await asyncio.open_connection(sock=ours))
