"""Strict row types. The decoder proves a shape by refusing every record that does not have it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any, NotRequired, TypedDict

import msgspec

from sidecar.records.batch import Path, Shape
from sidecar.records.projection import Projection
from sidecar.records.strict import NUMBER, SCALAR, EntryType, clean_type, one_of
from sidecar.records.untidy import Keep
from sidecar.values import MISSING, Kind

type Kinds = dict[Path, Kind]
type Words = frozenset[tuple[Path, frozenset[str]]]

_KINDS = {str: Kind.STRING, int: Kind.NUMBER, float: Kind.NUMBER, bool: Kind.BOOLEAN}
_TYPES = {Kind.STRING: str, Kind.NUMBER: NUMBER, Kind.BOOLEAN: bool}
_DEEPEST_PRUNED = 8


@dataclass
class Field:
    """A node in the tree of a projection's paths."""

    path: Path
    children: dict[str, Field] = field(default_factory=dict)
    """The only keys inside it that are read. Empty when all of it is needed."""


def field_tree(paths: Iterable[Path], path: Path = ()) -> Field:
    depth = len(path)
    paths = [other for other in paths if other[:depth] == path]
    if depth and (
        depth == _DEEPEST_PRUNED or any(len(other) == depth or type(other[depth]) is int for other in paths)
    ):
        return Field(path)
    names = sorted({str(other[depth]) for other in paths})
    return Field(path, {name: field_tree(paths, (*path, name)) for name in names})


def observe(tree: Field, slots: dict[str, str], rows: list[Any]) -> Kinds:
    """What all of these rows hold."""
    kinds: Kinds = {}
    for name, child in tree.children.items():
        _observe(child, list(map(attrgetter(slots[name]), rows)), kinds)
    return kinds


def _observe(node: Field, values: list[Any], kinds: Kinds) -> None:
    types = set(map(type, values))
    if type(MISSING) in types:
        return
    seen = {_KINDS.get(each, Kind.ANY) for each in types}
    kinds[node.path] = seen.pop() if len(seen) == 1 else Kind.ANY
    if types == {dict}:
        for name, child in node.children.items():
            if all(name in value for value in values):
                _observe(child, list(map(itemgetter(name), values)), kinds)


def common(one: Kinds, other: Kinds) -> Kinds:
    return {path: kind if other[path] is kind else Kind.ANY for path, kind in one.items() if path in other}


def _is_settled(node: Field, kinds: Kinds) -> bool:
    if node.children:
        return all(_is_settled(child, kinds) for child in node.children.values())
    return kinds.get(node.path) in _TYPES


def _nested_slot(key: str | int) -> str:
    return f"k{str(key).encode().hex()}"


class Layout:
    """A row type with the projection's slots, which insists on as much of `shape` as it can."""

    def __init__(self, projection: Projection, keep: Keep | None, shape: Shape, words: Words | None) -> None:
        """With `words` it is a guess."""
        self._made_of, self._words = (projection, keep), dict(words or ())
        tree, kinds = field_tree(projection.paths), dict(shape)
        self.is_complete = all(_is_settled(node, kinds) for node in tree.children.values())
        """Every row has every field, of one kind, so that there is nothing more to learn."""
        self._in_columns = words is not None and self.is_complete and bool(kinds)
        self.has_structs = False
        """Whether its nested maps are structs, which are fit only to be made into columns."""
        self.kinds: Kinds = {}
        fields: list[Any] = []
        keys = {}
        for name, slot in projection.slots.items():
            node = tree.children[name]
            if keep is not None and not keep(name):
                keys[slot] = f"\uffff{slot}"  # The slot stays empty, and the field is skipped like any other.
                fields.append((slot, type(None), MISSING))
            else:
                keys[slot] = name
                value_type = self._type(node, kinds)
                fields.append((slot, value_type) if node.path in kinds else (slot, value_type, MISSING))
        self.shape: Shape = frozenset(self.kinds.items())
        attributes = {
            path: ".".join([projection.slots[str(path[0])], *map(_nested_slot, path[1:])])
            for path, kind in self.kinds.items()
            if self._in_columns and kind in _TYPES
        }
        row_type = msgspec.defstruct("Row", fields, rename=keys, kw_only=True, gc=False)
        self.entry = EntryType(row_type, columns=attributes)

    def stricter(self, words: Words) -> Layout:
        return layout_of(*self._made_of, self.shape, words)

    def _type(self, node: Field, kinds: Kinds) -> Any:
        kind = kinds.get(node.path)
        if kind is not None:
            self.kinds[node.path] = kind
        if kind is Kind.STRING and node.path in self._words:
            return one_of(self._words[node.path])
        if kind in _TYPES:
            return _TYPES[kind]
        optional = {name for name, child in node.children.items() if child.path not in kinds}
        # An absent name with `_` may stand for a key with other punctuation, so no key can be left out.
        if not node.children or any("_" in name for name in optional):
            return clean_type()
        keys = {name: self._type(child, kinds) for name, child in node.children.items()}
        if self._in_columns:
            self.has_structs = True
            names = {_nested_slot(name): name for name in keys}
            return msgspec.defstruct("Nested", zip(names, keys.values(), strict=True), rename=names, gc=False)
        keys |= {name: NotRequired[keys[name]] for name in optional}
        pruned = TypedDict("pruned", keys)  # type: ignore[misc]
        return pruned | SCALAR | list[clean_type(1)] if len(optional) == len(keys) else pruned  # type: ignore[misc]


layout_of = lru_cache(maxsize=128)(Layout)
"""Making one takes milliseconds, and targets often have the same fields."""
