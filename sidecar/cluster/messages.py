"""What shards and the merger tell each other and their own journals. These are part of the state format."""

import msgspec

from sidecar.outputs.contract import Parcel
from sidecar.pipeline.echoes import Sent
from sidecar.pipeline.rules import Rules

UPLINK = "(merger)"
"""A shard's only output. No config can give one this name."""

type QueryId = tuple[str, str]
"""A name and a fingerprint, so that nothing meant for an edited query reaches its successor."""

encode = msgspec.msgpack.Encoder().encode


class _Item(msgspec.Struct, array_like=True):
    time: int
    """When the merger is to act on it."""


class Opened(_Item, tag=1):
    targets: list[str]


class Rows(_Item, tag=2):
    """The fields that these queries, which do not split, read of one batch."""

    target: str
    queries: list[QueryId]
    count: int
    data: bytes


class ForStage(_Item):
    query: QueryId
    stage: int


class Partial(ForStage, tag=3):
    """The accumulators of `count` records, by group."""

    pane: int
    count: int
    data: bytes


class Overdue(ForStage, tag=4):
    """Rows so old that their window may have expired. Only whole rows can become dead letters."""

    count: int
    data: bytes


class Lateness(ForStage, tag=5):
    millis: int


class Gap(ForStage, tag=6):
    """The query failed on some records, so the rows that lack them must say so."""


class Change(_Item, tag=7):
    """The merger's own: new rules wait their turn behind what was received under the old ones."""

    rules: Rules


type Item = Opened | Rows | Partial | Overdue | Lateness | Gap | Change


class Shipment(msgspec.Struct, array_like=True):
    clock: int
    """No later shipment of this shard has an item before this time."""
    items: list[Item]
    raw: list[tuple[str, Parcel]]
    """Records that routes send straight to outputs."""


class Tick(msgspec.Struct, array_like=True, tag=1):
    """To a shard: ship what is due, or everything."""

    everything: bool = False


class Advice(msgspec.Struct, array_like=True, tag=2):
    """To a shard: what only the merger can know."""

    anchors: list[tuple[QueryId, int]] = []
    """Where each `time_batch` has its grid."""
    sent: Sent = {}


class Roster(msgspec.Struct, array_like=True, tag=3):
    """To the merger: how many shards to wait for."""

    shards: int


class Consignment(msgspec.Struct, array_like=True, tag=4):
    """To the merger: shipments, as numbered by the outbox that `origin` identifies."""

    shard: int
    origin: str
    parcels: list[Parcel]
