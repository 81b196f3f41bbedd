"""Runs a plan over files, from the first record to the last."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

from sidecar.engine.emission import Emission
from sidecar.engine.engine import Engine
from sidecar.engine.query import Query
from sidecar.engine.state import weigh
from sidecar.files.formats import read_file
from sidecar.files.needs import field_names, needs_times, reads_tags
from sidecar.files.opening import FileError, Root
from sidecar.files.reading import Reading, Rows
from sidecar.files.shapes import completed
from sidecar.language.plan import BOX, FILE, Join, Plan
from sidecar.records.batch import Batch, ListedTimes
from sidecar.records.projection import WHOLE, Projection
from sidecar.values import Record

_NAME = "query"


class RunError(Exception):
    """The query cannot give its whole result."""


@dataclass
class Runner:
    root: Root
    on_bad_line: Callable[[str, int, str], None]
    on_note: Callable[[str], None]
    on_progress: Callable[[str, int, int], None] = lambda *_: None
    """Is given what is being read, the bytes done, and how many there are."""
    header: bool | None = None
    mismatched: int = 0
    first_mismatch: str | None = None
    """Its cause, after the file that was being read, if one was."""
    rejected: Counter[str] = field(default_factory=Counter)
    """Records that were read and could not be used, by reason."""

    def run(self, plan: Plan) -> Iterator[list[Record]]:
        return self._run(plan, plan)

    def _run(self, plan: Plan, outermost: Plan) -> Iterator[list[Record]]:
        engine = Engine()
        engine.apply({_NAME: plan}, {}, 0)
        query = engine.queries[_NAME]
        targets = dict.fromkeys(stream.target for stream in plan.streams if stream.target in plan.targets)
        files = {target: self.root.files(name) for target in targets if (name := target.removeprefix(FILE))}
        for name, table in plan.table_plans.items():
            engine.load_table(name, self._table(table, outermost))
        for target in targets:
            projection = query.projections[target]
            batches = (
                self._batches(plan, outermost, target, files[target], projection)
                if target in files
                else [projection.batch([{}], [0])]  # Jaql's literals are expanded from one empty record.
            )
            for batch in batches:
                yield self._rows(engine, engine.feed(target, batch, 0), batch.tag if target in files else "")
                if _is_satisfied(query, target):
                    break
        yield self._rows(engine, engine.finish())
        self.mismatched += query.stats.mismatched

    def _table(self, plan: Plan, outermost: Plan) -> list[Record]:
        records, weight = list[Record](), 0
        for rows in self._run(plan, outermost):
            records += rows
            if (weight := weight + weigh(rows)) > plan.settings.memory:
                raise _over_budget("the right side of a join", plan)
        return records

    def _rows(self, engine: Engine, emissions: list[Emission], place: str = "") -> list[Record]:
        query = engine.queries[_NAME]
        if not self.first_mismatch and (cause := engine.first_mismatch(_NAME)):
            self.first_mismatch = f"{place}: {cause}" if place else cause
        if query.budget.spent:
            raise _over_budget("the query", query.plan)
        if query.budget.last_refusal is not None:
            raise RunError("the query failed")
        self.rejected.update(rejection.reason for rejection in engine.take_rejections())
        return [row for emission in emissions for row in emission.rows]

    def _batches(
        self, plan: Plan, outermost: Plan, target: str, files: list[Path], projection: Projection
    ) -> Iterator[Batch]:
        timed, tagged = needs_times(plan, target), reads_tags(plan)
        joined = WHOLE in projection.paths or any(
            stage.selection.source.streams[0].expansions or isinstance(stage.selection.source, Join)
            for stage in outermost.stages
        )
        done, total = 0, sum(path.stat().st_size for path in files if path.is_file())

        def on_read(count: int) -> None:
            nonlocal done
            done += count
            self.on_progress(target.removeprefix(FILE), done, total)

        for path in files:
            name = self.root.name_of(path)
            reading = Reading(
                name,
                projection,
                partial(self.on_bad_line, name),
                self.on_note,
                self.header,
                field_names(outermost, projection) - {BOX},
                joined,
                boxes=plan.dialect == "jaql",
            )
            for part in filter(lambda part: part.rows, read_file(path, reading, on_read)):
                if timed and part.times is None:
                    raise FileError(
                        f"{name}: the query needs the records' times, and only fluentd's file lines have "
                        "their own; name the field with TIMESTAMP BY"
                    )
                shape = completed(part.shape, projection, part.rows)
                times = ListedTimes(part.times or [0] * len(part.rows)) if projection.times else None
                batch = Batch(part.rows, name, shape, times)
                yield from _by_tag(batch, part) if tagged and part.tags else [batch]


def _by_tag(batch: Batch, part: Rows) -> Iterator[Batch]:
    end = 0
    for tag, run in groupby(part.tags or ()):
        start, end = end, end + len(list(run))
        batch.tag = tag
        yield batch.take(range(start, end))


def _is_satisfied(query: Query, target: str) -> bool:
    """Whether a LIMIT has been met on every way that these records could take."""
    hungry: set[str | None] = {None}
    for stage, operator in reversed(list(zip(query.plan.stages, query.operators, strict=True))):
        if stage.into in hungry and not getattr(operator, "satisfied", False):
            hungry.update(stream.target for stream in stage.selection.streams)
    return target not in hungry


def _over_budget(what: str, plan: Plan) -> RunError:
    return RunError(f"{what} needs more than {plan.settings.memory / 2**20:,g} MiB; raise --memory")
