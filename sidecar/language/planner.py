"""From a query's text to its plan."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sidecar.config.schema import Dialect
from sidecar.language import tree
from sidecar.language.epl import EplPlanner
from sidecar.language.errors import QueryError
from sidecar.language.parser import parse
from sidecar.language.plan import Plan, Settings, Stage
from sidecar.language.sql import SqlPlanner

_SQL_CALL = re.compile(r"\w+window|datediff|flatten|window_start|window_end", re.IGNORECASE)


@lru_cache(maxsize=1024)
def plan_query(text: str, dialect: Dialect | None = None, settings: Settings = Settings()) -> Plan:  # noqa: B008
    try:
        return _plan(text, dialect, settings)
    except QueryError as error:
        raise error.locate(text) from None


def _plan(text: str, dialect: Dialect | None, settings: Settings) -> Plan:
    script = parse(text)
    sql_only = next(_sql_features(script), None)
    if dialect == "sql" or (dialect is None and (sql_only or settings.bounded)):
        return SqlPlanner(text, "sql", settings).plan(script)
    if sql_only:
        raise QueryError(f"{sql_only[0]} belongs to the sql dialect, and this query is epl", sql_only[1])
    select = next(found for found in tree.walk(script) if isinstance(found, tree.Select))
    selection = EplPlanner().plan(select)
    return Plan(text, "epl", settings, [Stage(selection)])


def _sql_features(script: tree.Script) -> Iterator[tuple[str, int]]:
    for found in tree.walk(script):
        match found:
            case tree.Step():
                yield "WITH", found.at
            case tree.Union(selects) if len(selects) > 1:
                yield "UNION", selects[1].at
            case tree.Select(into=str()):
                yield "INTO", found.at
            case tree.Apply():
                yield "APPLY", found.at
            case tree.File():
                yield "dfs.", found.at
            case tree.Source(timestamp=tree.Expr()):
                yield "TIMESTAMP BY", found.at
            case tree.Source(tree.Union()):
                yield "a subquery in FROM", found.at
            case tree.Call(name, over=over) if over or (
                _SQL_CALL.fullmatch(name) and name.lower() != "prevwindow"
            ):
                yield "OVER" if over else name, found.at
            case tree.Name(("System", "Timestamp")) | tree.Method(tree.Name(("System",)), "Timestamp"):
                yield "System.Timestamp", found.at
    if len(script.parts) > 1:
        yield "a second statement", script.parts[1].at
