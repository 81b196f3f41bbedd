"""All the outputs: their queues, and a delivery for each one that the config has now."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sidecar.config.load import LoadedConfig
from sidecar.outputs.contract import Context, Output
from sidecar.server.delivery import Delivery
from sidecar.store.dead_letters import DeadLetters
from sidecar.store.directory import StateDirectory
from sidecar.store.queue import OutputQueue

_log = logging.getLogger(__name__)
_PATIENCE = 1.5
_SLOW_CALL = 60.0


@dataclass(frozen=True, slots=True)
class OutputStatus:
    queued_parcels: int
    queued_bytes: int
    last_error: str | None
    """None while the output works."""
    last_error_time: float | None
    busy_seconds: float
    """How long the plugin has been in its current call."""


class Outbox:
    def __init__(self, state: StateDirectory, dead_letters: DeadLetters) -> None:
        self.queues: dict[str, OutputQueue] = {}
        self.checkpointed: Mapping[str, int] = {}
        """The sequence numbers in the checkpoint that recovery began with."""
        self._state = state
        self._dead_letters = dead_letters
        self._deliveries: dict[str, Delivery] = {}

    def queue(self, name: str) -> OutputQueue:
        if name not in self.queues:
            self.queues[name] = OutputQueue(self._state, name, self.checkpointed.get(name, 0))
        return self.queues[name]

    def prepare(self, loaded: LoadedConfig) -> dict[str, Output[Any]]:
        """The outputs that `loaded` asks for: the running one where nothing about it differs."""
        outputs = {}
        for name, (kind, options) in loaded.outputs.items():
            running = self._deliveries[name].output if name in self._deliveries else None
            if running and type(running) is kind and running.options == options:
                outputs[name] = running
            else:
                queue = self.queue(name)
                outputs[name] = kind(
                    options, Context(name, queue.origin, loaded.base_dir, queue.plugin_folder)
                )
        return outputs

    async def apply(self, outputs: dict[str, Output[Any]]) -> None:
        stale = [
            name for name, delivery in self._deliveries.items() if outputs.get(name) is not delivery.output
        ]
        await asyncio.gather(*(self._deliveries[name].stop(_PATIENCE) for name in stale))
        for name in stale:
            del self._deliveries[name]
        for name, output in outputs.items():
            if name not in self._deliveries:
                self._deliveries[name] = Delivery(output, self.queue(name), self._dead_letters)
                self._deliveries[name].start()
        for name in self.checkpointed.keys() | self.queues.keys():
            if name not in outputs and (queue := self.queue(name)).depth:
                message = "output %s is gone from the config; its undelivered rows wait in %s for its return"
                _log.warning(message, name, queue.plugin_folder.parent)

    async def stop(self) -> None:
        await asyncio.gather(*(delivery.stop(_PATIENCE) for delivery in self._deliveries.values()))

    @property
    def size(self) -> int:
        """Undelivered bytes. A removed output's do not count, since nothing would ever free them."""
        return sum(delivery.queue.size for delivery in self._deliveries.values())

    def status(self) -> dict[str, OutputStatus]:
        now = time.monotonic()
        return {
            name: OutputStatus(
                delivery.queue.depth,
                delivery.queue.size,
                delivery.last_error,
                delivery.last_error_time,
                now - (delivery.calling_since or now),
            )
            for name, delivery in self._deliveries.items()
        }

    def report_slow_calls(self) -> None:
        for name, status in self.status().items():
            if status.busy_seconds > _SLOW_CALL:
                _log.warning("output %s has not answered for %d s", name, status.busy_seconds)
