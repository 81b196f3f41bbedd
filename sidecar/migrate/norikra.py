"""fluent-plugin-norikra's output and filter: which target each record feeds, and the filter's queries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sidecar.language.errors import QueryError
from sidecar.language.planner import plan_query
from sidecar.migrate import patterns
from sidecar.migrate.field_filters import filter_of, read_filters
from sidecar.migrate.model import Branch, Feed, Notes, Query
from sidecar.migrate.options import Options, Unconvertible
from sidecar.migrate.reader import Element
from sidecar.routing.names import escape_target

TARGET = "${target}"
NEEDLESS = r"norikra|\w+_timeout|drop_\w+|auto_field|escape_fieldname|<server>|fetch_interval|interval"
_TYPES = ("string", "boolean", "integer", "float")


def result_tags(tag: str) -> str:
    """The pattern of the tags that a query's `tag:` can give."""
    return re.sub(r"[\s{},/\\*]+", "*", re.sub(r"\$\{[^}]*\}", "\0", tag.replace(TARGET, "*"))).replace(
        "\0", "**"
    )


def targets_in(query: Query) -> list[str]:
    """Those that it names. A query that does not compile is reported elsewhere."""
    try:
        return sorted(plan_query(query.entry["sql"]).targets)
    except QueryError:
        return []


def _name_regex(pattern: str) -> str:
    """For the escaped names of the targets that a pattern matches."""
    pieces = [re.split(r"(\.\*\*|\*\*?)", glob) for glob in patterns.alternatives(pattern)]
    wildcards = {".**": "(_.*)?", "**": ".*", "*": ".*"}
    return "|".join(
        "".join(wildcards.get(piece) or re.sub(r"\W", "_", piece, flags=re.A) for piece in glob)
        for glob in pieces
    )


@dataclass
class _Section:
    pattern: str
    fields: dict[str, str]
    filters: dict[str, list[str]]
    time_key: str | None
    queries: list[tuple[Element, dict[str, str]]]

    @classmethod
    def of(cls, options: Options, has_queries: bool) -> _Section:
        queries = [
            (query.element, {key: query.fixed(key, "") for key in ("name", "tag", "group", "expression")})
            for query in (options.sections("query") if has_queries else [])
        ]
        if not all(values["name"] and values["expression"] for _, values in queries):
            raise Unconvertible("a <query> lacks its name or expression")
        return cls(
            options.element.argument or patterns.EVERYTHING,
            {name: kind for kind in _TYPES for name in options.items(f"field_{kind}")},
            read_filters(options),
            options.fixed("time_key", None),
            queries,
        )


class NorikraStore:
    def __init__(self, options: Options, label: str, notes: Notes) -> None:
        self.element, self.label, self._notes = options.element, label, notes
        is_filter = self.element.type == "norikra_filter"
        self._fixed_name, self._key = options.fixed("target_string", ""), options.fixed("target_map_key", "")
        self._prefix = options.fixed("remove_tag_prefix", "").replace("\\.", ".").removesuffix(".")
        if not (options.flag("target_map_tag") or self._fixed_name or self._key):
            raise Unconvertible("none of target_string, target_map_key and target_map_tag is set")
        if not re.fullmatch(r"[\w.-]*", self._prefix):
            raise Unconvertible("remove_tag_prefix is a regular expression")
        self._default = _Section.of(options.section("default"), is_filter)
        sections = [_Section.of(section, is_filter) for section in options.sections("target")]
        self._sections = sorted(sections, key=lambda section: not patterns.is_literal(section.pattern))
        for section in self._sections:
            _name_regex(section.pattern)
        for key in filter(None, (section.time_key for section in [self._default, *sections])):
            notes.add(self.element, f"records get no field {key}; queries read record_time() in its place")
        self.fetches = self.element.named("fetch") if is_filter else []
        options.skip("<fetch>", "norikra")
        notes.needless(self.element, options.finish(NEEDLESS))
        self._names = self._fixed_name or (patterns.EVERYTHING if self._key else "")
        """The pattern of the targets that it feeds, before escaping."""

    def branches(self, pattern: str) -> Iterator[Branch]:
        if self._fixed_name:
            yield Branch(pattern, (self._feed(self._section_for(escape_target(self._fixed_name))),))
            return
        if not self._key:
            self._names = patterns.union([self._names, patterns.without_prefix(pattern, self._prefix)])
        if any(section.filters for section in self._sections):
            if self._key:
                raise Unconvertible("the fields to keep depend on a field's value")
            for section in self._sections:
                tags = patterns.surrounded(self._prefix and f"{self._prefix}.", section.pattern)
                yield Branch(patterns.intersection(pattern, tags), (self._feed(section),))
        yield Branch(pattern, (self._feed(None),))

    def _feed(self, section: _Section | None) -> Feed:
        include, exclude = filter_of(self._default.filters | (section.filters if section else {}))
        if self._fixed_name:
            return Feed(self.element, escape_target(self._fixed_name), "", include, exclude)
        if self._key:
            return Feed(self.element, f"${{record.{self._key}}}", "", include, exclude)
        return Feed(self.element, "${tag}", self._prefix, include, exclude)

    def _section_for(self, target: str) -> _Section | None:
        return next((s for s in self._sections if re.fullmatch(_name_regex(s.pattern), target)), None)

    def groups(self) -> list[str]:
        return [
            values["group"] for section in [self._default, *self._sections] for _, values in section.queries
        ]

    def named_targets(self) -> list[str]:
        words = self._names.split() + [section.pattern for section in self._sections]
        return [escape_target(word) for word in words if patterns.is_literal(word)]

    def _sections_for(self, target: str) -> list[_Section]:
        """Those that apply, the overriding one last. None do if it never feeds the target."""
        names = patterns.EVERYTHING if "/" in self._names else self._names
        if target not in self.named_targets() and not re.fullmatch(_name_regex(names), target):
            return []
        return [section for section in (self._default, self._section_for(target)) if section]

    def fields_of(self, target: str) -> dict[str, str]:
        return {name: kind for section in self._sections_for(target) for name, kind in section.fields.items()}

    def note_untyped_targets(self) -> None:
        """Types are declared by a target's name, which a pattern does not give."""
        is_open_ended = not all(map(patterns.is_literal, self._names.split()))
        unnamed = [self._default, *(s for s in self._sections if not patterns.is_literal(s.pattern))]
        if is_open_ended and any(section.fields for section in unnamed):
            self._notes.add(
                self.element, "field_* types reach only the targets under targets:; add any others"
            )

    def time_keys_of(self, query: Query) -> set[str]:
        found = [self._sections_for(target) for target in targets_in(query)]
        found += [
            [self._default, s] for s in [self._default, *self._sections] if query.origin in dict(s.queries)
        ]
        return {
            key for sections in found if sections and (key := sections[-1].time_key or sections[0].time_key)
        }

    def queries(self, other_targets: list[str]) -> Iterator[Query]:
        """A template for each `<query>`, or plain queries where its targets are known by name."""
        for position, section in enumerate([*self._sections, self._default]):
            earlier = [] if section is self._default else [s.pattern for s in self._sections[:position]]
            names = (
                patterns.within(section.pattern, self._names) if section is not self._default else self._names
            )
            for origin, values in section.queries:
                if all(map(patterns.is_literal, names.split())):
                    targets = [name for name in names.split() if not patterns.covered(name, earlier)]
                    yield from (self._query(origin, values, target) for target in targets)
                elif TARGET in values["expression"]:
                    yield self._template(origin, values, names, [*map(_name_regex, earlier), *other_targets])
                else:
                    yield self._query(origin, values, TARGET)

    def _query(self, origin: Element, values: dict[str, str], target: str) -> Query:
        escaped = target if target == TARGET else escape_target(target)
        tag = values["tag"].replace(TARGET, target)
        entry: dict[str, Any] = {"tag": tag, "group": values["group"]}
        entry = {key: value for key, value in entry.items() if value}
        entry["sql"] = values["expression"].replace(TARGET, escaped)
        return Query(values["name"].replace(TARGET, target), entry, origin, self.label, result_tags(tag))

    def _template(self, origin: Element, values: dict[str, str], names: str, others: list[str]) -> Query:
        query = self._query(origin, values, TARGET)
        own = ".*" if "/" in names else _name_regex(names)
        if others or own != ".*":
            unless = f"(?!({'|'.join(others)})$)" if others else ""
            query.entry = {"targets": f"/{unless}({own})/"} | query.entry
        if TARGET in values["tag"] and (self._key or "." in names or "**" in names):
            self._notes.add(origin, "in the tag, ${target} is now the escaped name: app_web for app.web")
        return query
