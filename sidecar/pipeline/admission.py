"""Routing a chunk, and keeping only what is needed of it."""

import logging
from collections.abc import Iterable, Sequence
from itertools import compress

from sidecar import counters
from sidecar.outputs.contract import Parcel
from sidecar.pipeline.effects import Admitted, Echo
from sidecar.pipeline.flow import Flow
from sidecar.pipeline.rules import RuleError
from sidecar.pipeline.wiring import MOST_TEMPLATED_TARGETS, Wiring
from sidecar.records.batch import Batch
from sidecar.records.chunk import Chunk
from sidecar.records.decode import BatchDecoder
from sidecar.routing.fields import Keep, kept
from sidecar.routing.router import Destination
from sidecar.values import Record

_log = logging.getLogger("sidecar")


class Admission:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._decoders: dict[tuple[str, Keep | None], BatchDecoder] = {}
        self._refused: set[str] = set()

    def install(self, wiring: Wiring, opened: Iterable[str], now: int) -> None:
        before, self._flow.wiring = self._flow.wiring, wiring
        self._refused.clear()
        try:
            self._instantiate(opened)
            self._replan(now)
        except Exception:  # the engine has kept its queries, so they keep their wiring
            self._flow.wiring = before
            raise

    def unopened(self, targets: Iterable[str]) -> list[str]:
        """Those of `targets` that templates are waiting for."""
        wiring = self._flow.wiring
        return [target for target in targets if target not in self._refused and wiring.awaits(target)]

    def open(self, targets: Sequence[str], now: int) -> None:
        """Start the templates' instances. What timers do meanwhile is in the next effects."""
        self._flow.run_timers(now)
        if self._instantiate(targets):
            self._replan(now)

    def _instantiate(self, targets: Iterable[str]) -> bool:
        wiring = self._flow.wiring
        count = len(wiring.queries)
        for target in filter(wiring.awaits, targets):
            try:
                wiring.open(target)
            except RuleError as error:
                if len(self._refused) >= 10 * MOST_TEMPLATED_TARGETS:
                    self._refused.clear()
                self._refused.add(target)
                counters.count("template_refusals")
                _log.warning("no template runs for %s: %s", target, error, extra={"rate_key": "template"})
        return len(wiring.queries) > count

    def _replan(self, now: int) -> None:
        wiring = self._flow.wiring
        self._flow.engine.apply(
            {name: query.plan for name, query in wiring.queries.items()}, wiring.declared, now
        )
        self._decoders.clear()

    def admit(self, chunk: Chunk, destination: Destination, now: int, from_sidecar: bool = False) -> Admitted:
        flow, tag, admitted = self._flow, chunk.tag, Admitted()
        if tag in flow.sent:
            chunk = self._without_echoes(chunk, destination, admitted, now, from_sidecar)
        if destination.route and destination.outputs:
            entries, count = chunk.raw_entries(now, destination.route.output_keep)
            if count:
                admitted.outputs = destination.outputs
                admitted.parcel = Parcel(destination.output_tag or tag, count, entries)
                for output in destination.outputs:
                    counters.count("records_to_output", count, tag=tag, output=output)

        named = _by_own_target(chunk, destination, now) if destination.by_record else {}
        # Before any decoding, since a new query changes what is read of its targets.
        if flow.wiring.templates and (
            unopened := self.unopened([*destination.targets, *filter(None, named)])
        ):
            self.open(unopened, now)
            admitted.opened, admitted.opened_at = unopened, now
        readers = flow.wiring.readers
        for target in destination.targets:
            if target in readers:
                _add_feed(admitted, target, self._decoder(target, destination.keep).decode(chunk, now))
        for own, events in named.items():
            if own is None or (projection := flow.engine.projection(own)) is None:
                count_unread(tag, destination, own, len(events), flow.wiring)
            elif own not in destination.targets:
                times, records = zip(*events, strict=True)
                batch = projection.batch(kept(records, destination.keep), list(times), tag)
                batch.sender = chunk.sender
                _add_feed(admitted, own, batch)
        if destination.targets and not (admitted.feeds or destination.by_record):
            count_unread(tag, destination, destination.targets[0], chunk.count(), flow.wiring)
        return admitted

    def _decoder(self, target: str, keep: Keep | None) -> BatchDecoder:
        decoder = self._decoders.get((target, keep))
        if decoder is None:
            decoder = self._decoders[target, keep] = BatchDecoder(self._flow.projection(target), keep)
        return decoder

    def _without_echoes(
        self, chunk: Chunk, destination: Destination, admitted: Admitted, now: int, from_sidecar: bool
    ) -> Chunk:
        flow, events = self._flow, chunk.events(now)
        query = flow.sent[chunk.tag][0]
        verdicts = flow.returns.judge(flow.sent, chunk.tag, events, chunk.sender, from_sidecar)
        returned = list(compress(events, verdicts))
        if not returned:
            return chunk
        why = (
            f"results of the query {query} came back in under their tag {chunk.tag}, and would loop through "
            f"{destination.route or 'its target'}; stop the receiver from forwarding that tag here"
        )
        counters.drop("loop", len(returned), why, tag=chunk.tag)
        times, records = zip(*returned, strict=True)
        admitted.echo = Echo(
            query, chunk.tag, why, list(zip(times, kept(records, destination.keep), strict=True))
        )
        return Chunk.of_events(chunk.tag, compress(events, (not echo for echo in verdicts)), chunk.sender)


def _by_own_target(
    chunk: Chunk, destination: Destination, now: int
) -> dict[str | None, list[tuple[int, Record]]]:
    events = chunk.events(now)
    targets = destination.targets_of(chunk.tag, [record for _, record in events])
    by_target: dict[str | None, list[tuple[int, Record]]] = {}
    for target, event in zip(targets, events, strict=True):
        by_target.setdefault(target, []).append(event)
    return by_target


def _add_feed(admitted: Admitted, target: str, batch: Batch) -> None:
    if batch.rows:
        admitted.feeds.append((target, batch))
        counters.count("records_to_target", len(batch.rows), tag=batch.tag, target=target)


def count_unread(tag: str, destination: Destination, target: str | None, amount: int, wiring: Wiring) -> None:
    """Account for records that `target` does not take. It is None where they did not name one."""
    if not amount or destination.outputs or any(other in wiring.readers for other in destination.targets):
        return
    if target is None and destination.by_record:
        why = f"records tagged {tag} lack the field that names their target, {destination.by_record.text}"
        counters.drop("no_target_field", amount, why, tag=tag)
    else:
        how = f"by {destination.route}" if destination.route else "as no route matches it"
        why = f"the tag {tag} goes to the target {target} {how}, and no query reads that"
        counters.drop("unrouted", amount, why, tag=tag)
