"""Names for the events that a match holds: a pattern's tags, and MATCH_RECOGNIZE's variables."""

from dataclasses import dataclass
from typing import Any

from sidecar.language.binder import Binder
from sidecar.language.errors import QueryError
from sidecar.language.esper_forms import bind_esper_form
from sidecar.language.pattern_tree import Tagged
from sidecar.language.plan import Stream
from sidecar.language.printing import path_text
from sidecar.language.scope import Relation
from sidecar.language.tree import Call, Constant, Expr, Method, Name, Node, Op, Subquery
from sidecar.records.batch import Path

_ENDS = {"firstOf": 0, "lastOf": -1}


@dataclass(kw_only=True)
class Tag(Relation):
    is_item: bool = True
    events: Relation
    """Reads the fields of the target that the tag's events come from."""
    slot: int
    several: bool = False
    default: int | None = None
    """Which of several events a name with no index reads."""
    outside: bool = False
    """Read by the query around the pattern, so that each match must carry the value."""

    def read(self, path: Path, nullable: bool = False, at: int = 0) -> Expr:
        pick: Any = "only"
        if self.several and path and isinstance(path[0], int):
            pick, path = path[0], path[1:]
        elif self.several and (pick := self.default if path else "all") is None:
            name = self.names[0]
            raise QueryError(f'"{name}" is repeated; say which event: {name}[0].{path_text(path)}', at)
        return self.picked(pick, self.events.read(path, nullable, at))

    def picked(self, pick: Any, field: Any) -> Expr:
        leaf = Tagged(self.source, self.slot, pick, field)
        return self.carry(leaf) if self.outside else leaf


def events_of(stream: Stream, *names: str) -> Relation:
    return Relation(names, stream.id, stream)


def bind_group_method(binder: Binder, expr: Node) -> Expr | None:
    """`a.countOf()`, `a.firstOf().v` and `a.lastOf().v`, without copying the events' records."""
    path: list[Any] = []
    while isinstance(expr, Op) and expr.op == "index" and isinstance(key := expr.args[1], Constant):
        expr, path = expr.args[0], [key.value, *path]
    if not isinstance(expr, Method) or expr.args or not isinstance(expr.receiver, Name):
        return None
    tag = binder.named_relation(expr.receiver)
    if not isinstance(tag, Tag) or not tag.several or not all(type(step) in (int, str) for step in path):
        return None
    if expr.name in _ENDS:
        return tag.read((_ENDS[expr.name], *path), binder.nullable, expr.at)
    return tag.picked("count", None) if expr.name == "countOf" and not path else None


def bind_inside_match(binder: Binder, expr: Node) -> Expr | None:
    if isinstance(expr, Subquery):
        raise QueryError("a subquery cannot stand inside a pattern; put it in WHERE", expr.at)
    if isinstance(expr, Call) and expr.name.lower() in {
        "prior",
        "prev",
        "prevtail",
        "prevcount",
        "prevwindow",
    }:
        raise QueryError(f"{expr.name} cannot stand in {binder.clause or 'MEASURES'}", expr.at)
    return bind_esper_form(binder, expr) or bind_group_method(binder, expr)
