"""Renaming the keys that an index would refuse.

An index reads `user.name` as `name` inside the object `user`, which clashes with a plain `user`.
"""

from functools import lru_cache
from typing import Any

from sidecar.plugin import Record

_DEEPEST_MAPPING = 20
_MOST_REMEMBERED_KEYS = 256
_RESERVED = frozenset(
    [
        "_data_stream_timestamp",
        "_doc_count",
        "_feature",
        "_field_names",
        "_id",
        "_ignored",
        "_ignored_source",
        "_index",
        "_index_mode",
        "_inference_fields",
        "_nested_path",
        "_primary_term",
        "_routing",
        "_seq_no",
        "_source",
        "_tier",
        "_tsid",
        "_type",
        "_version",
    ]
)


def indexable(record: Record, keep_dots: bool, is_top: bool = True) -> Record:
    """With `keep_dots`, only the dots that clash within this record are replaced. May change `record`."""
    nested = tuple([key for key, value in record.items() if type(value) in (dict, list)])
    for key in nested:
        record[key] = _indexable_value(record[key], keep_dots)
    objects = nested and tuple([key for key in nested if type(record[key]) is dict])
    find_names = _remembered_names if len(record) <= _MOST_REMEMBERED_KEYS else _names
    names = find_names(tuple(record), objects, keep_dots, is_top)
    return dict(zip(names, record.values(), strict=True)) if names else record


def _indexable_value(value: Any, keep_dots: bool) -> Any:
    if type(value) is list:
        return [_indexable_value(item, keep_dots) for item in value]
    return indexable(value, keep_dots, is_top=False) if type(value) is dict else value


def _names(
    keys: tuple[str, ...], objects: tuple[str, ...], keep_dots: bool, is_top: bool
) -> list[str] | None:
    """None if every key can stay."""
    taken = set(keys)
    plain = taken.difference(objects)
    names = []
    for key in keys:
        name = key
        if not key.strip():
            name = "_"
        elif "." in key and (not keep_dots or _clashes(key, plain)):
            name = key.replace(".", "_")
        if is_top and name in _RESERVED:
            name += "_"
        if name != key:
            while name in taken:
                name += "_"
            taken.add(name)
        names.append(name)
    return names if tuple(names) != keys else None


_remembered_names = lru_cache(maxsize=256)(_names)


def _clashes(key: str, plain: set[str]) -> bool:
    steps = key.split(".")
    if len(steps) > _DEEPEST_MAPPING or not all(step.strip() for step in steps):
        return True
    return any(".".join(steps[:length]) in plain for length in range(1, len(steps)))
