"""All inputs, kept in step with the config."""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from sidecar.config.inputs import ForwardInput
from sidecar.inputs.listener import Listener
from sidecar.inputs.policy import Policy
from sidecar.inputs.receiver import Receiver
from sidecar.inputs.session import Intake
from sidecar.inputs.sockets import Address, open_sockets, policies_of


class Listeners:
    def __init__(self, receiver: Receiver, inherited: Sequence[socket.socket] = ()) -> None:
        """The `inherited` sockets are used by inputs on their port or path, and are never closed."""
        self._intake = Intake(receiver)
        self._inherited = inherited
        self._listeners: dict[Address, Listener] = {}

    @property
    def addresses(self) -> list[str | tuple[str, int]]:
        """As bound, so a port of 0 is resolved."""
        names = [listener.sockets.stream.getsockname() for listener in self._listeners.values()]
        return [name if isinstance(name, str) else name[:2] for name in names]

    @property
    def connection_count(self) -> int:
        return sum(len(listener.connections) for listener in self._listeners.values())

    async def apply(self, inputs: Iterable[ForwardInput], base_dir: Path) -> None:
        """Raises InputError, having changed nothing."""
        policies = policies_of(inputs, base_dir)
        retiring = [address for address in self._listeners if address not in policies]
        new = {address: _rivals(address, retiring) for address in policies if address not in self._listeners}
        opened = {}
        with ExitStack() as on_failure:
            for address in sorted(new, key=lambda address: bool(new[address])):
                for rival in self._listeners.keys() & new[address]:
                    listener = self._listeners.pop(rival)
                    await listener.close()
                    on_failure.callback(self._reopen, rival, listener.policy)
                opened[address] = open_sockets(policies[address].options, address, self._inherited)
                on_failure.callback(opened[address].close)
            on_failure.pop_all()

        old, self._listeners = self._listeners, {}
        changes = []
        for address, policy in policies.items():
            if address in opened:
                self._listeners[address] = Listener(self._intake, policy, opened[address])
            else:
                self._listeners[address] = old.pop(address)
                changes.append(self._listeners[address].change(policy))
        await asyncio.gather(*changes, *(listener.close() for listener in old.values()))

    def _reopen(self, address: Address, policy: Policy) -> None:
        sockets = open_sockets(policy.options, address, self._inherited)
        self._listeners[address] = Listener(self._intake, policy, sockets)

    def pause(self) -> None:
        """Nothing more is received until `resume`, not even the next slice of a frame."""
        self._intake.paused = True

    def resume(self) -> None:
        if self._intake.paused:
            self._intake.paused = False
            for listener in self._listeners.values():
                for connection in listener.connections:
                    connection.wake()

    async def close(self) -> None:
        """Takes at most two seconds, in which chunks are still received and acks still sent."""
        listeners, self._listeners = self._listeners, {}
        await asyncio.gather(*(listener.close() for listener in listeners.values()))


def _rivals(address: Address, others: list[Address]) -> list[Address]:
    """An input whose `bind` changes may have to give up its port before it can take it again."""
    if isinstance(address, Path) or not address[1]:
        return []
    return [other for other in others if not isinstance(other, Path) and other[1] == address[1]]
