"""The rows of a steady stream, kept as a list for each field: quicker to journal, to read and to free."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from sidecar.values import Record

type Path = tuple[str | int, ...]
"""A top-level key, then nested keys and array indexes."""


class Columns(msgspec.Struct, gc=False):
    lists: dict[Path, list[Any]]
    """At least one, all of the same length. Every value is a string, a number or a boolean."""

    def __len__(self) -> int:
        return len(next(iter(self.lists.values())))

    def records(self) -> list[Record]:
        records: list[Record] = [{} for _ in range(len(self))]
        for (*parents, name), values in self.lists.items():
            places: list[Any] = records
            for parent in parents:
                places = [place.setdefault(parent, {}) for place in places]
            for place, value in zip(places, values, strict=True):
                place[name] = value
        return records


def column_reader(attributes: Mapping[Path, str], item: str) -> Callable[[Iterable[Any]], Columns]:
    """A function that fills every column in one pass over some items, each of which unpacks to `item`.

    `item` names the row `row`, and `attributes` lead from there. They are generated names, not users' text.
    """
    names = [f"c{index}" for index in range(len(attributes))]
    lines = [
        "def read(items):",
        *(f"    {name} = []" for name in names),
        f"    for {item} in items:",
        *(f"        {name}.append(row.{way})" for name, way in zip(names, attributes.values(), strict=True)),
        f"    return Columns(dict(zip(paths, [{', '.join(names)}])))",
    ]
    namespace: dict[str, Any] = {"Columns": Columns, "paths": list(attributes)}
    exec(compile("\n".join(lines), "<columns>", "exec"), namespace)
    return namespace["read"]  # type: ignore[no-any-return]
