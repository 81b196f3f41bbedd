"""The merger's engine: the ordinary one, whose windows also take what shards have folded."""

from collections.abc import Iterable

from sidecar import counters
from sidecar.cluster.messages import ForStage, Gap, Lateness, Overdue, Partial, QueryId, Rows
from sidecar.engine.emission import Emission
from sidecar.engine.engine import Engine
from sidecar.engine.eventtime.panes import Panes
from sidecar.engine.operators.batched import Batched
from sidecar.engine.packing import unpack
from sidecar.engine.query import Query
from sidecar.records.stored import unpack_batch


class MergerQuery(Query):
    def absorb(self, item: ForStage, now: int) -> list[Emission]:
        count = item.count if isinstance(item, Partial | Overdue) else 0
        if count and self._refuses(count, now):
            return []
        emissions = self._run(item.stage, now, count, self._absorb, item, now)
        self.budget.note(count, self.operators)
        self._settle(now)
        return emissions

    def _absorb(self, item: ForStage, now: int) -> list[Emission]:
        operator, context = self.operators[item.stage], self._contexts[item.stage]
        match item, operator:
            case Partial(count=count, data=data), Batched() as batched:
                batched.folder.merge(batched.groups, unpack(data))
                batched.counted(count, now)
            case Partial(pane=number, count=count, data=data), Panes() as panes:
                if pane := panes.open_pane(number, count):
                    panes.folder.merge(pane[0], unpack(data))
                else:
                    context.drop("too_late", count, "their window expired while they were on a shard")
            case Overdue(data=data), _:
                (stream,) = self.plan.stages[item.stage].selection.streams
                return operator.feed(
                    stream.target, unpack_batch(context.projection(stream.target), data), now
                )
            case Lateness(millis=millis), Panes() as panes:
                panes.intake.note_lateness(millis, now)
            case Gap(), _:
                self.budget.last_refusal = now
        return []


class MergerEngine(Engine):
    query_type = MergerQuery
    queries: dict[str, MergerQuery]  # type: ignore[assignment]

    def absorb(self, item: Rows | ForStage, now: int) -> list[Emission]:
        """The caller has already advanced to `now`."""
        queries = self._running(item.queries if isinstance(item, Rows) else [item.query], item)
        dues, emissions = [query.due for query in queries], []
        if isinstance(item, ForStage):
            emissions = [emission for query in queries for emission in query.absorb(item, now)]
        elif queries:
            batch = unpack_batch(self._around.projections[item.target], item.data)
            emissions = [emission for query in queries for emission in query.feed(item.target, batch, now)]
        if dues != [query.due for query in queries]:
            self._reschedule()
        return emissions

    def anchors(self) -> list[tuple[QueryId, int]]:
        return [
            ((name, query.plan.fingerprint), first.clock.anchor)
            for name, query in self.queries.items()
            if isinstance(first := query.operators[0], Batched) and first.clock.anchor is not None
        ]

    def _running(self, ids: Iterable[QueryId], item: Rows | ForStage) -> list[MergerQuery]:
        found = []
        for name, fingerprint in ids:
            if (query := self.queries.get(name)) and query.plan.fingerprint == fingerprint:
                found.append(query)
            elif isinstance(item, Rows | Partial | Overdue):
                why = f"query {name} was changed or removed while they were on a shard"
                counters.drop("query_changed", item.count, why, query=name)
        return found
