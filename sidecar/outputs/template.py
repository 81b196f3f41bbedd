"""Text with placeholders for a row's tag, fields and time: paths, index names, message bodies."""

import re
from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import Any

from sidecar.outputs.clock import TimeFormat
from sidecar.values import Record, to_text

type Reader = Callable[[str, int, Record], Any]

_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_TAG_PART = re.compile(r"tag(?:_parts)?\[(-?\d+)\]")
_FIELD = re.compile(r"(?:record\.|\$\.)?([^\[\]]+)")
_ROW_TIME = TimeFormat("%Y-%m-%dT%H:%M:%S.%LZ")


def field_value(record: Record, name: str) -> Any:
    """The field of that name, or the nested one that a dotted name leads to; otherwise None."""
    if name in record:
        return record[name]
    value: Any = record
    for step in name.split("."):
        value = value.get(step) if type(value) is dict else None
    return value


class Template:
    """Fills in `${tag}`, `${tag[N]}`, `${record.NAME}` or `${NAME}`, `${record}`, `${time}` and strftime.

    `escape` sees every value that a sender could have chosen, and a missing one as empty text.
    """

    def __init__(
        self,
        text: str,
        *,
        escape: Callable[[str], str] = str,
        strftime: bool = True,
        zone: tzinfo | None = UTC,
    ) -> None:
        pieces = _PLACEHOLDER.split(text)
        literals, names = pieces[::2], [name.strip() for name in pieces[1::2]]
        if any("${" in literal for literal in literals):
            raise ValueError('a placeholder starts with "${" and has no closing "}"')
        self._escape = escape
        self._readers = [_reader(name) for name in names]
        self._literals = [
            TimeFormat(part if strftime else part.replace("%", "%%"), zone) for part in literals
        ]
        self.reads_time = any(literal.directives for literal in self._literals)
        """Whether it has strftime placeholders."""
        self.reads_data = bool(names)
        self.reads_record = any(name != "tag" and not _TAG_PART.fullmatch(name) for name in names)
        """If not, rows of one tag and time all give the same text."""
        self._is_one_placeholder = literals == ["", ""]

    def render(self, tag: str, nanoseconds: int, record: Record) -> str:
        text = self._literals[0](nanoseconds)
        for read, literal in zip(self._readers, self._literals[1:], strict=True):
            text += self._escape(to_text(read(tag, nanoseconds, record)) or "") + literal(nanoseconds)
        return text

    def value(self, tag: str, nanoseconds: int, record: Record) -> Any:
        """Like `render`, but a lone placeholder keeps its value's type."""
        if self._is_one_placeholder and type(value := self._readers[0](tag, nanoseconds, record)) is not str:
            return value
        return self.render(tag, nanoseconds, record)

    def period(self, nanoseconds: int) -> list[str]:
        """Equal for two times exactly when the strftime placeholders cannot tell them apart."""
        return [literal(nanoseconds) for literal in self._literals]


def _reader(name: str) -> Reader:
    if name == "tag":
        return lambda tag, nanoseconds, record: tag
    if name == "time":
        return lambda tag, nanoseconds, record: _ROW_TIME(nanoseconds)
    if name == "record":
        return lambda tag, nanoseconds, record: record
    if part := _TAG_PART.fullmatch(name):
        return lambda tag, nanoseconds, record: _tag_part(tag, int(part[1]))
    if field := _FIELD.fullmatch(name):
        return lambda tag, nanoseconds, record: field_value(record, field[1])
    raise ValueError(f'"${{{name}}}" is not a placeholder such as ${{tag}}, ${{tag[0]}} or ${{record.name}}')


def _tag_part(tag: str, position: int) -> str | None:
    parts = tag.split(".")
    return parts[position] if -len(parts) <= position < len(parts) else None
