"""The merger's pipeline: shipments in, results out.

Its clock is the slowest shard's. Items wait until that clock has passed them, and then take effect in
order of time, so windows see what one process would have seen and never close without a shard.
"""

import logging
from heapq import heappop, heappush

import msgspec

from sidecar.cluster.merging import MergerEngine
from sidecar.cluster.messages import Advice, Change, Consignment, Item, Opened, Roster, Shipment, encode
from sidecar.engine.context import Shelf
from sidecar.pipeline.effects import Effects
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import RuleError, Rules
from sidecar.pipeline.wiring import Wiring

MOST_WAITING = 256 << 20
"""Bytes of items, for all shards together. Beyond their share, shipments stay on the shards' disks."""
_OWN = -1

_log = logging.getLogger("sidecar")
_decode_message = msgspec.msgpack.Decoder(Roster | Consignment).decode
_decode_shipment = msgspec.msgpack.Decoder(Shipment).decode


class Progress(msgspec.Struct):
    """How far one shard has come."""

    clock: int
    origin: str = ""
    waiting_bytes: int = 0


class _Backlog(msgspec.Struct):
    shards: list[Progress] = []
    items: list[tuple[int, int, int, Item]] = []
    """A heap by time, shard and serial number."""
    serial: int = 0
    sequences: dict[str, int] = {}
    """The last number taken from each outbox."""


class MergerPipeline(Pipeline):
    engine_type = MergerEngine
    engine: MergerEngine

    def __init__(self, shelf: Shelf | None = None) -> None:
        super().__init__(shelf)
        self._backlog = _Backlog()

    @property
    def shards(self) -> list[Progress]:
        return self._backlog.shards

    @property
    def clock(self) -> int:
        return self.flow.now

    def has_room_for(self, shard: int) -> bool:
        """Always for the slowest, since only it can move the clock."""
        progress = self.shards[shard]
        return progress.clock <= self.clock or progress.waiting_bytes < MOST_WAITING // len(self.shards)

    def advice(self) -> Advice:
        return Advice(self.engine.anchors(), self.flow.sent)

    def apply(self, rules: Rules, now: int) -> Effects:
        if not self.shards:
            return super().apply(rules, now)
        Wiring(rules)
        self._enqueue(_OWN, Change(now, rules))
        return Effects()

    def advance(self, now: int) -> Effects:
        return Effects()

    def next_due(self) -> None:
        return None

    def hear(self, message: bytes, now: int) -> Effects:
        match _decode_message(message):
            case Roster(count):
                del self.shards[count:]
                self.shards.extend(Progress(max(self.clock, now)) for _ in range(count - len(self.shards)))
            case Consignment() as consignment:
                self._accept(consignment, now)
        self._release(min(progress.clock for progress in self.shards))
        return self.flow.take_effects()

    def _accept(self, consignment: Consignment, now: int) -> None:
        progress, origin = self.shards[consignment.shard], consignment.origin
        if progress.origin not in ("", origin):
            message = "shard-%d has another state directory; rows that may lack its records say _incomplete"
            _log.error(message, consignment.shard)
            for query in self.engine.queries.values():
                query.budget.last_refusal = now
        progress.origin, sequences = origin, self._backlog.sequences
        for parcel in consignment.parcels:
            shipment = _decode_shipment(parcel.entries)
            # A repeat never has a later clock. A shard whose disk was rolled back does, under old numbers.
            if parcel.sequence > sequences.get(origin, 0) or shipment.clock > progress.clock:
                sequences[origin], progress.clock = parcel.sequence, max(progress.clock, shipment.clock)
                self.flow.effects.parcels += shipment.raw
                for item in shipment.items:
                    self._enqueue(consignment.shard, item)

    def _enqueue(self, shard: int, item: Item) -> None:
        self._backlog.serial += 1
        heappush(self._backlog.items, (item.time, shard, self._backlog.serial, item))
        self._weigh(shard, item, 1)

    def _weigh(self, shard: int, item: Item, sign: int) -> None:
        if 0 <= shard < len(self.shards):
            self.shards[shard].waiting_bytes += sign * (400 + len(getattr(item, "data", b"")))

    def _release(self, until: int) -> None:
        items, flow = self._backlog.items, self.flow
        while items and items[0][0] < until:
            time, shard, _, item = heappop(items)
            self._weigh(shard, item, -1)
            flow.run_timers(now := max(time, flow.now))
            match item:
                case Opened(_, targets):
                    self.admission.open(self.admission.unopened(targets), now)
                case Change(_, rules):
                    self._change(rules, now)
                case _:
                    flow.dispatch(self.engine.absorb(item, now), now)
        flow.run_timers(max(until, flow.now))

    def _change(self, rules: Rules, now: int) -> None:
        try:
            self.flow.effects = super().apply(rules, now)
        except RuleError as error:  # a plugin or a lookup file has gone since they were checked
            _log.error("the merger keeps its old queries and routes: %s", error)

    def snapshot(self) -> bytes:
        return encode((super().snapshot(), self._backlog))

    def restore(self, data: bytes) -> None:
        pipeline, self._backlog = msgspec.msgpack.decode(data, type=tuple[bytes, _Backlog])
        super().restore(pipeline)
