"""The Norikra output's `time_key`, a field that held the record's time. Queries now read that directly."""

import re

from sidecar.language.errors import QueryError
from sidecar.language.planner import plan_query
from sidecar.migrate.norikra import TARGET
from sidecar.migrate.options import Unconvertible
from sidecar.pipeline.queries import SAMPLE_TARGET

_WHOLE_SECONDS = "(record_time() - record_time() % 1000)"
_KEPT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?i:\bas)\s+\w+"""


def _shape(sql: str) -> tuple[int, list[str | None]]:
    plan = plan_query(sql.replace(TARGET, SAMPLE_TARGET))
    return len(plan.streams), [name for name, _ in plan.stages[-1].selection.columns]


def with_record_time(sql: str, key: str) -> str:
    word = rf"\b{re.escape(key)}\b(?!\s*\()"
    rewritten = re.sub(f"({_KEPT})|{word}", lambda found: found[1] or _WHOLE_SECONDS, sql)
    if rewritten == sql:
        return sql
    may_mean_alias = re.search(rf"(?is)\bas\s+{word}.*\b(having|order\s+by)\b.*{word}", sql)
    try:
        streams, columns = _shape(sql)
        if streams == 1 and not may_mean_alias and _shape(rewritten)[1] == columns:
            return rewritten
    except QueryError:
        pass
    raise Unconvertible(f"record_time() cannot stand for its time_key, {key}")
