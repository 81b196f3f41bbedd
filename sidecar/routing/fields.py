"""A route's `include` and `exclude`."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from sidecar.values import Record

type Keep = Callable[[str], bool]
"""Whether a top-level field passes."""

MARKS = ("_revision", "_retracted", "_incomplete")
"""Columns that say how to read a row, so nothing removes or renames them."""


def field_filter(include: Sequence[str], exclude: Sequence[str]) -> Keep | None:
    """A field passes if it is included and not excluded. None if every field does."""
    if not include and not exclude:
        return None
    included, excluded = _matcher(include or ["*"]), _matcher(exclude)

    @lru_cache(maxsize=4096)
    def keep(field: str) -> bool:
        return included(field) is not None and excluded(field) is None

    return keep


def _matcher(names: Sequence[str]) -> Callable[[str], object]:
    globs = (".*".join(map(re.escape, name.split("*"))) for name in names)
    return re.compile("|".join(globs) or "(?!)", re.DOTALL).fullmatch


def kept(records: Iterable[Record], keep: Keep | None, always: Sequence[str] = ()) -> list[Record]:
    if keep is None:
        return list(records)
    return [{key: value for key, value in record.items() if keep(key) or key in always} for record in records]
