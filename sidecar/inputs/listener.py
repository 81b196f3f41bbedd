"""One input: accepts its connections, and answers its heartbeats."""

import asyncio
import logging
import socket
from contextlib import suppress
from typing import Any

from sidecar.inputs.budget import BufferBudget
from sidecar.inputs.connection import Connection, report
from sidecar.inputs.policy import Policy
from sidecar.inputs.session import Intake
from sidecar.inputs.sockets import Sockets

_ACCEPTS_PER_TURN = 64
_DRAIN_ROUNDS = 40
_DRAIN_PAUSE = 0.025

_log = logging.getLogger("sidecar")


class Listener:
    def __init__(self, intake: Intake, policy: Policy, sockets: Sockets) -> None:
        self.sockets = sockets
        self.connections: set[Connection] = set()
        self._intake = intake
        self.policy = policy
        self._budget = BufferBudget(policy.most_buffered)
        self._opening: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._sweeper = self._loop.create_task(self._sweep())
        self._loop.add_reader(sockets.stream.fileno(), self._accept)
        if sockets.heartbeats:
            self._loop.add_reader(sockets.heartbeats.fileno(), self._answer_heartbeat, sockets.heartbeats)

    async def change(self, policy: Policy) -> None:
        """Senders that were let in under other options must connect again."""
        self.policy = policy
        self._budget.limit = policy.most_buffered
        await _drain({each for each in self.connections if each.policy.options != policy.options})

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                client, address = self.sockets.stream.accept()
            except BlockingIOError, ConnectionAbortedError:
                return
            except OSError as error:
                _log.warning("cannot accept a connection: %s", error, extra={"rate_key": "accept"})
                self._loop.remove_reader(self.sockets.stream.fileno())  # Until the next sweep.
                return
            self._admit(client, address)

    def _admit(self, client: socket.socket, address: Any) -> None:
        policy = self.policy
        if client.family == socket.AF_UNIX:
            host, peer = "localhost", f"a client of {policy.options.address}"
        else:
            host = _host(address)
            peer = f"{host} port {address[1]}"
            client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if not policy.allows(host):
            report("not_allowed", peer, "its address is outside allowed_networks")
            client.close()
        elif len(self.connections) >= (most := policy.options.max_connections):
            report("too_many_connections", peer, f"max_connections is {most}")
            client.close()
        else:
            connection = Connection(self._intake, policy, self._budget, host, peer, self.connections.discard)
            self.connections.add(connection)
            task = self._loop.create_task(self._open(connection, client))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)

    async def _open(self, connection: Connection, client: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: connection, client)
        except OSError:
            connection.close()
            client.close()

    def _answer_heartbeat(self, heartbeats: socket.socket) -> None:
        with suppress(OSError):
            data, address = heartbeats.recvfrom(2)
            # Never answer another listener's answer: the two would go on for ever.
            from_listener = address[1] == heartbeats.getsockname()[1]
            if data == b"\0" and not from_listener and self.policy.allows(_host(address)):
                heartbeats.sendto(data, address)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._loop.add_reader(self.sockets.stream.fileno(), self._accept)
            for connection in list(self.connections):
                connection.sweep()

    async def close(self) -> None:
        self._sweeper.cancel()
        if not self.sockets.outlive_us:
            self._accept()  # Those in the backlog may have sent records already.
        for each in filter(None, [self.sockets.stream, self.sockets.heartbeats]):
            self._loop.remove_reader(each.fileno())
        self.sockets.close()
        await _drain(set(self.connections))
        for task in self._opening:
            task.cancel()


def _host(address: Any) -> str:
    host: str = address[0]
    return host.removeprefix("::ffff:") if "." in host else host


async def _drain(connections: set[Connection]) -> None:
    """Read what is on its way, since a sender without acks counts it as delivered, and then close."""
    read = -1
    for _ in range(_DRAIN_ROUNDS):
        before, read = read, sum(each.bytes_read for each in connections)
        if not connections or (read == before and not any(each.is_busy for each in connections)):
            break
        await asyncio.sleep(_DRAIN_PAUSE)
    for connection in connections:
        connection.stop_reading()
    for _ in range(_DRAIN_ROUNDS):
        if all(each.is_over for each in connections):
            break
        await asyncio.sleep(_DRAIN_PAUSE)
    for connection in connections:
        connection.close()
