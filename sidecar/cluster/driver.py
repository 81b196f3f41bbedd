"""The process that `sidecar run` becomes: it starts, reloads and stops the members, and holds no records."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from sidecar.api.backend import Unavailable
from sidecar.cluster import setups
from sidecar.cluster.actors import MergerActor, ShardActor
from sidecar.cluster.members import Member
from sidecar.cluster.placement import Placement
from sidecar.cluster.servers import LONGEST_SILENCE
from sidecar.config.load import LoadedConfig
from sidecar.pipeline.rules import Rules, rules_of
from sidecar.server.additions import Additions
from sidecar.store.directory import StateDirectory

_log = logging.getLogger(__name__)
_STOPPING_TIME = 8


class Driver:
    def __init__(self, loaded: LoadedConfig, path: Path) -> None:
        options = loaded.config.cluster
        assert options
        self.loaded, self._path = loaded, path.absolute()
        self.crashed: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._state = StateDirectory(loaded.base_dir / loaded.config.state_dir)
        if (self._state.path / "journal").exists():
            _log.warning("%s holds a single process's state, which a cluster leaves alone", self._state.path)
        here: str = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
        self._nodes = _cores_by_node()
        self._placement_path = self._state.path / "placement.json"
        self._placement = Placement.read(self._placement_path)
        self._placement.fit(options, {None if node == here else node: n for node, n in self._nodes.items()})
        self._placement.write(self._placement_path)
        self.merger = Member(setups.MERGER, here, MergerActor)
        self.shards = [
            Member(setups.shard_name(index), node or here, ShardActor, index, self.merger.handle)
            for index, node in enumerate(self._placement.shards)
        ]
        self.members = [self.merger, *self.shards]
        self.merger.on_configured = self._take_additions
        self._additions = Additions()
        self._changing = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []

    @property
    def rules(self) -> Rules:
        return rules_of(self._additions.merged_into(self.loaded.config))

    @property
    def awaited(self) -> list[Member]:
        """The shards that hold up the results."""
        lags = self.merger.pulse.lags or [0] * len(self.shards)
        return [s for s, lag in zip(self.shards, lags, strict=True) if lag > LONGEST_SILENCE or not s.is_up]

    @property
    def holdup(self) -> str | None:
        if not self.merger.is_up:
            return "results wait for the merger"
        names = ", ".join(f"{shard.name} on {shard.node}" for shard in self.awaited)
        return f"results wait for {names}" if names else None

    async def start(self) -> None:
        """A shard whose node is not there is not waited for."""
        with _as_refusal():
            await self.merger.configure(setups.for_merger(self._path, self.loaded))
            self._plan_shards()
            await _all(shard.configure() for shard in self.shards if shard.node in self._nodes)
            await self.merger.call("catch_up")
            await _all(member.listen() for member in self.members if member.node in self._nodes)
        self._chores = [
            asyncio.create_task(job) for job in (self._report(), *map(Member.watch, self.members))
        ]
        for chore in self._chores:
            chore.add_done_callback(self._crash)

    async def reload(self, loaded: LoadedConfig) -> None:
        """Raises ValueError, having changed nothing."""
        if loaded.config.state_dir != self.loaded.config.state_dir:
            raise ValueError("state_dir can only change with a restart")
        async with self._changing:
            additions = self._additions.yielding_to(loaded.config)
            new = [setups.for_shard(self._path, loaded, additions, i) for i in range(len(self.shards))]
            with _as_refusal():
                self._need_everyone()
                try:
                    await _all(s.call("prepare", setup) for s, setup in zip(self.shards, new, strict=True))
                    await self.merger.configure(setups.for_merger(self._path, loaded))
                except Exception:
                    await _all(shard.call("prepare", shard.setup) for shard in self.shards)
                    raise
            self.loaded = loaded
            await self._pass_on()

    async def change(self, additions: Additions) -> None:
        """Replace what the API has added. Raises Refusal or Unavailable."""
        async with self._changing:
            self._need_everyone()
            await self.merger.call("ask", "change", additions)
            self._additions = additions.yielding_to(self.loaded.config)
            await self._pass_on()

    async def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()
        self._placement.drained = all(await asyncio.gather(*map(_stop, self.shards)))
        await _stop(self.merger)
        self._placement.write(self._placement_path)

    def _need_everyone(self) -> None:
        if holdup := self.holdup:
            raise Unavailable(f"the cluster cannot change while {holdup}")

    async def _pass_on(self) -> None:
        """The merger goes first, so that it knows every query that a shard ships for."""
        with suppress(Unavailable):
            await self.merger.call("catch_up")
        self._plan_shards()
        # One that fails now is brought in line by its watcher, which also says why.
        await asyncio.gather(*(shard.configure() for shard in self.shards), return_exceptions=True)

    def _take_additions(self, additions: Additions) -> None:
        """The merger keeps them. It may have died between saving a change and saying so."""
        if additions != self._additions:
            self._additions = additions
            if not self._changing.locked():
                self._plan_shards()

    def _plan_shards(self) -> None:
        for index, shard in enumerate(self.shards):
            shard.setup = setups.for_shard(self._path, self.loaded, self._additions, index)

    async def _report(self) -> None:
        said = None
        while True:
            if (holdup := self.holdup) != said:
                if said := holdup:
                    _log.warning("%s", holdup, extra={"rate_key": "holdup"})
                else:
                    _log.info("results no longer wait", extra={"rate_key": "no holdup"})
            await asyncio.sleep(0.1)

    def _crash(self, chore: asyncio.Task[None]) -> None:
        if not chore.cancelled() and not self.crashed.done() and (error := chore.exception()):
            self.crashed.set_result(error)


def _cores_by_node() -> dict[str, float]:
    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    # A head node is often given no cores, to keep work off it.
    return {node["NodeManagerAddress"]: node["Resources"].get("CPU", 1e-6) for node in alive}


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise ValueError(str(error)) from None


async def _all(calls: Iterable[Awaitable[Any]]) -> None:
    """Raises the first fault, but only once all have ended."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def _stop(member: Member) -> bool:
    with suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(_STOPPING_TIME if member.is_up else 1):
            drained: bool = await member.call("stop")
            await member.listen()
            return drained
    _log.warning("%s did not stop cleanly, and will recover from its disk", member.name)
    return False
