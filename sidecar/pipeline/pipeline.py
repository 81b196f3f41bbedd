"""Chunks in, effects out.

`admit` keeps what is needed of a chunk, and `process` runs it. The journal stands between the two:
`unpack` and `process` on a restored pipeline give the same state and effects as the first time.
Each admitted chunk is processed before the next is admitted.
"""

import copy

import msgspec

from sidecar.engine.emission import Rejection
from sidecar.engine.engine import Engine, Shelf
from sidecar.pipeline.admission import Admission
from sidecar.pipeline.echoes import Sent
from sidecar.pipeline.effects import Admitted, Effects, Packed, Result
from sidecar.pipeline.flow import Flow
from sidecar.pipeline.rules import RuleError, Rules
from sidecar.pipeline.wiring import Wiring
from sidecar.records.chunk import Chunk
from sidecar.records.stored import unpack_batch
from sidecar.routing.router import Destination
from sidecar.values import Record

__all__ = ["Admitted", "Effects", "Pipeline", "Result"]

_decode_packed = msgspec.msgpack.Decoder(Packed).decode
_SNAPSHOT_VERSION = 1


class _Snapshot(msgspec.Struct):
    version: int
    rules: Rules
    now: int
    opened: list[str]
    sent: Sent
    engine: bytes


class Pipeline:
    engine_type = Engine

    def __init__(self, shelf: Shelf | None = None, *, delivers: bool = True) -> None:
        """Without `delivers`, no parcels are made, and results need not reach anything."""
        self.engine = self.engine_type(shelf)
        self.flow = Flow(self.engine, delivers)
        self.admission = Admission(self.flow)
        self.unrestored: dict[str, str] = {}
        """Why each of these saved queries could not be planned again. Empty after `apply`."""

    @property
    def wiring(self) -> Wiring:
        return self.flow.wiring

    @property
    def rules(self) -> Rules:
        return self.flow.wiring.rules

    def apply(self, rules: Rules, now: int) -> Effects:
        """Raises RuleError, changing nothing. Unchanged queries keep their state."""
        flow, wiring = self.flow, Wiring(rules)
        flow.run_timers(now)
        effects = flow.take_effects()
        self.admission.install(wiring, flow.wiring.opened, now)
        self.unrestored = {}
        flow.sent = {tag: sent for tag, sent in flow.sent.items() if sent[0] in wiring.queries}
        return effects

    def admit(self, chunk: Chunk, now: int, from_sidecar: bool = False) -> Admitted:
        return self.admission.admit(chunk, self.flow.wiring.router.destination(chunk.tag), now, from_sidecar)

    def may_echo(self, tag: str) -> bool:
        """Whether records of this tag may be our own results, which are told apart by their sender."""
        return tag in self.flow.sent

    def admit_to(self, target: str, chunk: Chunk, now: int) -> Admitted:
        return self.admission.admit(chunk, Destination(None, (target,)), now)

    def unpack(self, data: bytes) -> Admitted:
        packed = _decode_packed(data)
        if packed.opened:
            self.admission.open(packed.opened, packed.opened_at)
        feeds = [
            (target, unpack_batch(self.flow.projection(target), batch)) for target, batch in packed.feeds
        ]
        return Admitted(feeds, packed.outputs, packed.parcel, packed.opened, packed.opened_at, packed.echo)

    def process(self, admitted: Admitted, now: int) -> Effects:
        flow = self.flow
        flow.run_timers(now)
        if parcel := admitted.parcel:
            flow.effects.parcels += [(output, copy.copy(parcel)) for output in admitted.outputs]
        if echo := admitted.echo:
            flow.effects.rejections += [
                Rejection(echo.query, echo.tag, time, record, echo.reason) for time, record in echo.events
            ]
        for target, batch in admitted.feeds:
            flow.feed(target, batch, now)
        return flow.take_effects()

    def advance(self, now: int) -> Effects:
        self.flow.run_timers(now)
        return self.flow.take_effects()

    def hear(self, message: bytes, now: int) -> Effects:
        """Act on a journaled message. Only the pipelines of a cluster get any."""
        raise NotImplementedError

    def next_due(self) -> int | None:
        return self.engine.next_due()

    def finish(self) -> Effects:
        """The input has ended: close the open windows, once."""
        self.flow.finish()
        return self.flow.take_effects()

    def load_table(self, name: str, records: list[Record]) -> None:
        self.engine.load_table(name, records)

    def snapshot(self) -> bytes:
        flow = self.flow
        saved = _Snapshot(
            _SNAPSHOT_VERSION, self.rules, flow.now, flow.wiring.opened, flow.sent, self.engine.snapshot()
        )
        return msgspec.msgpack.encode(saved)

    def restore(self, data: bytes) -> None:
        """On a new pipeline. Raises ValueError if the snapshot cannot be used."""
        saved = msgspec.msgpack.decode(data, type=_Snapshot)
        if saved.version != _SNAPSHOT_VERSION:
            raise ValueError(f"the pipeline's snapshot has the unknown version {saved.version}")
        self.admission.install(self._rewire(saved.rules), saved.opened, saved.now)
        self.engine.restore(saved.engine)
        self.flow.now, self.flow.sent = saved.now, saved.sent

    def _rewire(self, rules: Rules) -> Wiring:
        """A query whose lookup file or plugin has gone must not cost the others their state."""
        try:
            return Wiring(rules)
        except RuleError as error:
            if any(fault.place[:1] != ("queries",) for fault in error.faults):
                raise
            self.unrestored = {str(fault.place[1]): fault.message for fault in error.faults}
        queries = {name: query for name, query in rules.queries.items() if name not in self.unrestored}
        return Wiring(msgspec.structs.replace(rules, queries=queries))
