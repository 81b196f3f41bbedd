"""What the listeners hand their chunks to."""

from collections.abc import Callable
from typing import Protocol

import msgspec

from sidecar.records.chunk import Chunk


class Receipt(msgspec.Struct, frozen=True, gc=False):
    """Identifies a chunk whose sender asked for an ack, and so may send it again."""

    id: bytes
    tag: str
    host: str
    connection: int
    """Differs for every connection, across restarts too."""
    content_hash: bool
    """Fluent Bit's ids are hashes, so two chunks with the same records share one."""
    part: int = 0
    """A large frame is cut into slices, the same way each time it is sent. This numbers them."""


class Ack(msgspec.Struct, frozen=True):
    send: Callable[[], None]
    refuse: Callable[[], None]
    """For a chunk that was put by, and then could not be taken."""
    more_coming: bool
    """The sender has begun its next frame, and so is not waiting for this."""


class Receiver(Protocol):
    def receive(self, chunk: Chunk, receipt: Receipt | None) -> None:
        """The chunk is valid only during the call. An exception closes the connection without an ack."""

    def ack_when_durable(self, ack: Ack) -> None:
        """Acks are sent on the loop, in order, once everything received before each is synced."""
