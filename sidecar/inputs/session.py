"""What one sender says, from its handshake to its last frame. No sockets here."""

import secrets
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import msgspec

from sidecar.counters import count
from sidecar.forward.buffer import FrameBuffer
from sidecar.forward.frames import Frame, FrameReader
from sidecar.forward.handshake import LARGEST_MESSAGE, Refused, ServerHandshake
from sidecar.forward.json_frames import JSON_HEADS, json_frames
from sidecar.forward.packing import pack_control
from sidecar.forward.slices import needs_memory, slices
from sidecar.inputs.policy import Policy
from sidecar.inputs.receiver import Ack, Receipt, Receiver
from sidecar.records.chunk import Chunk

MOST_UNPACKING = 2


@dataclass(slots=True)
class Intake:
    """What all connections share."""

    receiver: Receiver
    paused: bool = False
    unpacking: int = 0
    """Frames being inflated or cut. Few are at once, since a small frame can inflate to megabytes."""


class Session:
    def __init__(
        self,
        intake: Intake,
        policy: Policy,
        host: str,
        buffer: FrameBuffer,
        send: Callable[[bytes], None],
        on_not_taken: Callable[[], None],
    ) -> None:
        self._intake = intake
        self._policy = policy
        self._host = host
        self._buffer = buffer
        self._send = send
        self._on_not_taken = on_not_taken
        self._id = secrets.randbits(63)
        self._is_json = False
        self.in_handshake = False
        self.frames_read = 0
        self.acks_owed = 0

    def steps(self) -> Generator[bool]:
        """Does a little work at a time. Yields whether there is more to do without more bytes.

        Raises ProtocolError.
        """
        buffer, largest = self._buffer, self._policy.largest_frame
        if handshake := self._policy.handshake():
            yield from self._authenticate(handshake)
        while not buffer:
            yield False
        self._is_json = handshake is None and buffer.data[buffer.start] in JSON_HEADS
        for frame in json_frames(buffer, largest) if self._is_json else FrameReader(buffer, largest).frames():
            if frame is None:
                yield False
                continue
            if frame.ignored:
                count("ignored_frames", reason=frame.ignored)
            elif needs_memory(frame):
                yield from self._deliver_in_turn(frame)
            else:
                yield from self._deliver(frame)
            self.frames_read += 1
            if frame.chunk_id is not None:
                self._ack_when_durable(frame.chunk_id)
            del frame  # It would keep a large buffer alive while the connection idles.
            yield True

    def _authenticate(self, handshake: ServerHandshake) -> Iterator[bool]:
        self.in_handshake = True
        self._send(handshake.helo())
        reading = FrameReader(self._buffer, LARGEST_MESSAGE).control_message()
        try:
            while True:
                next(reading)
                yield False
        except StopIteration as done:
            ping = done.value
        try:
            self._send(handshake.pong(ping))
        except Refused as error:
            self._send(handshake.refusal(error))
            raise
        self.in_handshake = False

    def _deliver_in_turn(self, frame: Frame) -> Iterator[bool]:
        while self._intake.unpacking >= MOST_UNPACKING:
            yield True
        self._intake.unpacking += 1
        try:
            yield from self._deliver(frame)
        finally:
            self._intake.unpacking -= 1

    def _deliver(self, frame: Frame) -> Iterator[bool]:
        part = 0
        for piece in slices(frame, self._policy.largest_inflated):
            if piece is None or part:
                yield True
            if piece is None:
                continue
            chunk = Chunk(
                frame.tag,
                piece.payload,
                self._host,
                count=piece.count,
                size_hint=piece.size_hint,
                tagged=frame.tagged,
            )
            if key := self._policy.options.source_address_key:
                chunk = chunk.with_field(key, self._host, time.time_ns() // 1_000_000)
            receipt = None
            if frame.chunk_id:
                receipt = Receipt(
                    frame.chunk_id, frame.tag, self._host, self._id, frame.from_fluent_bit, part
                )
            self._intake.receiver.receive(chunk, receipt)
            part += 1

    def _ack_when_durable(self, chunk_id: bytes) -> None:
        if self._is_json:
            ack = msgspec.json.encode({"ack": chunk_id.decode(errors="replace")})
        else:
            ack = pack_control({"ack": chunk_id})

        def send() -> None:
            self.acks_owed -= 1
            self._send(ack)

        self.acks_owed += 1
        self._intake.receiver.ack_when_durable(Ack(send, self._refuse_ack, more_coming=bool(self._buffer)))

    def _refuse_ack(self) -> None:
        self.acks_owed -= 1
        self._on_not_taken()
