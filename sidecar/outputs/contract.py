"""What an output is given and what it owes. The core owns queueing, retry and dead letters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, get_args, get_origin

import msgspec

from sidecar.config.section import Section
from sidecar.outputs.entries import NANOSECONDS, nanoseconds_of, unpack_entries
from sidecar.values import Record


@dataclass(frozen=True, slots=True)
class Refusal:
    """A row that the destination will never take. It goes to the dead-letter file."""

    tag: str
    time: float
    record: Record
    reason: str


class Row(msgspec.Struct, gc=False):
    tag: str
    nanoseconds: int
    record: Record
    key: str | None = None
    """Within one query and time, a revision has the same key as the row that it replaces."""

    @property
    def time(self) -> float:
        """Epoch seconds."""
        return self.nanoseconds / NANOSECONDS

    @property
    def retracted(self) -> bool:
        return self.key is not None and self.record.get("_retracted") is True

    def refuse(self, reason: str) -> Refusal:
        return Refusal(self.tag, self.time, self.record, reason)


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
    group_columns: tuple[str, ...] | None = None
    """The columns that the query groups by. None for raw records."""

    def rows(self) -> list[Row]:
        """Fresh rows, whose records hold only what JSON can."""
        entries = unpack_entries(self.entries, self.count)
        return [
            Row(self.tag, nanoseconds_of(stamp), record, key)
            for (stamp, record), key in zip(entries, self.keys or repeat(None), strict=False)
        ]

    def runs(self) -> Iterator[tuple[int, list[Record]]]:
        """The quicker way to read: neighbouring records of the same time, with it in nanoseconds."""
        for stamp, run in groupby(unpack_entries(self.entries, self.count), itemgetter(0)):
            yield nanoseconds_of(stamp), [record for _, record in run]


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

    options_type: ClassVar[type[Section]] = Section
    """Taken from the brackets of `Output[...]`."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for base in cls.__dict__.get("__orig_bases__", ()):
            if get_origin(base) is Output and isinstance(options := get_args(base)[0], type):
                cls.options_type = options

    def __init__(self, options: Options, context: Context) -> None:
        """Must touch nothing: `check` constructs outputs too. Raise ValueError for bad options."""
        self.options = options
        self.context = context

    def destinations(self) -> Sequence[Path | tuple[str, int]]:
        """Its files and Forward servers, so that a shared file or a loop is refused at load."""
        return ()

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
