"""One destination: its connection, and whether it is thought to be up."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from ssl import SSLContext
from typing import Any

from sidecar.forward import ClientHandshake, ProtocolError, Replies, default_hostname
from sidecar.plugin import count, seconds

from .chunks import Chunk
from .options import ForwardOptions, ServerOptions

_MOST_UNACKED = 256
"""So few acks always fit in the socket's buffer, and the server never waits for us to read them."""
_LONGEST_BACKOFF = 16

_log = logging.getLogger("sidecar")


@asynccontextmanager
async def _within(duration: float | str, what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds(duration)):
            yield
    except TimeoutError:
        raise TimeoutError(f"{what} within {seconds(duration):g} s") from None


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.opened_at = time.monotonic()
        self._reader = reader
        self._replies = Replies()
        self._unread: deque[Any] = deque()

    @property
    def is_open(self) -> bool:
        return not (self._reader.at_eof() or self.writer.is_closing())

    async def reply(self) -> Any:
        while not self._unread:
            if not (data := await self._reader.read(65536)):
                raise ConnectionError("the server closed the connection")
            self._unread += self._replies.feed(data)
        return self._unread.popleft()


class Server:
    def __init__(
        self, own: ServerOptions, options: ForwardOptions, tls: SSLContext | None, output: str
    ) -> None:
        self.weight = own.weight
        self.standby = own.standby
        self.fault: str | None = None
        """Why it is down."""
        self._own = own
        self._options = options
        self._tls = tls
        self._output = output
        self._address = f"{own.host}:{own.port}"
        self._link: Link | None = None
        self._probe: asyncio.Task[None] | None = None
        self._backoff = 1

    async def send(self, chunks: Sequence[Chunk], delivered: Callable[[Chunk], None]) -> None:
        """Sets `fault` if not all are delivered."""
        self._stop_probing()
        left = {chunk.id: chunk for chunk in chunks}
        while left:
            before, reused = len(left), self._is_connected()
            try:
                link = self._link = self._link or await self._connect()
                await self._send_some(link, left, delivered)
            except (OSError, ProtocolError) as error:
                self._abort()
                # A server may close a connection that idled, or after each chunk, and still be well.
                if not isinstance(error, ConnectionError) or not (reused or len(left) < before):
                    self._fail(error)
                    return
        self._backoff = 1
        self._recover()
        if not self._options.keepalive:
            await self.close()

    def _is_connected(self) -> bool:
        if (link := self._link) is not None:
            most = self._options.keepalive_timeout
            if not link.is_open or (most is not None and time.monotonic() - link.opened_at > seconds(most)):
                link.writer.close()
                self._link = None
        return self._link is not None

    async def _send_some(
        self, link: Link, left: dict[bytes, Chunk], delivered: Callable[[Chunk], None]
    ) -> None:
        options = self._options
        unacked = dict(islice(left.items(), _MOST_UNACKED))
        if not link.is_open:
            raise ConnectionError("the server closed the connection")
        link.writer.writelines([chunk.frame for chunk in unacked.values()])
        if not options.require_ack_response:
            async with _within(options.send_timeout, "it took no more data"):
                await link.writer.drain()
            for chunk_id in unacked:
                delivered(left.pop(chunk_id))
            return
        while unacked:
            sending = link.writer.transport.get_write_buffer_size()
            timeout = seconds(options.ack_response_timeout) + (
                seconds(options.send_timeout) if sending else 0
            )
            async with _within(timeout, "it sent no ack"):
                reply = await link.reply()
            if isinstance(reply, list) and reply[:1] == [b"HELO"]:
                raise ProtocolError("it asks for a shared_key")
            acked = reply.get(b"ack") if isinstance(reply, dict) else None
            if type(acked) is not bytes or unacked.pop(acked, None) is None:
                raise ProtocolError("it replied with something other than the ack of a chunk")
            delivered(left.pop(acked))

    async def _connect(self) -> Link:
        own, options = self._own, self._options
        name = (own.name or own.host) if self._tls else None
        async with _within(options.connect_timeout, "no connection was made"):
            link = Link(
                *await asyncio.open_connection(own.host, own.port, ssl=self._tls, server_hostname=name)
            )
        link.writer.transport.set_write_buffer_limits(1, 0)  # So that `drain` means that all has left.
        if key := own.shared_key or options.shared_key:
            handshake = ClientHandshake(
                (options.self_hostname or default_hostname("output")).encode(),
                key.reveal().encode(),
                own.username.encode(),
                own.password.reveal().encode() if own.password else b"",
            )
            try:
                async with _within(options.connect_timeout, "it did not finish the shared_key handshake"):
                    link.writer.write(handshake.ping(await link.reply()))
                    handshake.check(await link.reply())
            except BaseException as error:
                link.writer.transport.abort()
                if isinstance(error, ConnectionError):  # Fluent Bit's way of refusing.
                    raise ProtocolError(
                        "it hung up in the handshake; check shared_key and username"
                    ) from None
                raise
        return link

    def _fail(self, error: Exception) -> None:
        was_up, self.fault = self.fault is None, f"{self._address}: {str(error) or type(error).__name__}"
        count("forward_failures", output=self._output, server=self._address)
        if was_up and len(self._options.servers) > 1:
            _log.warning("output %s: a server is down: %s", self._output, self.fault)
        self._probe = asyncio.create_task(self._probe_until_up(self._backoff))
        # One that connects but never acks holds up a write at each return, so it returns ever more rarely.
        if isinstance(error, TimeoutError):
            self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF)

    async def _probe_until_up(self, backoff: int) -> None:
        wait = max(seconds(self._options.recover_wait), 0.01)
        await asyncio.sleep(wait * (backoff - 1))
        while self.fault:
            await asyncio.sleep(wait)
            with suppress(OSError, ProtocolError):
                self._link = await self._connect()
                self._recover()

    def _recover(self) -> None:
        if self.fault and len(self._options.servers) > 1:
            _log.info("output %s: the server %s is back", self._output, self._address)
        self.fault = None

    def _stop_probing(self) -> None:
        if self._probe:
            self._probe.cancel()
            self._probe = None

    def _abort(self) -> None:
        if self._link:
            self._link.writer.transport.abort()
            self._link = None

    async def close(self) -> None:
        self._stop_probing()
        if self._link:
            self._link.writer.close()
            with suppress(OSError):
                async with asyncio.timeout(0.25):
                    await self._link.writer.wait_closed()
            self._abort()
