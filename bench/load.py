"""Sends ready-made frames to a loopback port as fast as they are acknowledged."""

import itertools
import selectors
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import msgpack

from bench.framing import Frame
from bench.report import CellError

ACK_TIMEOUT = 30
_serials = itertools.count(1)


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), ACK_TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unacked: set[str] = set()
        self._replies = msgpack.Unpacker()

    def send(self, frame: Frame) -> None:
        chunk_id = frame.chunk_id(next(_serials))
        self.unacked.add(chunk_id)
        self.socket.sendall(b"".join(frame.parts(chunk_id)))

    def read_acks(self) -> None:
        if not (data := self.socket.recv(65536)):
            raise CellError("the server closed the connection")
        self._replies.feed(data)
        for reply in self._replies:
            self.unacked.remove(reply["ack"])

    def round_trip(self, frame: Frame) -> None:
        self.send(frame)
        while self.unacked:
            self.read_acks()

    def close(self) -> None:
        self.socket.close()


@dataclass
class Load:
    """A pool of frames, sent in a cycle. `sent[i]` is how often frame `i` has gone out."""

    frames: Sequence[Frame]
    connections: int = 1
    in_flight: int = 4
    stamped: int | None = None  # the second that the frames carry, if it must be kept current

    def __post_init__(self) -> None:
        self.sent = [0] * len(self.frames)

    @property
    def records(self) -> int:
        return sum(times * frame.records for times, frame in zip(self.sent, self.frames, strict=True))

    def for_seconds(self, seconds: float, rate: float | None = None) -> Iterator[Frame]:
        """Frames until the time is up and each has gone once, at no more than `rate` records a second."""
        start = time.monotonic()
        records = 0
        for frame in self._cycle():
            if rate:
                time.sleep(max(0, start + records / rate - time.monotonic()))
            yield frame
            records += frame.records
            if self.sent[-1] and time.monotonic() - start >= seconds:
                return

    def for_records(self, records: int) -> Iterator[Frame]:
        return itertools.islice(self._cycle(), -(-records // self.frames[0].records))

    def _cycle(self) -> Iterator[Frame]:
        current = [(self.stamped, frame) for frame in self.frames]
        for index in itertools.cycle(range(len(current))):
            second, frame = current[index]
            if second is not None and second != (now := int(time.time())):
                frame = frame.restamped(second, now)
                current[index] = now, frame
            self.sent[index] += 1
            yield frame

    def send(self, port: int, frames: Iterator[Frame]) -> float:
        """Returns the seconds from the first byte to the last ack."""
        with ExitStack() as stack:
            selector = stack.enter_context(selectors.DefaultSelector())
            ready = [Connection(port) for _ in range(self.connections)]
            for connection in ready:
                stack.callback(connection.close)
                selector.register(connection.socket, selectors.EVENT_READ, connection)
            start = time.perf_counter()
            while True:
                for connection in ready:
                    for frame in itertools.islice(frames, self.in_flight - len(connection.unacked)):
                        connection.send(frame)
                    if not connection.unacked:
                        selector.unregister(connection.socket)
                if not selector.get_map():
                    return time.perf_counter() - start
                ready = [key.data for key, _ in selector.select(ACK_TIMEOUT)]
                if not ready:
                    raise CellError(f"no ack for {ACK_TIMEOUT} s")
                for connection in ready:
                    connection.read_acks()
