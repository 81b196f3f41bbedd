"""Plans MATCH_RECOGNIZE: its variables, their conditions, and the measures that the query selects from."""

from dataclasses import dataclass, replace

from sidecar.language.binder import Binder
from sidecar.language.constants import check_arity, check_plain, constant_of, period_of, whole_constant
from sidecar.language.errors import QueryError
from sidecar.language.esper_forms import is_aggregate
from sidecar.language.pattern_tree import RECENT, Measure, Recognize, RowMatches, RowVariable, Tagged, Total
from sidecar.language.plan import Field, aggregates_in
from sidecar.language.row_states import most_rows, row_states
from sidecar.language.scope import Relation, Scope
from sidecar.language.tags import Tag, bind_inside_match
from sidecar.language.tree import Call, Column, Constant, Expr, MapOf, Name, Node, Op, rewrite, walk
from sidecar.records.batch import Path
from sidecar.suggest import did_you_mean

_FURTHEST_PREV = 100_000


@dataclass(kw_only=True)
class Measures(Relation):
    known: list[str]

    def read(self, path: Path, nullable: bool = False, at: int = 0) -> Expr:
        if not path:
            return MapOf(tuple(Column(self.read((name,)), name) for name in self.known))
        if (name := str(path[0])) not in self.known:
            raise QueryError(f'"{name}" is not one of the MEASURES{did_you_mean(name, self.known)}', at)
        value = self.carry(Measure(self.source, name))
        for step in path[1:]:
            value = Op("index", (value, Constant(step)))
        return value


@dataclass(kw_only=True)
class _Defined(Tag):
    """In its own condition, a variable is the row being tried; with an index, a row that it already has."""

    def read(self, path: Path, nullable: bool = False, at: int = 0) -> Expr:
        indexed = self.several and path and isinstance(path[0], int)
        return super().read(path, nullable, at) if indexed else self.events.read(path, nullable, at)


class RecognizePlanner:
    def __init__(self, written: Recognize, events: Relation, stream_id: int) -> None:
        self._written, self._events = written, events
        names = dict.fromkeys(found.name for found in walk(written.rows) if isinstance(found, RowVariable))
        slots = {name: slot for slot, name in enumerate(names)}
        matches = self._matches = RowMatches(
            *(stream_id, "", True),
            inputs={events.stream.target: events.stream},
            slots=len(slots),
            written=written,
            states=row_states(written.rows, slots),
            groups=frozenset(slot for name, slot in slots.items() if most_rows(written.rows, name) > 1),
        )
        self._tags = {
            name: Tag(
                (name,),
                stream_id,
                matches,
                events=events,
                slot=slot,
                several=slot in matches.groups,
                default=-1,
            )
            for name, slot in slots.items()
        }

    def plan(self) -> Measures:
        written, matches = self._written, self._matches
        if written.interval:
            period_of(written.interval)
        binder = Binder(Scope([self._events]), bind_inside_match, clause="PARTITION BY")
        matches.partition = tuple(map(binder.bind, written.partition))
        for definition in written.definitions:
            self._define(definition)
        binder = Binder(Scope([*self._tags.values(), self._events]), self._in_measure)
        for measure in written.measures:
            if (name := str(measure.alias)) in matches.measures:
                raise QueryError(f'two measures are named "{name}"', measure.at)
            matches.measures[name] = binder.bind(measure.expr)
        return Measures(self._events.names, matches.id, matches, known=list(matches.measures))

    def _define(self, definition: Column) -> None:
        name = str(definition.alias)
        if not (tag := self._tags.get(name)):
            raise QueryError(f'"{name}" is not in the PATTERN{did_you_mean(name, self._tags)}', definition.at)
        if tag.slot in self._matches.conditions:
            raise QueryError(f'"{name}" is defined twice', definition.at)
        tags = self._tags | {name: _Defined(**vars(tag))}
        binder = Binder(Scope([*tags.values(), self._events]), self._in_definition, clause="DEFINE")
        self._matches.conditions[tag.slot] = binder.bind(definition.expr)

    def _in_definition(self, binder: Binder, expr: Node) -> Expr | None:
        if not isinstance(expr, Call) or expr.name.lower() != "prev":
            return bind_inside_match(binder, expr)
        check_plain(expr)
        check_arity(expr, 1, 2, "prev(A.field[, n])")
        value, distance = (*expr.args, Constant(1))[:2]
        if type(constant_of(value)) is int:
            value, distance = distance, value
        if (back := whole_constant(distance, "the distance")) > _FURTHEST_PREV:
            raise QueryError(f"prev reaches at most {_FURTHEST_PREV:,} rows back", distance.at)
        recent = replace(next(iter(self._tags.values())), slot=RECENT)
        bound = binder.bind(value)
        if not any(isinstance(found, Field) for found in walk(bound, _is_tagged)):
            raise QueryError("prev reads a field of the variable being defined", expr.at)

        def earlier(part: Node) -> Node | None:
            return (
                recent.picked(-back, part) if isinstance(part, Field) else part if _is_tagged(part) else None
            )

        return rewrite(bound, earlier) if back else bound

    def _in_measure(self, binder: Binder, expr: Node) -> Expr | None:
        if not isinstance(expr, Call) or not is_aggregate(expr):
            return bind_inside_match(binder, expr)
        names = {found.path[0] for found in walk(expr) if isinstance(found, Name)} & self._tags.keys()
        if len(names) != 1:
            raise QueryError(f"{expr.name} runs over the rows of one variable, as in count(A.id)", expr.at)
        tag = self._tags[str(names.pop())]
        rows = replace(self._events, names=tag.names)
        [aggregate] = aggregates_in(Binder(Scope([rows]), bind_inside_match).bind(expr))
        return Total(tag.source, tag.slot, aggregate)


def _is_tagged(part: Node) -> bool:
    return isinstance(part, Tagged)
