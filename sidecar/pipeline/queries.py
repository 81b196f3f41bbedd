"""From a query's entry in the config to something that can run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sidecar.config.schema import Query
from sidecar.config.section import Duration, milliseconds, size_in_bytes
from sidecar.language.constants import constant_of
from sidecar.language.errors import QueryError
from sidecar.language.plan import Invoke, Plan, Settings
from sidecar.language.planner import plan_query
from sidecar.pipeline import plan_facts
from sidecar.pipeline.rules import Fault, RuleError, Rules
from sidecar.routing.names import NameTemplate, check_target
from sidecar.routing.patterns import TagPattern, tag_pattern
from sidecar.suggest import did_you_mean

TARGET = "${target}"
SAMPLE_TARGET = "a_target1"
"""As long as the placeholder, so that a template's faults keep their columns."""

_GROUP_CALL = re.compile(r"\s*(\w+)\s*\(\s*(.*?)\s*\)\s*")


@dataclass(frozen=True, slots=True)
class PlannedQuery:
    name: str
    entry: str
    """Its key in `queries:`. Differs from `name` for an instance of a template."""
    options: Query
    text: str
    plan: Plan
    reads_tag: bool
    group_columns: dict[str | None, tuple[str, ...]]
    tag: NameTemplate
    group: str | None
    loopback: str | None
    printed: bool

    @property
    def is_routed(self) -> bool:
        return self.plan.has_default_output and self.loopback is None and not self.printed


def is_template(query: Query) -> bool:
    return query.targets is not None or TARGET in query.sql


def template_pattern(name: str, query: Query) -> TagPattern:
    text = query.targets or "*"
    try:
        if TARGET not in query.sql:
            raise ValueError(f"this makes the query a template, but its text has no {TARGET}")
        if "." in text and not text.startswith("/"):
            raise ValueError(f'target names have _ where tags have dots: write "{text.replace(".", "_")}"')
        return tag_pattern(text)
    except ValueError as error:
        raise RuleError([Fault.at(("queries", name, "targets"), error)]) from None


def plan_entry(entry: str, rules: Rules, target: str | None = None) -> PlannedQuery:
    """Plan a query, or a template's instance for `target`. Raises RuleError."""
    query = rules.queries[entry]

    def filled(text: str) -> str:
        return text if target is None else text.replace(TARGET, target)

    name = filled(entry if target is None or TARGET in entry else f"{entry}.{TARGET}")
    text = filled(query.sql)
    group = query.group and filled(query.group)
    faults = []
    try:
        plan = plan_query(text, query.dialect, _settings(query, rules))
    except QueryError as error:
        faults.append(_text_fault(entry, query.sql if target == SAMPLE_TARGET else text, error))
    try:
        tag = _result_tag(filled(query.tag) if query.tag else "query." + re.sub(r"\s|\$\{", "_", name))
    except ValueError as error:
        faults.append(Fault.at(("queries", entry, "tag"), error))
    try:
        loopback, printed = _read_group(group)
    except ValueError as error:
        faults.append(Fault.at(("queries", entry, "group"), error))
    if faults:
        raise RuleError(faults)
    if faults := [
        Fault.at(("queries", entry, key), cause) for key, cause in _misfits(query, plan, tag, group)
    ]:
        raise RuleError(faults)
    facts = plan_facts.reads_tag(plan), plan_facts.group_columns(plan)
    return PlannedQuery(name, entry, query, text, plan, *facts, tag, group, loopback, printed)


def check_files(query: PlannedQuery) -> None:
    """Raises RuleError if a file that it names cannot be read. Planning alone opens none."""
    for call in plan_facts.parts(query.plan):
        if isinstance(call, Invoke) and call.function.reads_files:
            constants = [constant_of(arg) for arg in call.args]
            try:
                if SAMPLE_TARGET not in str(constants[0]):
                    call.function.bind(constants, lambda: None)
            except ValueError as error:
                cause = QueryError(f"{call.function.name}: {error}", call.at)
                raise RuleError([_text_fault(query.entry, query.text, cause)]) from None


def _text_fault(entry: str, text: str, error: QueryError) -> Fault:
    message = error.render(f"queries.{entry}", text)
    return Fault(("queries", entry, "sql"), message, (error.line, error.column))


def _misfits(query: Query, plan: Plan, tag: NameTemplate, group: str | None) -> Iterator[tuple[str, str]]:
    """Keys of the entry that do not suit the query's text."""
    columns = plan_facts.columns(plan)
    for key, names in ("tag", tag.fields), ("exclude", query.exclude), ("pivot", filter(None, [query.pivot])):
        for name in names:
            spellings = [name, name.partition(".")[0]] if key == "tag" else [name]
            if columns is not None and not any(spelling in columns for spelling in spellings):
                yield key, f'the query has no column "{name}"{did_you_mean(name, columns)}'
    if not plan_facts.uses_event_time(plan):
        for key in "lateness", "retention":
            if getattr(query, key) is not None:
                yield key, "this query runs on the arrival clock, so no record is ever late for it"
    elif query.lateness is not None and plan.dialect == "epl":
        yield "lateness", "ext_timed_batch ends a batch when a later record comes, and waits for nothing"
    if query.zero_rows is not None and plan.dialect == "epl":
        yield "zero_rows", "this needs a tumbling, hopping or cumulative window of the sql dialect"
    if query.pivot and plan_facts.revises(plan):
        yield "pivot", "late records revise this query's rows one by one, so they cannot be joined"
    if group and not plan.has_default_output:
        yield "group", "every statement has an INTO, which decides where its rows go"


def _settings(query: Query, rules: Rules) -> Settings:
    def span(duration: Duration | None) -> int | None:
        return None if duration is None else milliseconds(duration)

    retention = span(query.retention)
    return Settings(
        lateness=span(query.lateness),
        retention=Settings().retention if retention is None else retention,
        zero_rows=span(query.zero_rows),
        memory=rules.query_memory if query.memory is None else size_in_bytes(query.memory),
        tables=frozenset(rules.tables),
    )


def _result_tag(text: str) -> NameTemplate:
    if TARGET in text:
        raise ValueError(f"{TARGET} has a value only in a template, whose text also holds it")
    tag = NameTemplate(text)
    if re.search(r"\s", tag.with_each("")):
        raise ValueError(f'"{text}" has white space, which no route could match')
    return tag


def _read_group(group: str | None) -> tuple[str | None, bool]:
    """The target of `LOOPBACK(target)`, and whether the group is `STDOUT()`."""
    if not group or not re.match(r"\s*(LOOPBACK|STDOUT)\b|(?i:\s*(LOOPBACK|STDOUT)\s*\()|[A-Z]+\(", group):
        return None, False
    call = _GROUP_CALL.fullmatch(group)
    if call and call[1].upper() == "LOOPBACK" and call[2]:
        check_target(call[2])
        return call[2], False
    if call and call[1].upper() == "STDOUT" and not call[2]:
        return None, True
    raise ValueError(f'"{group}" is neither LOOPBACK(target) nor STDOUT()')
