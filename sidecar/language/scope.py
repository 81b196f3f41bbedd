"""Which stream a name belongs to."""

import re
from dataclasses import dataclass, field

from sidecar.language.errors import QueryError
from sidecar.language.plan import Field, Leaf, Stream
from sidecar.language.tree import Expr, Name, Op
from sidecar.records.batch import Path
from sidecar.records.projection import WHOLE, escaped
from sidecar.suggest import did_you_mean

_UNREADABLE = re.compile(r'[\\"\x00-\x1f]|^\*$')

type Columns = dict[str, bool]
"""The names that a query gave to a row's columns, and whether each holds a timestamp."""


@dataclass(eq=False)
class Relation:
    """Something in FROM that a name can be qualified by."""

    names: tuple[str, ...]
    source: int
    stream: Stream
    """Its events carry what is read from this relation."""
    prefix: Path = ()
    """Where the relation's record is, when an earlier stage has nested it in another."""
    is_item: bool = False
    """An array's item: reached only by its name, and not always a map."""
    columns: Columns | None = None
    """None for records, which may have any field."""
    folded_names: tuple[str, ...] = ()
    """Those of `names` that can be written in any letter case."""

    def column(self, written: object) -> str | None:
        names = [name for name in self.columns or () if name.casefold() == str(written).casefold()]
        return min(names, key=lambda name: name != written, default=None)

    def read(self, path: Path, nullable: bool = False, at: int = 0) -> Expr:
        if path and self.columns is not None:
            if not (column := self.column(path[0])):
                hint = did_you_mean(str(path[0]), self.columns) or f"; there are {', '.join(self.columns)}"
                raise QueryError(f'there is no column "{path[0]}" here{hint}', at)
            path = (column, *path[1:])
        for step in path:
            if isinstance(step, str) and (not step or _UNREADABLE.search(step)):
                raise QueryError(f"the field {step!r} cannot be named so; write {escaped(step) or '_'}", at)
        return self.carry(Field(self.source, (*self.prefix, *path)) if path else self.whole, nullable)

    @property
    def whole(self) -> Field:
        return Field(self.source, self.prefix or (WHOLE if self.source == self.stream.id else ()))

    def carry(self, leaf: Leaf, nullable: bool = False) -> Expr:
        self.stream.reads[leaf] = self.stream.reads.get(leaf, False) or nullable
        return leaf


@dataclass
class Scope:
    relations: list[Relation] = field(default_factory=list)
    outer: Scope | None = None

    def add(self, relation: Relation, at: int) -> None:
        if relation.names and any(relation.names[:1] == other.names[:1] for other in self.relations):
            raise QueryError(f'"{relation.names[0]}" names two streams; give each its own alias with AS', at)
        self.relations.append(relation)

    def relation(self, name: object) -> Relation | None:
        # An alias comes first in `names`, and wins over another stream's target of the same name.
        named = [relation for relation in self.relations if name in relation.names]
        named = named or [
            relation
            for relation in self.relations
            if str(name).casefold() in relation.folded_names and name not in (relation.columns or ())
        ]
        own = min(named, key=lambda relation: relation.names[0] != name, default=None)
        outer = self.outer.relation(name) if self.outer else None
        return outer if outer and (not own or own.names[0] != name == outer.names[0]) else own

    def resolve(self, name: Name, nullable: bool = False) -> Expr:
        relation = self.relation(name.path[0])
        if relation and (len(name.path) > 1 or relation.is_item):
            return relation.read(name.path[1:], nullable, name.at)
        candidates = [relation for relation in self.relations if not relation.is_item]
        having_it = [relation for relation in self.relations if relation.column(name.path[0])]
        candidates = [
            r for r in self.relations if r in having_it or (r in candidates and r.columns is None)
        ] or candidates
        if len(candidates) == 1:
            return candidates[0].read(name.path, nullable, name.at)
        if not candidates:
            raise QueryError(f'"{name.path[0]}" names no stream here', name.at)
        # Records have no schema, so in a join an unqualified name means whichever side has it.
        return Op("coalesce", tuple(relation.read(name.path, True, name.at) for relation in candidates))

    def only(self, what: str, at: int) -> Relation:
        candidates = [relation for relation in self.relations if not relation.is_item]
        if not candidates or any(other.stream is not candidates[0].stream for other in candidates):
            raise QueryError(f"{what} needs a single stream", at)
        return candidates[0]
