"""One sender's socket: reads straight into a buffer, and shares the loop and the memory fairly."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import cast

from sidecar.counters import count
from sidecar.forward.buffer import SMALLEST, FrameBuffer
from sidecar.forward.packing import ProtocolError
from sidecar.inputs.budget import BufferBudget
from sidecar.inputs.policy import Policy
from sidecar.inputs.session import Intake, Session
from sidecar.inputs.tls import SCRATCH, TlsStream

HANDSHAKE_TIMEOUT = 10
LEAST_PROGRESS = 16 * 1024
"""Bytes of a half-sent frame per `frame_timeout`. A trickle must not hold its memory for ever."""
LEAST_PROGRESS_OVERDRAWN = 16 * 2**20
"""The same, for the sender that the others are waiting for."""

_TURN_SECONDS = 0.01
_READ_AHEAD = 2**18
_LARGEST_GROWTH = 2**23
_MOST_UNREAD_ACKS = 2**20

_log = logging.getLogger("sidecar")


def report(reason: str, peer: str, why: object) -> None:
    count("closed_connections", reason=reason)
    _log.warning("closed the connection from %s: %s", peer, why, extra={"rate_key": reason})


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self,
        intake: Intake,
        policy: Policy,
        budget: BufferBudget,
        host: str,
        peer: str,
        on_end: Callable[[Connection], None],
    ) -> None:
        self.policy = policy
        self._intake = intake
        self._budget = budget
        self._peer = peer
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._buffer = FrameBuffer()
        self._session = Session(intake, policy, host, self._buffer, self._send, self._not_taken)
        self._steps = self._session.steps()
        self._transport: asyncio.Transport | None = None
        self._tls = TlsStream(policy.tls, self._write) if policy.tls else None
        self._needs_bytes = False
        """Whether the session has done all it can, and so holds no view of the buffer."""
        self._reading = True
        self._scheduled = False
        self._no_more_bytes = False
        self._done = False
        self._most_held = 0
        self._grew_at_frame = 0
        self._progress = (0, 0)
        self._progressed_at = time.monotonic()
        self.bytes_read = 0

    @property
    def is_busy(self) -> bool:
        return not (self._needs_bytes or self._done or self._intake.paused)

    @property
    def is_over(self) -> bool:
        return self._done and not self._session.acks_owed

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._done:
            self.close()
        self._work()

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._tls or self._done:
            return SCRATCH
        buffer = self._buffer
        if buffer.end == len(buffer.data):  # The first read after an idle spell.
            self._resize(len(buffer) + SMALLEST)
        return buffer.space()

    def buffer_updated(self, nbytes: int) -> None:
        self.bytes_read += nbytes
        if self._done:
            self._set_reading(False)
        elif self._tls:
            self._tls.feed(nbytes)
            self._work(filled=nbytes == len(SCRATCH))
        else:
            self._work(self._add(nbytes))

    def _add(self, size: int) -> bool:
        """Whether that filled the buffer."""
        buffer = self._buffer
        buffer.end += size
        self._most_held = max(self._most_held, len(buffer))
        return buffer.end == len(buffer.data)

    def eof_received(self) -> bool:
        self.stop_reading()
        return True  # Stay open for the acks.

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        self.stop_reading()

    def stop_reading(self) -> None:
        """Deliver the whole frames that are here, send their acks, and close."""
        self._no_more_bytes = True
        self.wake()

    def wake(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._woken)

    def _woken(self) -> None:
        self._scheduled = False
        self._work()

    def _work(self, filled: bool = False) -> None:
        if self._done:
            return
        self._needs_bytes = False
        deadline = time.monotonic() + _TURN_SECONDS
        try:
            if self._tls:
                filled |= self._decrypt(self._tls)
                self._needs_bytes = not self._tls.established
            while not self._intake.paused and not self._needs_bytes and time.monotonic() < deadline:
                self._needs_bytes = not next(self._steps)
        except ProtocolError as error:
            self._finish(error.reason, error)
            return
        except Exception:
            _log.exception("could not take a chunk from %s", self._peer, extra={"rate_key": "not_taken"})
            self._not_taken()
            return

        if not self._needs_bytes:
            self._set_reading(False)
            if not self._intake.paused:
                self.wake()
        elif self._no_more_bytes and not filled:
            cut = f"it ended {len(self._buffer)} bytes into a frame"
            self._finish("cut_short" if self._buffer else None, cut)
        elif not self._make_room(filled):
            self._set_reading(False)
        elif filled:
            self._set_reading(False)  # The loop would read a busy socket many times before any other.
            self.wake()
        else:
            self._set_reading(True)

    def _decrypt(self, tls: TlsStream) -> bool:
        """Whether the buffer filled, so that more may be waiting."""
        buffer = self._buffer
        if tls.ended or not tls.has_pending:
            return False
        if not buffer.capacity:
            self._resize(SMALLEST)
        filled = self._add(tls.decrypt_into(buffer.space()))
        self._no_more_bytes |= tls.ended
        return filled

    def _make_room(self, filled: bool) -> bool:
        buffer, budget = self._buffer, self._budget
        capacity, held = buffer.capacity, len(buffer)
        if budget.is_overdrawn_by(self) and self._session.frames_read != self._grew_at_frame:
            self._resize(held + SMALLEST)
            budget.release(self)
            self.wake()  # Behind those that waited.
            return False
        if held and held == capacity:
            if self._reading and capacity > _READ_AHEAD:
                self.wake()  # The loop's read still has a view of the buffer, which could not grow in place.
                return False
            # A header's length is believed only in proportion to the bytes that have come.
            whole = buffer.wanted + SMALLEST
            larger = min(whole, 8 * capacity) if buffer.wanted > held + SMALLEST else 2 * capacity
            if budget.has_plenty(2 * larger):
                larger += (
                    larger // 16
                )  # The next frame may be a little larger. Much more would overflow the cache.
            larger = min(larger, capacity + _LARGEST_GROWTH, self.policy.largest_frame + SMALLEST)
            if not budget.grants(self, larger - capacity, self.wake):
                return False
            self._grew_at_frame = self._session.frames_read
            self._resize(larger)
        elif filled and (ahead := min(4 * capacity, budget.read_ahead(_READ_AHEAD))) > capacity:
            self._resize(ahead)
        else:
            buffer.compact()
        return True

    def _resize(self, capacity: int) -> None:
        growth = capacity - self._buffer.capacity
        self._buffer.resize(capacity)
        self._budget.used += growth

    def _set_reading(self, wanted: bool) -> None:
        if self._transport is None or self._transport.is_closing():
            return
        if not wanted:
            self._transport.pause_reading()
        elif not self._reading:
            self._transport.resume_reading()
        self._reading = wanted

    def _note_progress(self) -> None:
        self._progress = self._session.frames_read, self.bytes_read
        self._progressed_at = time.monotonic()

    def sweep(self) -> None:
        """Called every second: times out a stalled sender, and gives back memory that went unused."""
        if self._done or not self._needs_bytes:
            self._note_progress()
            return
        buffer, session = self._buffer, self._session
        frames, bytes_read = self._progress
        least = LEAST_PROGRESS_OVERDRAWN if self._budget.is_overdrawn_by(self) else LEAST_PROGRESS
        progressed = session.frames_read != frames or self.bytes_read - bytes_read >= least
        stalled = time.monotonic() - self._progressed_at
        if self._tls and not self._tls.established:
            if stalled > HANDSHAKE_TIMEOUT:
                self._finish("handshake_timeout", "it did not finish the TLS handshake")
        elif session.in_handshake:
            if stalled > HANDSHAKE_TIMEOUT:
                self._finish("handshake_timeout", "it sent no PING; this input needs a shared_key")
        elif not (buffer and self._reading) or progressed:
            self._note_progress()
        elif stalled > self.policy.frame_timeout:
            self._finish("frame_timeout", f"a frame stayed half sent for {self.policy.frame_timeout:g} s")
        most_held, self._most_held = max(self._most_held, len(buffer)), 0
        if buffer.capacity > 32 * most_held and not self._done:
            self._resize(2 * most_held)
            self._budget.release(self)

    def _send(self, data: bytes) -> None:
        if self._transport is not None and self._transport.get_write_buffer_size() > _MOST_UNREAD_ACKS:
            count("unsent_acks", reason="not_read")  # Node's logger asks for acks and may never read them.
        elif self._tls:
            self._tls.send(data)
        else:
            self._write(data)
        if self._done:
            self._close_when_acked()

    def _write(self, data: bytes) -> None:
        if self._transport is not None and not self._transport.is_closing():
            self._transport.write(data)

    def _not_taken(self) -> None:
        if self._done:
            self._close_when_acked()
        else:
            self._finish("not_taken", "a chunk could not be taken, and was not acknowledged")

    def _finish(self, reason: str | None, why: object) -> None:
        if reason:
            report(reason, self._peer, why)
        self._done = True
        self._steps.close()
        self._set_reading(False)
        self._buffer.consume(len(self._buffer))
        self._resize(0)
        self._budget.release(self)
        self._close_when_acked()

    def _close_when_acked(self) -> None:
        if not self._session.acks_owed:
            self.close()

    def close(self) -> None:
        if not self._done:
            self._finish("cut_short" if self._buffer else None, "the input closed before its frame was read")
        if (transport := self._transport) is not None and not transport.is_closing():
            transport.close()
            if transport.get_write_buffer_size():  # A peer that reads nothing would keep it open.
                self._loop.call_later(HANDSHAKE_TIMEOUT, transport.abort)
        self._on_end(self)
