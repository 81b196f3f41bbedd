"""A shard's pipeline: chunks in, shipments out.

It has no timers. Shipments leave at journaled ticks, so recovery makes the same ones under the same numbers.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from sidecar.cluster.messages import UPLINK, Advice, Gap, Item, Opened, QueryId, Rows, Shipment, Tick, encode
from sidecar.cluster.presums import BatchPresum, Idle, PanePresum, Presum, narrowed
from sidecar.cluster.splitting import obstacle, outer_stages
from sidecar.engine.budget import Budget
from sidecar.engine.context import Declared, Shelf
from sidecar.engine.emission import Emission
from sidecar.engine.engine import Engine
from sidecar.engine.eventtime.panes import Panes
from sidecar.engine.operators.base import Operator
from sidecar.engine.operators.batched import Batched
from sidecar.engine.query import Query
from sidecar.language.plan import Plan
from sidecar.outputs.contract import Parcel
from sidecar.pipeline.effects import Admitted, Effects
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import Rules
from sidecar.records.batch import Batch
from sidecar.records.projection import Projection

_SHIPMENT_SIZE = 1 << 20
_decode_message = msgspec.msgpack.Decoder(Tick | Advice).decode


class ShardQuery(Query):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.id: QueryId = self.name, self.plan.fingerprint
        self.splits = obstacle(self) is None
        folding = outer_stages(self.plan) if self.splits else []
        self.operators = tuple(
            self._presum(index) if index in folding else Idle() for index in range(len(self.operators))
        )
        self.due = None

    def _presum(self, index: int) -> Operator:
        operator, (stream,) = self.operators[index], self.plan.stages[index].selection.streams
        if isinstance(operator, Batched):
            return BatchPresum((self.id, index), operator, stream.views[0])
        assert isinstance(operator, Panes)
        return PanePresum((self.id, index), operator, self._contexts[index], self.projections[stream.target])

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        return super().feed(target, batch, now) if self.splits else []

    def take(self, now: int, everything: bool) -> list[Item]:
        """Over its memory budget it ships early, and so refuses nothing."""
        everything |= self.budget.spent
        presums = (operator for operator in self.operators if isinstance(operator, Presum))
        items = [item for presum in presums for item in presum.take(now, everything)]
        if (failed_at := self.budget.last_refusal) is not None:
            items.insert(0, Gap(failed_at, self.id, 0))
            self.budget.last_refusal = None
        if everything:
            self.budget = Budget(self.plan.settings.memory)
        return items


class ShardEngine(Engine):
    query_type = ShardQuery
    queries: dict[str, ShardQuery]  # type: ignore[assignment]

    def __init__(self, shelf: Shelf | None = None) -> None:
        super().__init__(shelf)
        self.unsplit: dict[str, tuple[list[QueryId], Projection]] = {}
        """For each target, the queries that need its rows on the merger, and what they read."""
        self.anchors: dict[QueryId, int] = {}

    def apply(self, plans: Mapping[str, Plan], declared: Declared, now: int) -> None:
        super().apply(plans, declared, now)
        self.unsplit = {}
        for query in self.queries.values():
            for target in () if query.splits else query.plan.targets:
                ids, reads = self.unsplit.get(target, ([], Projection()))
                self.unsplit[target] = [*ids, query.id], reads | query.projections[target]
        self.set_anchors(self.anchors)

    def set_anchors(self, anchors: dict[QueryId, int]) -> None:
        self.anchors = anchors
        for query in self.queries.values():
            if isinstance(presum := query.operators[0], BatchPresum):
                presum.anchor = anchors.get(query.id)

    def is_overfull(self, target: str) -> bool:
        return any(query.budget.spent for query in self._by_target.get(target, ()))


class _Saved(msgspec.Struct):
    pipeline: bytes
    next: Shipment
    size: int
    anchors: list[tuple[QueryId, int]]


class ShardPipeline(Pipeline):
    engine_type = ShardEngine
    engine: ShardEngine

    def __init__(self, shelf: Shelf | None = None) -> None:
        super().__init__(shelf)
        self._next, self._size = Shipment(0, [], []), 0

    def apply(self, rules: Rules, now: int) -> Effects:
        # What has ended was received under the old rules, and the old queries are about to go.
        self._collect(now)
        return super().apply(rules, now)

    def process(self, admitted: Admitted, now: int) -> Effects:
        effects, items = super().process(admitted, now), self._next.items
        if admitted.opened:
            items.append(Opened(now, admitted.opened))
        for target, batch in admitted.feeds:
            if target in self.engine.unsplit:
                queries, reads = self.engine.unsplit[target]
                data = narrowed(batch, self.flow.projection(target), reads)
                items.append(Rows(now, target, queries, len(batch.rows), data))
                self._size += len(data)
        self._next.raw += effects.parcels
        self._size += sum(len(parcel.entries) for _, parcel in effects.parcels)
        is_full = self._size >= _SHIPMENT_SIZE
        is_full = is_full or any(self.engine.is_overfull(target) for target, _ in admitted.feeds)
        effects.parcels = [self._ship(now)] if is_full else []
        return effects

    def hear(self, message: bytes, now: int) -> Effects:
        match _decode_message(message):
            case Tick(everything):
                return Effects(parcels=[self._ship(now, everything)])
            case Advice(anchors, sent):
                self.engine.set_anchors(dict(anchors))
                self.flow.sent = sent
        return Effects()

    def _collect(self, now: int, everything: bool = False) -> None:
        for query in self.engine.queries.values():
            self._next.items += query.take(now, everything)

    def _ship(self, now: int, everything: bool = False) -> tuple[str, Parcel]:
        self._collect(now, everything)
        shipment, self._next, self._size = self._next, Shipment(0, [], []), 0
        shipment.clock = now
        return UPLINK, Parcel("", len(shipment.items) + len(shipment.raw), encode(shipment))

    def snapshot(self) -> bytes:
        return encode(_Saved(super().snapshot(), self._next, self._size, list(self.engine.anchors.items())))

    def restore(self, data: bytes) -> None:
        saved = msgspec.msgpack.decode(data, type=_Saved)
        super().restore(saved.pipeline)
        self._next, self._size = saved.next, saved.size
        self.engine.set_anchors(dict(saved.anchors))
