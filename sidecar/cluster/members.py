"""The driver's hold on one actor: calls to it, its log, and bringing it back after Ray restarts it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError

from sidecar import counters
from sidecar.api.backend import Unavailable
from sidecar.cluster.actors import Pulse
from sidecar.cluster.servers import LONGEST_SILENCE
from sidecar.cluster.setups import Setup
from sidecar.server.additions import Additions

_log = logging.getLogger(__name__)
_PULSE = 0.25
_RETRY_DELAY = 2.0


class Member:
    def __init__(self, name: str, node: str, actor: type, *links: Any) -> None:
        """`links` go with each setup: Ray cannot restart an actor whose constructor was given a handle."""
        self.name, self.node, self._links = name, node, links
        # An address, unlike a node's id, is the same when the node comes back.
        remote: Any = ray.remote(num_cpus=0, max_restarts=-1, resources={f"node:{node}": 0.0001})
        self.handle = remote(actor).remote()
        self.setup: Setup | None = None
        """What it should be running."""
        self.pulse = Pulse()
        self.on_configured: Callable[[Additions], None] = lambda additions: None
        self._heard_at = 0.0
        self._configuring = asyncio.Lock()

    @property
    def is_up(self) -> bool:
        return bool(self.pulse.version) and time.monotonic() - self._heard_at < LONGEST_SILENCE / 1000

    async def call(self, method: str, *args: Any) -> Any:
        """Raises what the method raised, or Unavailable. It is not tried again, so it runs at most once."""
        try:
            return await getattr(self.handle, method).remote(*args)
        except RayTaskError as error:
            if (kind := type(error.cause)) in (Unavailable, ValueError):
                raise kind(f"{self.name}: {error.cause}") from None
            raise error.cause from error
        except RayError as error:
            self._heard_at = 0
            if isinstance(error, ActorDiedError) and not self.pulse.version:
                _log.error("%s could not start: %s", self.name, error)
            raise Unavailable(f"{self.name} on {self.node} does not answer") from None

    async def configure(self, setup: Setup | None = None) -> None:
        """Bring it in line with `self.setup`, or with a new one that replaces it if all goes well."""
        async with self._configuring:
            additions = await self.call("configure", setup := setup or self.setup, *self._links)
            self.setup = setup
            self.on_configured(additions)
        await self.listen()

    async def listen(self) -> None:
        self.pulse, self._heard_at = await self.call("pulse"), time.monotonic()
        for level, text, kind in self.pulse.lines:
            _log.log(level, "%s: %s", self.name, text, extra={"rate_key": kind and (self.name, kind)})

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_PULSE)
            with suppress(Unavailable):
                await self.listen()
                if self.setup and self.pulse.version != self.setup.version:
                    await self._restore()

    async def _restore(self) -> None:
        was_running = self.pulse.version
        try:
            await self.configure()
        except Unavailable:
            raise
        except Exception as error:
            _log.error("%s; it will be tried again", error, extra={"rate_key": (self.name, "setup")})
            await asyncio.sleep(_RETRY_DELAY)
        else:
            if not was_running:
                counters.count("cluster_recoveries", member=self.name)
                _log.warning("%s has recovered from its disk on %s", self.name, self.node)
