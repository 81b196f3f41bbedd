"""What a query reads: its fields, and the files that the API must not let it open."""

from collections.abc import Iterator
from pathlib import Path

from sidecar.api.backend import Catalog, Refusal
from sidecar.config.schema import Query
from sidecar.language.constants import constant_of
from sidecar.language.plan import FILE, Field, Invoke, Plan
from sidecar.language.printing import path_text
from sidecar.pipeline.plan_facts import parts
from sidecar.pipeline.queries import SAMPLE_TARGET, PlannedQuery, is_template, plan_entry
from sidecar.pipeline.rules import Rules

LONGEST_QUERY = 100_000


def plan_offered(name: str, query: Query, catalog: Catalog) -> PlannedQuery:
    """Plan a query that came through the API. Raises RuleError, or Refusal if it reads what it may not."""
    if len(query.sql) > LONGEST_QUERY:
        raise Refusal(f"a query may have {LONGEST_QUERY:,} characters, and this has {len(query.sql):,}")
    rules = Rules(queries={name: query}, tables=tuple(catalog.tables))
    planned = plan_entry(name, rules, SAMPLE_TARGET if is_template(query) else None)
    folder = Path(catalog.path).parent
    declared = {folder / table.path for table in catalog.tables.values()}
    for path in _files_read(planned.plan):
        # Compared as written: resolving `link/../table` by its text could name another file.
        if not isinstance(path, str) or SAMPLE_TARGET in path or folder / path not in declared:
            raise Refusal(
                f"a query added through the API may read only the files under tables: in {catalog.path}, "
                f"and {path if isinstance(path, str) else 'a computed path'} is not one of them"
            )
    return planned


def _files_read(plan: Plan) -> Iterator[object]:
    for part in parts(plan):
        if isinstance(part, Invoke) and part.function.reads_files:
            yield constant_of(part.args[0])
        elif isinstance(part, Plan):
            yield from (
                name.removeprefix(FILE) for name in part.targets | part.tables if name.startswith(FILE)
            )


def fields_read(plan: Plan) -> dict[str, list[str]]:
    """By target, spelt as `a.b.$0`."""
    reads: dict[str, dict[str, None]] = {target: {} for target in sorted(plan.targets)}
    for stream in plan.streams:
        for leaf in stream.reads if stream.target in reads else ():
            if isinstance(leaf, Field) and leaf.source == stream.id and leaf.path not in ((), ("*",)):
                reads[stream.target][path_text(leaf.path)] = None
    return {target: list(names) for target, names in reads.items()}
