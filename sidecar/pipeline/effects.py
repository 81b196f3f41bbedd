"""What goes into the pipeline's deterministic part, and what comes out."""

import msgspec

from sidecar.engine.emission import Rejection
from sidecar.outputs.contract import Parcel
from sidecar.records.batch import Batch
from sidecar.records.stored import pack_batch
from sidecar.values import Record


class Result(msgspec.Struct):
    """Rows that one query made at one time, under one tag."""

    query: str
    group: str | None
    tag: str
    time: int
    rows: list[Record]
    into: str | None = None
    keys: list[str] | None = None


class Effects(msgspec.Struct):
    results: list[Result] = []
    """Every result, wherever it went."""
    parcels: list[tuple[str, Parcel]] = []
    """With the output's name."""
    pooled: list[Result] = []
    printed: list[Result] = []
    rejections: list[Rejection] = []


class Echo(msgspec.Struct, array_like=True):
    """Results that came back in, on their way to the dead-letter file."""

    query: str
    tag: str
    reason: str
    events: list[tuple[int, Record]]


class Packed(msgspec.Struct, array_like=True, omit_defaults=True):
    feeds: list[tuple[str, bytes]]
    outputs: tuple[str, ...]
    parcel: Parcel | None
    opened: list[str]
    opened_at: int
    echo: Echo | None


_encode = msgspec.msgpack.Encoder().encode


class Admitted(msgspec.Struct):
    """All that is needed of a chunk: what queries read of it, and its raw entries if outputs get them."""

    feeds: list[tuple[str, Batch]] = []
    outputs: tuple[str, ...] = ()
    parcel: Parcel | None = None
    opened: list[str] = []
    """Targets whose templates were instantiated for this chunk."""
    opened_at: int = 0
    echo: Echo | None = None

    def __bool__(self) -> bool:
        return bool(self.feeds or self.parcel or self.opened or self.echo)

    def pack(self) -> bytes:
        feeds = [(target, pack_batch(batch)) for target, batch in self.feeds]
        return _encode(Packed(feeds, self.outputs, self.parcel, self.opened, self.opened_at, self.echo))
