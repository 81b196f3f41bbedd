"""One running query: its stages, the streams between them, and its memory budget."""

import hashlib
import logging
from collections.abc import Callable
from dataclasses import replace

from sidecar.engine.budget import Budget
from sidecar.engine.codegen.row_loop import projection_of
from sidecar.engine.context import Context, Surroundings
from sidecar.engine.emission import Emission, QueryStats
from sidecar.engine.operators.choice import build_operator
from sidecar.engine.packing import pack, unpack
from sidecar.engine.state import Stateful
from sidecar.language.plan import INTERNAL, Plan, Stage
from sidecar.records.batch import Batch
from sidecar.records.projection import Projection

_log = logging.getLogger("sidecar")


class Query(Stateful):
    saved = ("operators", "budget", "due")

    def __init__(
        self,
        name: str,
        plan: Plan,
        around: Surroundings,
        now: int,
        *,
        stats: QueryStats | None = None,
        listing: list[str] | None = None,
    ) -> None:
        self.name, self.plan, self.stats = name, plan, stats or QueryStats()
        self.projections: dict[str, Projection] = {}
        self._readers: dict[str, list[int]] = {}
        for index, stage in enumerate(plan.stages):
            for stream in stage.selection.streams:
                own = projection_of(stream, _needs_times(plan, stage))
                self.projections[stream.target] = self.projections.get(stream.target, own) | own
                if index not in self._readers.setdefault(stream.target, []):
                    self._readers[stream.target].append(index)
        internal = {
            target: found for target, found in self.projections.items() if target.startswith(INTERNAL)
        }
        identity = hashlib.sha256(f"{name}\0{plan.fingerprint}".encode()).hexdigest()[:12]
        delays: dict[str, list[Callable[[], int]]] = {}
        shared = Context(
            name, identity, plan.settings, around, self.stats, internal, delays, now, listing=listing
        )
        self._contexts = [
            replace(shared, identity=f"{identity}.{index}", streams={}, lookups={}, lookbacks={})
            for index in range(len(plan.stages))
        ]
        selections = (stage.selection for stage in plan.stages)
        self.operators = tuple(map(build_operator, self._contexts, selections, strict=True))
        for stage, operator in zip(plan.stages, self.operators, strict=True):
            if stage.into in internal:
                delays.setdefault(stage.into, []).append(operator.delay)
        self.budget = Budget(plan.settings.memory)
        self.due: int | None = None
        self._settle(now)

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        count = len(batch.rows)
        self.stats.received += count
        if self._refuses(count, now):
            return []
        emissions = self._deliver(target, batch, now)
        self.budget.note(count, self.operators)
        self._settle(now)
        return emissions

    def fire(self, now: int) -> list[Emission]:
        emissions = []
        for index, operator in enumerate(self.operators):
            if (due := operator.due()) is not None and due <= now:
                emissions += self._run(index, now, 0, operator.fire, now)
        if self.budget.spent:
            self.budget.note(1, self.operators)
        self._settle(now, fired=True)
        return emissions

    def finish(self, now: int) -> list[Emission]:
        emissions = [
            emission
            for index, operator in enumerate(self.operators)
            for emission in self._run(index, now, 0, operator.finish, now)
        ]
        self._settle(now)
        return emissions

    def snapshot(self) -> bytes | None:
        try:
            return pack(self.save())
        except (TypeError, ValueError) as error:
            # One plugin's odd state must not cost the other queries theirs.
            _log.error("the state of query %s cannot be saved: %s", self.name, error)
            return None

    def restore(self, data: bytes | None, now: int) -> None:
        if data is None:
            _log.error("query %s starts empty, and marks its rows: its state could not be saved", self.name)
            self.budget.last_refusal = now
        else:
            self.load(unpack(data))

    def timing_matters(self, target: str) -> bool:
        stages = self.plan.stages
        return any(
            self.operators[index].timing_matters
            or (stages[index].into in self._readers and self.timing_matters(stages[index].into or ""))
            for index in self._readers[target]
        )

    def _refuses(self, count: int, now: int) -> bool:
        if self.budget.spent:
            self.budget.last_refusal = now
            limit = f"{self.plan.settings.memory / 2**20:g} MiB"
            self._contexts[0].drop("over_budget", count, f"its state is over its memory budget of {limit}")
        return self.budget.spent

    def _settle(self, now: int, fired: bool = False) -> None:
        dues = [due for operator in self.operators if (due := operator.due()) is not None]
        self.due = max(min(dues), now + fired) if dues else None

    def _deliver(self, target: str, batch: Batch, now: int) -> list[Emission]:
        emissions = []
        for index in self._readers.get(target, ()):
            if batch.revises and not self.plan.stages[index].selection.event_time:
                why = "a window on the arrival clock cannot take back the row that this one revises"
                self._contexts[index].drop("revision", len(batch.rows), why)
            else:
                emissions += self._run(
                    index, now, len(batch.rows), self.operators[index].feed, target, batch, now
                )
        return emissions

    def _run(
        self, index: int, now: int, count: int, step: Callable[..., list[Emission]], *args: object
    ) -> list[Emission]:
        context = self._contexts[index]
        context.now = now
        try:
            emissions = step(*args)
        except Exception as error:
            # A fault in one query must not stop the others, now or when the journal is replayed.
            _log.exception("query %s failed", self.name, extra={"rate_key": "query_failed"})
            context.drop("query_failed", count, f"{type(error).__name__}: {error}")
            self.budget.last_refusal = now
            if not count:
                self._restart(index)
            return []
        return self._pass_on(self.plan.stages[index], emissions, now) if emissions else emissions

    def _restart(self, index: int) -> None:
        """A timer that failed would fail again, for ever, so the stage starts afresh."""
        self.operators[index].discard()
        fresh = build_operator(self._contexts[index], self.plan.stages[index].selection)
        self.operators[index].load(fresh.save())

    def _pass_on(self, stage: Stage, emissions: list[Emission], now: int) -> list[Emission]:
        if stage.into and stage.into.startswith(INTERNAL):
            projection = self.projections.get(stage.into)
            batches = Emission.batches(emissions, projection) if projection else ()
            return [result for batch in batches for result in self._deliver(stage.into, batch, now)]
        for emission in emissions:
            emission.query, emission.into = self.name, stage.into
            self.stats.rows += len(emission.rows)
        return emissions if self.budget.last_refusal is None else list(map(self._marked, emissions))

    def _marked(self, emission: Emission) -> Emission:
        horizons = [operator.horizon() for operator in self.operators]
        if None not in horizons and emission.time > (self.budget.last_refusal or 0) + sum(
            filter(None, horizons)
        ):
            return emission
        return replace(emission, rows=[row | {"_incomplete": True} for row in emission.rows])


def _needs_times(plan: Plan, stage: Stage) -> bool:
    if plan.settings.bounded and not any(other.selection.is_timed for other in plan.stages):
        return False
    return stage.selection.event_time
