"""Reference tables, and their indexes."""

from collections.abc import Callable, Hashable
from weakref import WeakKeyDictionary

from sidecar.values import Record

type KeyOf = Callable[[Record], Hashable]
type Index = dict[Hashable, list[Record]]


class Tables:
    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = {}
        self._indexes: dict[str, WeakKeyDictionary[KeyOf, Index]] = {}

    def load(self, name: str, records: list[Record]) -> None:
        self._records[name] = records
        self._indexes.pop(name, None)

    def index(self, name: str, key_of: KeyOf) -> Index:
        indexes = self._indexes.setdefault(name, WeakKeyDictionary())
        if key_of not in indexes:
            index = indexes[key_of] = {}
            for record in self._records.get(name, ()):
                index.setdefault(key_of(record), []).append(record)
            index.pop(None, None)
        return indexes[key_of]
