"""All running queries. Serving, replay, tests, file queries and recovery drive this one object."""

from collections.abc import Mapping
from dataclasses import replace

from sidecar.engine.context import Declared, Shelf, Surroundings
from sidecar.engine.emission import Emission, QueryStats, Rejection
from sidecar.engine.packing import pack, unpack
from sidecar.engine.query import Query
from sidecar.language.plan import Plan
from sidecar.records.batch import Batch
from sidecar.records.projection import Projection
from sidecar.values import Record

__all__ = ["Engine", "Shelf"]

STATE_VERSION = 1


class Engine:
    query_type = Query

    def __init__(self, shelf: Shelf | None = None) -> None:
        self._around = Surroundings({} if shelf is None else shelf)
        self.queries: dict[str, Query] = {}
        self._by_target: dict[str, list[Query]] = {}
        self._next_due: int | None = None
        self._now = 0

    def apply(self, plans: Mapping[str, Plan], declared: Declared, now: int) -> None:
        """Run exactly these queries. One whose text is unchanged keeps its state. A fault changes nothing."""
        around, before = self._around, self._around.declared
        around.declared = {target: dict(fields) for target, fields in declared.items()}
        try:
            queries = {name: self._query(name, plan, before, now) for name, plan in plans.items()}
        except BaseException:
            around.declared = before
            raise
        for name, old in self.queries.items():
            if name not in plans or plans[name].fingerprint != old.plan.fingerprint:
                for operator in old.operators:
                    operator.discard()
                around.first_mismatches.pop(name, None)
        self.queries, self._now = queries, now
        self._by_target, projections = {}, dict[str, Projection]()
        for query in queries.values():
            for target in query.plan.targets:
                self._by_target.setdefault(target, []).append(query)
                projections[target] = projections.get(target, Projection()) | query.projections[target]
        # An unchanged projection stays the same object, with the same row type.
        kept = around.projections
        around.projections = {t: kept[t] if kept.get(t) == new else new for t, new in projections.items()}
        self._reschedule()

    def projection(self, target: str) -> Projection | None:
        """What a batch for this target must hold, or None if no query reads it."""
        return self._around.projections.get(target)

    def load_table(self, name: str, records: list[Record]) -> None:
        self._around.tables.load(name, records)

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        """The caller has already advanced to `now`."""
        self._now = now
        emissions, moved = [], False
        for query in self._by_target.get(target, ()) if batch.rows else ():
            due = query.due
            emissions += query.feed(target, batch, now)
            moved |= query.due != due
        if moved:
            self._reschedule()
        return emissions

    def next_due(self) -> int | None:
        return self._next_due

    def advance(self, now: int) -> list[Emission]:
        """Fire the timers that are due, each at its own time."""
        emissions = []
        while (due := self._next_due) is not None and due <= now:
            for query in self.queries.values():
                if query.due == due:
                    emissions += query.fire(due)
            self._reschedule()
        self._now = now
        return emissions

    def finish(self, name: str | None = None) -> list[Emission]:
        """The input has ended: close the open windows of one query, or of all."""
        queries = self.queries.values() if name is None else [self.queries[name]]
        emissions = [emission for query in queries for emission in query.finish(self._now)]
        self._reschedule()
        return emissions

    def timing_matters(self, target: str) -> bool:
        """False if records that arrive between the same two timers may be fed as one batch."""
        return any(query.timing_matters(target) for query in self._by_target.get(target, ()))

    def snapshot(self) -> bytes:
        states = {name: [query.plan.fingerprint, query.snapshot()] for name, query in self.queries.items()}
        return pack({"version": STATE_VERSION, "now": self._now, "queries": states})

    def restore(self, data: bytes) -> None:
        """Call after `apply` with the plans that were running."""
        saved = unpack(data)
        if saved["version"] != STATE_VERSION:
            raise ValueError(
                f"the engine's state has format {saved['version']}; this release reads {STATE_VERSION}"
            )
        for name, (fingerprint, state) in saved["queries"].items():
            if (query := self.queries.get(name)) and query.plan.fingerprint == fingerprint:
                query.restore(state, saved["now"])
        self._now = saved["now"]
        self._reschedule()

    def take_rejections(self) -> list[Rejection]:
        rejections, self._around.rejections = self._around.rejections, []
        return rejections

    def first_mismatch(self, name: str) -> str | None:
        """Why the query first read a value as NULL."""
        return self._around.first_mismatches.get(name)

    def stats(self) -> dict[str, QueryStats]:
        return {
            name: replace(query.stats, next_due=query.due, state_bytes=query.budget.weight)
            for name, query in self.queries.items()
        }

    def _query(self, name: str, plan: Plan, declared_before: Declared, now: int) -> Query:
        old = self.queries.get(name)
        if not old or old.plan.fingerprint != plan.fingerprint:
            return self.query_type(name, plan, self._around, now)
        declared = self._around.declared
        same_types = all(declared_before.get(target) == declared.get(target) for target in plan.targets)
        if same_types and old.plan.settings == plan.settings:
            return old
        query = self.query_type(name, plan, self._around, now, stats=old.stats)
        query.load(old.save())
        return query

    def _reschedule(self) -> None:
        self._next_due = min(
            (query.due for query in self.queries.values() if query.due is not None), default=None
        )
