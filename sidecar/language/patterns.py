"""Plans `pattern [...]`: gives each tag a slot, and binds each part to the tags that it can see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sidecar.language import pattern_tree as nodes
from sidecar.language.binder import Binder
from sidecar.language.constants import constant_of, period_of
from sidecar.language.errors import QueryError
from sidecar.language.pattern_tree import Part, PatternMatches
from sidecar.language.plan import Stream, leaves_in
from sidecar.language.scope import Relation, Scope
from sidecar.language.tags import Tag, bind_inside_match, events_of
from sidecar.language.tree import Column, Expr, MapOf, Name, Period, walk
from sidecar.records.batch import Path

type _Tags = dict[str, Tag]


@dataclass(kw_only=True)
class Match(Relation):
    """A whole match, which `*` and the pattern's alias stand for: a map from each tag to its record."""

    tags: _Tags

    def read(self, path: Path, nullable: bool = False, at: int = 0) -> Expr:
        if not path:
            return MapOf(tuple(Column(tag.read(()), name) for name, tag in self.tags.items()))
        if path[0] not in self.tags:
            example = f"{next(iter(self.tags), 'a')}.{path[0]}"
            raise QueryError(f'"{path[0]}" is no tag of the pattern; a field is read as {example}', at)
        return self.tags[str(path[0])].read(path[1:], nullable, at)


class PatternPlanner:
    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._matches = PatternMatches(next(ids), "", skips_missing=True)
        self._declared: _Tags = {}
        self._names: set[str | None] = set()

    def plan(self, pattern: nodes.Pattern, alias: str | None) -> Match:
        matches = self._matches
        self._names = {found.tag for found in walk(pattern) if isinstance(found, nodes.Awaited)}
        matches.root, tags = self._part(pattern.root, {}, looping=False)
        matches.slots = len(self._declared)
        outside = {name: replace(tag, outside=True) for name, tag in tags.items()}
        return Match((alias or "pattern",), matches.id, matches, tags=outside)

    def _part(self, part: Part, known: _Tags, looping: bool) -> tuple[Part, _Tags]:
        """The bound part, and the tags that are known once it has matched."""
        match part:
            case nodes.Awaited():
                return self._awaited(part, known)
            case nodes.Interval(duration):
                at_once = not looping and (duration == Period(0, 0) or constant_of(duration) == 0)
                return replace(part, duration=Period(0, 0) if at_once else _duration(duration, known)), known
            case nodes.FollowedBy(first, then):
                first, known = self._part(first, known, looping)
                then, known = self._part(then, known, looping)
                return replace(part, first=first, then=then), known
            case nodes.OneOf(parts) | nodes.EachOf(parts):
                planned = [self._part(inner, known, looping) for inner in parts]
                after = known
                for _, tags in planned:
                    after = _merged(after, tags, part.at)
                return replace(part, parts=tuple(inner for inner, _ in planned)), after
            case nodes.Absent(inner):
                inner, after = self._waiting(inner, known, "NOT", looping)
                return replace(part, part=inner), after
            case nodes.Every(inner, keys, period):
                inner, after = self._waiting(inner, known, "EVERY")
                bound = tuple(map(_binder(after).bind, keys))
                for key, written in zip(bound, keys, strict=True):
                    if not leaves_in(key):
                        raise QueryError("every-distinct takes fields of tags, then one period", written.at)
                return replace(
                    part, part=inner, distinct=bound, forgets_after=period and period_of(period)
                ), after
            case nodes.Repeat(inner, _, _, until):
                inner, inside = self._waiting(inner, known, "a repeat")
                own = {found.tag for found in walk(inner) if isinstance(found, nodes.Awaited) and found.tag}
                several = {name: replace(tag, several=True) for name, tag in inside.items() if name in own}
                after = _merged(known, several, part.at)
                if until:
                    until, after = self._waiting(until, after, "UNTIL", looping)
                return replace(part, part=inner, until=until), after
            case nodes.Guard(inner, within, _, condition):
                inner, after = self._part(inner, known, looping)
                within, condition = (
                    within and _duration(within, known),
                    condition and _binder(after).bind(condition),
                )
                return replace(part, part=inner, within=within, condition=condition), after
        return part, known

    def _waiting(self, part: Part, known: _Tags, operator: str, looping: bool = True) -> tuple[Part, _Tags]:
        if _true_at_once(part):
            raise QueryError(
                f"this is true before any event comes, so {operator} cannot wait for it; "
                "write it as (timer:interval(1 min) AND NOT …)",
                part.at,
            )
        return self._part(part, known, looping)

    def _awaited(self, part: nodes.Awaited, known: _Tags) -> tuple[Part, _Tags]:
        matches, name = self._matches, part.tag
        # One stream for each target: a record that lacks a field is skipped by the whole query.
        if part.target not in matches.inputs:
            matches.inputs[part.target] = Stream(next(self._ids), part.target, skips_missing=True)
        for found in walk(part.conditions):
            if (
                isinstance(found, Name)
                and found.path[1:]
                and found.path[0] in self._names - {*known, name, part.target}
            ):
                raise QueryError(
                    f'"{found.path[0]}" is not known yet: it must be matched earlier, before a ->', found.at
                )
        events = events_of(matches.inputs[part.target], *filter(None, (name, part.target)))
        binder = _binder({other: tag for other, tag in known.items() if other != name}, events)
        part = replace(part, conditions=tuple(map(binder.bind, part.conditions)))
        if not name:
            return part, known
        new = Tag((name,), matches.id, matches, events=events, slot=len(self._declared))
        tag = self._declared.setdefault(name, new)
        if tag.events.stream is not events.stream:
            raise QueryError(f'the tag "{name}" is used for two targets', part.at)
        return replace(part, slot=tag.slot), _merged(known, {name: tag}, part.at)


def _merged(known: _Tags, more: _Tags, at: int) -> _Tags:
    for name, tag in more.items():
        if known.get(name, tag).several != tag.several:
            raise QueryError(f'the tag "{name}" is used both inside and outside a repeat', at)
    return known | more


def _binder(tags: _Tags, *own: Relation) -> Binder:
    return Binder(Scope([*own, *tags.values()]), bind_inside_match, clause="a pattern")


def _duration(expr: Expr, known: _Tags) -> Expr:
    bound = _binder(known).bind(expr)
    return bound if leaves_in(bound) else period_of(expr)


def _true_at_once(part: Part) -> bool:
    match part:
        case nodes.OneOf(parts):
            return any(map(_true_at_once, parts))
        case nodes.EachOf(parts):
            return all(map(_true_at_once, parts))
        case nodes.FollowedBy(first, then):
            return _true_at_once(first) and _true_at_once(then)
        case nodes.Guard(inner):
            return _true_at_once(inner)
    return isinstance(part, nodes.Absent)
