"""Norikra's saved targets and queries, and the `<fetch>` sections that give results their tags."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from sidecar.migrate.model import Query
from sidecar.migrate.norikra import NEEDLESS, result_tags
from sidecar.migrate.options import Options, Unconvertible
from sidecar.migrate.reader import Element, SourceError, inert, read_text

_TYPES = {
    "string": "string", "boolean": "boolean", "bool": "boolean", "integer": "integer", "int": "integer",
    "long": "integer", "float": "float", "double": "float",
}  # fmt: skip


class _Field(msgspec.Struct):
    type: str | None = None
    optional: bool | None = False


class _Target(msgspec.Struct):
    name: str
    fields: dict[str, _Field] | None = None


class _Query(msgspec.Struct):
    name: str
    expression: str
    group: str | None = None


class _File(msgspec.Struct):
    queries: list[_Query]
    targets: list[_Target] = []


@dataclass
class Stats:
    origin: Element = field(default_factory=lambda: Element("stats", "", ""))
    saved: _File = field(default_factory=lambda: _File([]))

    @classmethod
    def read(cls, path: Path) -> Stats:
        try:
            saved = msgspec.json.decode(read_text(path), type=_File)
        except (msgspec.DecodeError, RecursionError) as error:
            raise SourceError(f"{path}: this is not Norikra's stats file: {error}") from None
        return cls(Element("stats", "", str(path)), saved)

    def fields(self) -> dict[str, dict[str, str]]:
        """Optional fields are those that Norikra saw in records: nobody declared their types."""
        return {
            target.name: {
                name: _TYPES[about.type]
                for name, about in (target.fields or {}).items()
                if about.type in _TYPES and not about.optional and "." not in name
            }
            for target in self.saved.targets
        }

    def queries(self) -> list[Query]:
        return [
            Query(
                inert(query.name),
                ({"group": inert(query.group)} if query.group else {}) | {"sql": inert(query.expression)},
                Element("query", query.name, self.origin.place),
            )
            for query in self.saved.queries
        ]


def is_delivered_by_group(query: Query) -> bool:
    return bool(re.match(r"(LOOPBACK|STDOUT)\(", query.entry.get("group", "")))


def apply_fetch(fetch: Element, label: str, queries: list[Query]) -> None:
    """Give the queries that it fetches their tags."""
    options = Options(fetch)
    target = options.fixed("target", None)
    by_name = options.choice("method", "event", "sweep") == "event"
    kind, _, argument = options.required("tag").partition(" ")
    prefix = options.fixed("tag_prefix", "").removesuffix(".")
    options.finish(NEEDLESS)
    if kind not in ("query_name", "field", "string") or (kind != "query_name" and not argument):
        raise Unconvertible("tag is not query_name, field NAME or string TAG")
    fetched = [query for query in queries if (query.name if by_name else query.entry.get("group")) == target]
    if not fetched:
        raise Unconvertible("it fetches no known query; --stats gives them")
    if all(query.tags for query in fetched):
        raise Unconvertible("an earlier <fetch> takes all its results")
    for query in fetched:
        if not query.tags and not is_delivered_by_group(query):
            end = {"query_name": query.name, "field": f"${{record.{argument.strip()}}}"}.get(
                kind, argument.strip()
            )
            tag = re.sub(r"\s", "_", f"{prefix}.{end}" if prefix else end)
            query.entry = {"tag": tag} | query.entry
            query.label, query.tags = label, result_tags(tag)
