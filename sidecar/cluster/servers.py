"""The ordinary server, as a shard and as the merger."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from sidecar.cluster.merger import MergerPipeline
from sidecar.cluster.messages import UPLINK, Consignment, Roster, Tick, encode
from sidecar.cluster.shard import ShardPipeline
from sidecar.config.load import LoadedConfig
from sidecar.config.section import Section
from sidecar.outputs.contract import Output, Parcel, Refusal
from sidecar.pipeline.wiring import Wiring
from sidecar.server.core import Server
from sidecar.server.entries import Heard
from sidecar.server.tables import TableFiles

TICK = 0.2
"""Seconds between a shard's shipments, and so about how much later a cluster's rows come."""
LONGEST_SILENCE = 3000
"""Milliseconds. A shard that is further behind is reported as holding up the results."""

type Deliver = Callable[[bytes, int, int], Awaitable[tuple[int, bytes | None] | None]]
"""`MergerServer.deliver`, wherever that runs."""


class _Member(Server):
    def tell(self, message: bytes) -> None:
        self._ledger.record(Heard(self._ledger.read_clock(), message))
        self._committer.flush()
        self._watch_writer()


class _Link(Section, frozen=True):
    send: Callable[[str, Sequence[Parcel]], Awaitable[bool]]


class _Uplink(Output[_Link]):
    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        while not await self.options.send(self.context.origin, parcels):
            await asyncio.sleep(TICK)
        return ()


class ShardServer(_Member):
    pipeline_type = ShardPipeline

    def __init__(self, loaded: LoadedConfig, index: int, deliver: Deliver) -> None:
        super().__init__(loaded)
        self._index, self._deliver, self._advice = index, deliver, 0

    async def start(self) -> None:
        await super().start()
        self._chores.append(asyncio.create_task(self._repeat(self._tick)))

    async def prepare(self, loaded: LoadedConfig) -> None:
        """Do the part of a reload that can fail on this node. Preparing the old config undoes it."""
        Wiring(loaded.rules)
        await TableFiles(loaded).read_all()
        await self.listeners.apply(loaded.config.inputs, loaded.base_dir)

    async def reload(self, loaded: LoadedConfig) -> None:
        await super().reload(replace(loaded, outputs={UPLINK: (_Uplink, _Link(send=self._send))}))

    async def stop(self) -> None:
        """Ships open windows too, so that the merger needs nothing more from this shard's disk."""
        await self.listeners.close()
        self._gatherer.flush()
        self.tell(encode(Tick(everything=True)))
        await super().stop()

    @property
    def is_drained(self) -> bool:
        return not (self.outbox.size or self._committer.backlog)

    async def _tick(self) -> None:
        if not self._committer.fault:
            self.tell(encode(Tick()))
        await asyncio.sleep(TICK)

    async def _send(self, origin: str, parcels: Sequence[Parcel]) -> bool:
        """On the output's thread."""
        consignment = encode(Consignment(self._index, origin, list(parcels)))
        if (reply := await self._deliver(consignment, self._index, self._advice)) is None:
            return False
        self._advice, advice = reply
        if advice:
            self._loop.call_soon_threadsafe(self._take_advice, advice)
        return True

    def _take_advice(self, advice: bytes) -> None:
        if "stopping" not in self.pressure.reasons:
            self.tell(advice)


class MergerServer(_Member):
    pipeline_type = MergerPipeline
    pipeline: MergerPipeline

    def __init__(self, loaded: LoadedConfig) -> None:
        super().__init__(loaded)
        self._advice, self._advised_at = b"", 0

    async def start(self) -> None:
        await super().start()
        assert self.loaded.config.cluster
        self.tell(encode(Roster(self.loaded.config.cluster.shards)))

    async def deliver(self, consignment: bytes, shard: int, has: int) -> tuple[int, bytes | None] | None:
        """None means "not now". Once it is on disk: the advice's hash, and the advice if that is news."""
        if self.unready or not self.pipeline.has_room_for(shard):
            return None
        self.tell(consignment)
        if self._ledger.now - self._advised_at >= TICK * 1000:
            self._advice, self._advised_at = encode(self.pipeline.advice()), self._ledger.now
        advice = self._advice
        await self.durable()
        return hash(advice), None if hash(advice) == has else advice

    def lags(self) -> list[int]:
        """How many milliseconds each shard's shipments are behind."""
        now = self._ledger.read_clock()
        return [max(now - progress.clock, 0) for progress in self.pipeline.shards]

    async def catch_up(self) -> None:
        """Wait until a change made just now is in force, unless a shard is away."""
        now = self._ledger.now
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_SILENCE / 1000):
                while self.pipeline.clock <= now:
                    await asyncio.sleep(0.01)
        self._advised_at = 0
