"""What an output is given and what it owes. The core owns queueing, retry and dead letters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import msgspec

from sidecar.config.section import Section
from sidecar.values import Record


class Parcel(msgspec.Struct, array_like=True):
    """Rows with one tag, on their way to an output. This is also how the outbox stores them."""

    tag: str
    count: int
    entries: bytes
    """Concatenated msgpack `[EventTime, record]` pairs; a raw record's bytes are as they were sent."""
    query: str | None = None
    keys: list[str] | None = None
    """For rows that may be revised: a revision has the same key as the row that it replaces."""
    sequence: int = 0
    """Set by the outbox. Rises by one per parcel of an output, and is the same after recovery."""


@dataclass(frozen=True, slots=True)
class Refusal:
    """A row that the destination will never take. It goes to the dead-letter file."""

    tag: str
    time: float
    record: Record
    reason: str


@dataclass(frozen=True, slots=True)
class Context:
    name: str
    origin: str
    """Unique to this output of this state directory. With `Parcel.sequence` it makes stable ids."""
    base_dir: Path
    """Where relative paths start."""
    state_dir: Path
    """A private folder that lasts as long as the output's queue."""


class PermanentError(Exception):
    """No row of this write can ever be delivered. Any other exception means: try again later."""


class Output[Options: Section](ABC):
    """Each output runs on a thread and an event loop of its own, so it may block."""

    options_type: ClassVar[type[Section]]

    def __init__(self, options: Options, context: Context) -> None:
        """Must touch nothing: `check` constructs outputs too. Raise ValueError for bad options."""
        self.options = options
        self.context = context

    async def open(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        """Return once every row is safely delivered or refused.

        After an exception the same parcels come again. After a crash, parcels that were already
        written may come again too, grouped differently but with the same sequence numbers.
        """

    async def tick(self) -> None:  # noqa: B027
        """Called about once a second between writes."""

    async def close(self) -> None:  # noqa: B027
        pass
