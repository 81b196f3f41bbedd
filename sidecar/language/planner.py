"""From a query's text to its plan."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from sidecar.config.schema import Dialect
from sidecar.language import tree
from sidecar.language.epl import EplPlanner
from sidecar.language.errors import QueryError
from sidecar.language.parser import parse
from sidecar.language.plan import Plan, Settings, Stage
from sidecar.language.sql import SqlPlanner

_SQL_CALL = re.compile(r"\w+window|datediff|flatten|window_start|window_end", re.IGNORECASE)
_COMMENTS = r"(?:[\s\ufeff\u200b]|(?:--|//)[^\n]*|/\*.*?\*/)*+"
_SQL_START = re.compile(_COMMENTS + r"(?:select|with)\b(?!\s*->)", re.IGNORECASE | re.DOTALL)
_JAQL_START = re.compile(_COMMENTS + r"(?:[$\[{]|join\b|\w+\s*[(=]|\w+" + _COMMENTS + "->)", re.DOTALL)


@dataclass(frozen=True)
class Statement:
    plan: Plan
    file: str | None = None
    """Where Jaql's `write` puts the rows."""


@lru_cache(maxsize=1024)
def plan_query(text: str, dialect: Dialect | None = None, settings: Settings = Settings()) -> Plan:  # noqa: B008
    try:
        return _plan(text, dialect, settings)
    except QueryError as error:
        raise error.locate(text) from None


def plan_script(text: str, settings: Settings) -> list[Statement]:
    """Over files: a plan for each statement, to be run in turn."""
    if _is_jaql(text):
        return list(_jaql_statements(text, settings))
    script = parse(text)
    for found in tree.walk(script):
        if isinstance(found, tree.Select) and found.into:
            raise QueryError("INTO is for running queries; here rows go to standard output", found.at)
    SqlPlanner(text, "sql", settings).plan(script)
    steps = [part for part in script.parts if isinstance(part, tree.Step)]
    queries = (part for part in script.parts if isinstance(part, tree.Union))
    return [Statement(SqlPlanner(text, "sql", settings).plan(_with_steps(query, steps))) for query in queries]


def _with_steps(query: tree.Union, steps: list[tree.Step]) -> tree.Script:
    parts: list[tree.Step | tree.Union] = [query]
    for part in parts:
        names = [
            found.origin.casefold()
            for found in tree.walk(part)
            if isinstance(found, tree.Source) and isinstance(found.origin, str)
        ]
        parts += [step for step in steps if step.name.casefold() in names and step not in parts]
    return tree.Script((*parts[1:], query))


def _is_jaql(text: str) -> bool:
    return bool(_JAQL_START.match(text) and not _SQL_START.match(text))


def _jaql_statements(text: str, settings: Settings) -> Iterator[Statement]:
    from sidecar.language.jaql import lower_jaql

    for script, file in lower_jaql(text, settings.bounded):
        yield Statement(SqlPlanner(text, "jaql", settings).plan(script), file)


def _plan(text: str, dialect: Dialect | None, settings: Settings) -> Plan:
    if dialect == "jaql" or (dialect is None and _is_jaql(text)):
        statements = list(_jaql_statements(text, settings))
        if len(statements) != 1:
            raise QueryError(f"a running query is one pipeline, and this has {len(statements)}")
        return statements[0].plan
    script = parse(text)
    sql_only = next(_sql_features(script), None)
    if dialect is None and not sql_only:
        sources = (found for found in tree.walk(script) if isinstance(found, tree.Source))
        dialect = "sql" if any(source.origin in settings.tables for source in sources) else None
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
