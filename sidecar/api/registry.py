"""The queries and targets that the API owns, and the line between them and the config file's."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import msgspec

from sidecar.api.backend import Backend, Catalog, Refusal
from sidecar.api.plans import plan_offered
from sidecar.config.schema import FieldType, Query, Target
from sidecar.pipeline.queries import is_template
from sidecar.pipeline.rules import RuleError
from sidecar.server.additions import Additions

MOST_QUERIES = 1000
MOST_TARGETS = 5000
MOST_DECLARED_FIELDS = 1000
LONGEST_NAME = 200
_FIXED = "fixed_fields"
"""The note that lists the targets whose `auto_field` is off."""
_RESERVED = "reserved_fields"
_TARGET_NAME = re.compile(r"[A-Za-z](\w*[A-Za-z0-9])?", re.ASCII)

_log = logging.getLogger(__name__)


def open_targets(catalog: Catalog) -> list[str]:
    read = [target for query in catalog.running.values() for target in query.reads]
    return sorted({*catalog.targets, *catalog.additions.targets, *catalog.routed_targets, *read})


def has_auto_field(catalog: Catalog, target: str) -> bool:
    return target not in catalog.additions.notes.get(_FIXED, ())


def reserved_fields(catalog: Catalog, target: str) -> list[str]:
    return list(catalog.additions.notes.get(_RESERVED, {}).get(target, ()))


def declared_fields(catalog: Catalog, target: str) -> dict[str, FieldType]:
    return catalog.additions.targets.get(target, Target()).types | catalog.targets.get(target, Target()).types


def targets_of(catalog: Catalog, name: str) -> list[str]:
    """Of a query that the API owns, running or not."""
    if name in catalog.running:
        return list(catalog.running[name].reads)
    query = catalog.additions.queries[name]
    try:
        return [] if is_template(query) else sorted(plan_offered(name, query, catalog).plan.targets)
    except RuleError, Refusal:
        return []


@dataclass
class _Draft:
    """A copy of the additions, to be changed and then applied as a whole."""

    catalog: Catalog
    queries: dict[str, Query]
    targets: dict[str, Target]
    suspended: set[str]
    fixed: set[str]
    reserved: dict[str, list[str]]

    def additions(self) -> Additions:
        notes = self.catalog.additions.notes | {_FIXED: sorted(self.fixed), _RESERVED: self.reserved}
        return Additions(self.queries, self.targets, frozenset(self.suspended), notes)

    def owns(self, name: str) -> bool:
        """False for an unknown name. Raises Refusal for a query that is not the API's to change."""
        entry = self.catalog.running[name].entry if name in self.catalog.running else name
        if entry in self.catalog.queries:
            where = f"{self.catalog.path} as queries.{entry}"
            raise Refusal(f"query '{name}' is defined in {where}; change it there and reload")
        if entry != name:
            raise Refusal(f"query '{name}' is made by the template '{entry}'; change that instead")
        return name in self.queries

    def check(self, name: str, query: Query) -> list[str]:
        """Returns the targets that it reads."""
        try:
            planned = plan_offered(name, query, self.catalog)
        except ValueError as error:
            raise Refusal(str(error)) from None
        return [] if is_template(query) else sorted(planned.plan.targets)

    def declare(self, target: str, fields: Mapping[str, FieldType]) -> None:
        if target not in self.targets and len(self.targets) >= MOST_TARGETS:
            raise Refusal(f"the API has opened {MOST_TARGETS} targets, which is the limit")
        merged = self.targets.get(target, Target()).types | dict(fields)
        if len(merged) > MOST_DECLARED_FIELDS or not all(0 < len(name) <= LONGEST_NAME for name in fields):
            limits = f"{MOST_DECLARED_FIELDS} fields, with names of 1 to {LONGEST_NAME} characters"
            raise Refusal(f"a target may declare {limits}")
        self.targets[target] = Target(fields={**merged})

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            del self.queries[name]
            self.suspended.discard(name)


class Registry:
    """Each method makes one change, which is on disk when it returns. False means there was nothing to do."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.lock = asyncio.Lock()

    @asynccontextmanager
    async def _editing(self) -> AsyncIterator[_Draft]:
        async with self.lock:
            catalog = await self._backend.catalog()
            old = catalog.additions
            draft = _Draft(
                catalog,
                dict(old.queries),
                dict(old.targets),
                set(old.suspended),
                set(old.notes.get(_FIXED, ())),
                dict(old.notes.get(_RESERVED, {})),
            )
            before = msgspec.to_builtins(draft.additions())
            yield draft
            if msgspec.to_builtins(new := draft.additions()) != before:
                await self._backend.change(new)
                stopped = old.queries.keys() - (new.queries.keys() - new.suspended)
                rowless = [name for name, query in catalog.running.items() if query.entry in stopped]
                await self._backend.fetch(rowless, drain=True)

    async def add(self, name: str, query: Query, *, replace: bool) -> None:
        if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
            raise Refusal(f"a query's name has 1 to {LONGEST_NAME} printable characters")
        async with self._editing() as draft:
            if draft.owns(name) and not replace:
                raise Refusal(f"query name '{name}' already exists")
            if name not in draft.queries and len(draft.queries) >= MOST_QUERIES:
                raise Refusal(f"the API has added {MOST_QUERIES} queries, which is the limit")
            for target in draft.check(name, query):
                draft.declare(target, {})
            draft.queries[name] = query
        _log.info("query %s is registered through the API", name)

    async def remove(self, name: str) -> bool:
        async with self._editing() as draft:
            if not draft.owns(name):
                return False
            draft.remove([name])
        _log.info("query %s is removed through the API", name)
        return True

    async def set_suspended(self, name: str, suspended: bool) -> bool:
        async with self._editing() as draft:
            if not draft.owns(name) or (name in draft.suspended) == suspended:
                return False
            if not suspended:
                draft.check(name, draft.queries[name])
            draft.suspended ^= {name}
        _log.info("query %s is %s", name, "suspended" if suspended else "resumed")
        return True

    async def suspend_disallowed(self) -> None:
        """After a reload, which may have taken a file out of `tables:`."""
        async with self._editing() as draft:
            for name in draft.queries.keys() - draft.suspended:
                try:
                    draft.check(name, draft.queries[name])
                except Refusal as error:
                    draft.suspended.add(name)
                    _log.error("query %s is suspended: %s", name, error)

    async def open(self, target: str, fields: Mapping[str, FieldType], auto_field: bool) -> bool:
        async with self._editing() as draft:
            if target in open_targets(draft.catalog):
                return False
            if len(target) > LONGEST_NAME or not _TARGET_NAME.fullmatch(target):
                raise Refusal(f"invalid target name '{target[:LONGEST_NAME]}'")
            draft.declare(target, fields)
            if not auto_field:
                draft.fixed.add(target)
        return True

    async def close(self, target: str) -> bool:
        async with self._editing() as draft:
            catalog = draft.catalog
            if target not in open_targets(catalog):
                return False
            readers = [name for name, query in catalog.running.items() if target in query.reads]
            for name in readers:
                draft.owns(name)
            if target in catalog.targets or target in catalog.routed_targets:
                raise Refusal(f"target '{target}' is defined in {catalog.path}; change it there and reload")
            draft.remove([name for name in draft.queries if target in targets_of(catalog, name)])
            draft.targets.pop(target, None)
            draft.reserved.pop(target, None)
            draft.fixed.discard(target)
        _log.info("target %s is closed through the API, with its queries", target)
        return True

    async def set_auto_field(self, target: str, auto_field: bool) -> None:
        async with self._editing() as draft:
            _require_open(draft.catalog, target)
            draft.fixed = draft.fixed - {target} if auto_field else draft.fixed | {target}

    async def reserve(self, target: str, field: str, kind: FieldType) -> bool:
        async with self._editing() as draft:
            _require_open(draft.catalog, target)
            if field in declared_fields(draft.catalog, target):
                return False
            draft.declare(target, {field: kind})
            draft.reserved[target] = [*draft.reserved.get(target, ()), field]
        return True


def _require_open(catalog: Catalog, target: str) -> None:
    if target not in open_targets(catalog):
        raise Refusal(f"target name '{target}' not found")
