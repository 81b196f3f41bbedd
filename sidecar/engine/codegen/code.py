"""A Python expression, and what is known of its value."""

from dataclasses import dataclass

from sidecar.language.plan import Stream
from sidecar.language.tree import Constant, Expr, Op
from sidecar.values import Kind


@dataclass(frozen=True)
class Code:
    text: str
    kind: Kind = Kind.ANY
    nullable: bool = True
    simple: bool = False
    """Cheap and free of effects, so it may be repeated."""
    wild: bool = False
    """A computed number, which may be infinite or too large for an output."""

    def surely(self, kind: Kind) -> bool:
        return self.kind is kind and not self.nullable


type Bindings = dict[Expr, Code]
"""Expressions whose values the surrounding code already has."""


def event_of(source: int) -> Expr:
    """Bound to the event itself, rather than to one of its values."""
    return Op("event", (Constant(source),))


def stream_bindings(stream: Stream, event: str) -> Bindings:
    values: Bindings = {
        leaf: Code(f"{event}[{slot}]", simple=True) for slot, leaf in enumerate(stream.reads, 2)
    }
    return {event_of(stream.id): Code(event, nullable=False, simple=True), **values}
