"""What a reader is asked for, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sidecar.files.lines import OnFault
from sidecar.files.opening import FileError
from sidecar.language.plan import BOX
from sidecar.records.batch import Shape
from sidecar.records.projection import Projection
from sidecar.values import Record


@dataclass(frozen=True)
class Reading:
    name: str
    """The file, as messages call it."""
    projection: Projection
    on_fault: OnFault
    on_note: Callable[[str], None] = lambda _: None
    header: bool | None = None
    """Whether CSV starts with its columns' names. None leaves that to `names` and the first rows."""
    names: frozenset[str] = frozenset()
    """The fields that the query may mean in this file."""
    joined: bool = False
    """Some of `names` may be another file's."""
    is_table: bool = False
    """Queries that are not yet known will read it by name."""
    boxes: bool = False
    """A JSON value that is no object is a row too, as in Jaql."""

    def error(self, line: int, cause: str) -> FileError:
        return FileError(f"{self.name}:{line}: {cause}")

    def record(self, value: Any) -> Record:
        if type(value) is dict:
            return value
        if not self.boxes:
            raise ValueError("this is not a JSON object")
        return {BOX: value}


@dataclass(slots=True)
class Rows:
    rows: list[Any]
    """Laid out by the reading's projection."""
    times: list[int] | None = None
    """Only fluentd's lines have times and tags."""
    tags: list[str] | None = None
    shape: Shape = frozenset()
    """As much of it as reading has proved."""
