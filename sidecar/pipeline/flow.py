"""The engine with its results wired up: each row goes to its outputs, targets, the pool or stdout."""

import copy
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from sidecar import counters
from sidecar.engine.emission import Emission
from sidecar.engine.engine import Engine
from sidecar.outputs.parcels import result_parcel
from sidecar.pipeline import echoes
from sidecar.pipeline.effects import Effects, Result
from sidecar.pipeline.queries import PlannedQuery
from sidecar.pipeline.results import results_of
from sidecar.pipeline.rules import Rules
from sidecar.pipeline.wiring import Wiring
from sidecar.records.batch import Batch
from sidecar.records.projection import Projection
from sidecar.routing.fields import MARKS, kept
from sidecar.routing.router import Destination


class Flow:
    def __init__(self, engine: Engine, delivers: bool) -> None:
        self.engine = engine
        self.wiring = Wiring(Rules())
        self.effects = Effects()
        self.sent: echoes.Sent = {}
        self.returns = echoes.Returns()
        self.now = 0
        self._delivers = delivers

    def projection(self, target: str) -> Projection:
        projection = self.engine.projection(target)
        if projection is None:
            raise ValueError(f"no query reads the target {target}")
        return projection

    def take_effects(self) -> Effects:
        effects, self.effects = self.effects, Effects()
        effects.rejections += self.engine.take_rejections()
        return effects

    def run_timers(self, now: int) -> None:
        """One instant at a time, so that the outcome does not depend on how often this is called."""
        engine = self.engine
        while (due := engine.next_due()) is not None and due <= now:
            self.dispatch(engine.advance(due), due)
        if emissions := engine.advance(now):
            self.dispatch(emissions, now)
        self.now = now

    def feed(self, target: str, batch: Batch, now: int) -> None:
        if emissions := self.engine.feed(target, batch, now):
            self.dispatch(emissions, now)

    def finish(self) -> None:
        for name in self.wiring.upstream_first():
            for emission in self.engine.finish(name):
                self.dispatch([emission], max(self.now, emission.time))

    def dispatch(self, emissions: Iterable[Emission], now: int) -> None:
        # First in, first out: all rows of an instant come before those that they cause.
        waiting = deque(emissions)
        while waiting:
            emission = waiting.popleft()
            query = self.wiring.queries[emission.query]
            for result in results_of(query, emission):
                for target in self._deliver(query, result):
                    counters.count("results_to_target", len(result.rows), query=query.name, target=target)
                    own = replace(emission, rows=result.rows, keys=result.keys)
                    for batch in Emission.batches([own], self.projection(target), result.tag):
                        waiting += self.engine.feed(target, batch, now)

    def _deliver(self, query: PlannedQuery, result: Result) -> list[str]:
        """Returns the targets that the rows go on to."""
        self.effects.results.append(result)
        if result.into is not None and result.into in self.wiring.rules.outputs:
            self._send([result.into], result.tag, query, result)
            return []
        if target := result.into or query.loopback:
            return self._onward([target], result, has_outputs=False)
        if query.printed:
            self.effects.printed.append(result)
            return []
        return self._follow(self.wiring.router.destination(result.tag), query, result)

    def _follow(self, destination: Destination, query: PlannedQuery, result: Result) -> list[str]:
        route = destination.route
        if route and (route.outputs or route.fixed_targets):
            whole = copy.copy(result) if route.keep and not route.output_keep else result
            if route.keep:
                result.rows = kept(result.rows, route.keep, always=MARKS)
            self._send(route.outputs, destination.output_tag or result.tag, query, whole)
            targets = [target for target in route.fixed_targets if target in self.wiring.feeds[query.name]]
            if len(targets) < len(route.fixed_targets):
                why = f"{route} would feed the tag {result.tag} back to its own query, {query.name}"
                counters.drop("loop", len(result.rows), why, tag=result.tag)
            return self._onward(targets, result, has_outputs=bool(route.outputs))
        if self.wiring.rules.has_pool:
            self.effects.pooled.append(result)
        elif self._delivers:
            why = f"no route takes the tag {result.tag}, which the query {query.name} gives"
            counters.drop("unrouted", len(result.rows), why, tag=result.tag)
        return []

    def _onward(self, targets: list[str], result: Result, has_outputs: bool) -> list[str]:
        read = [target for target in targets if target in self.wiring.readers]
        if targets and not read and not has_outputs and self._delivers:
            why = f"no query reads the target {targets[0]}, which the query {result.query} feeds"
            counters.drop("unrouted", len(result.rows), why, tag=result.tag)
        return read

    def _send(self, outputs: Sequence[str], tag: str, query: PlannedQuery, result: Result) -> None:
        if not outputs or not self._delivers:
            return
        rules, labels = self.wiring.rules, query.group_columns.get(result.into)
        parcel = result_parcel(tag, query.name, result.time, result.rows, result.keys, labels)
        for output in outputs:
            self.effects.parcels.append((output, copy.copy(parcel)))  # each output numbers its own
            counters.count("results_to_output", parcel.count, query=query.name, output=output)
            if output in rules.relays:
                echoes.remember(self.sent, tag, result, rules.distinct_tags)
                self.returns.note(parcel)
