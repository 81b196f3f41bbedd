"""Insists on the kinds that a file's blocks so far have held, which proves them at no cost."""

from collections.abc import Callable
from typing import Any

from sidecar.records.batch import Shape
from sidecar.records.guessing import Guesser
from sidecar.records.layout import Kinds, Words, common, field_tree, observe
from sidecar.records.projection import WHOLE, Projection


class Shapes:
    def __init__(self, projection: Projection) -> None:
        self._slots = projection.slots
        self._flat = field_tree(path for path in projection.paths if len(path) == 1)
        self._kinds: Kinds | None = None
        self._guesser = Guesser(projection.slots)

    def read[T](
        self, decode: Callable[[Shape, Words | None], T | None], rows_of: Callable[[T], list[Any]]
    ) -> T | None:
        """`decode` gives None for a block that does not have the shape, or has other words than a guess."""
        guesser, shape = self._guesser, frozenset((self._kinds or {}).items())
        if guesser.known is not None:
            if block := decode(shape, guesser.known):
                guesser.served(len(rows_of(block)))
                return block
            guesser.failed()
        if self._kinds and (block := decode(shape, None)):
            guesser.study(self._kinds, rows_of(block))
            return block
        if (block := decode(frozenset(), None)) and rows_of(block) and self._kinds != {}:
            seen = observe(self._flat, self._slots, rows_of(block))
            self._kinds = common(self._kinds or seen, seen)
        return block


def completed(shape: Shape, projection: Projection, rows: list[Any]) -> Shape:
    """What `shape` says of the projection's paths, and what the rows show of the others."""
    proved = frozenset(known for known in shape if known[0] in projection.paths)
    unproved = field_tree(projection.paths - {WHOLE, *dict(proved)})
    return proved | frozenset(observe(unproved, projection.slots, rows).items())
