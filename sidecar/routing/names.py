"""Target names and result tags, and the `${...}` placeholders that they may hold."""

import re
from collections.abc import Collection

from sidecar.records.batch import Path
from sidecar.records.projection import dig, lookup
from sidecar.suggest import did_you_mean
from sidecar.values import MISSING, Record, to_text

_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_TAG_PART = re.compile(r"tag\[(-?\d+)\]")
_NOT_IN_TARGETS = re.compile(r"[^A-Za-z0-9_]")
_LONGEST_VALUE = 200


def escape_target(name: str) -> str:
    """As fluent-plugin-norikra does, so that queries keep their FROM clauses."""
    name = _NOT_IN_TARGETS.sub("_", name)
    if not name[:1].isalpha():
        name = "Fluentd" + name
    return name + "Generated" if name.endswith("_") or name == "Fluentd" else name


def check_target(name: str) -> None:
    if not name.isidentifier():
        hint = escape_target(name)
        raise ValueError(f'"{name}" is not a target name: use letters, digits and _, as in "{hint}"')


class NameTemplate:
    """Raises ValueError for a placeholder other than `${record.field}` and those `allowed`."""

    def __init__(self, text: str, allowed: Collection[str] = ()) -> None:
        self.text = text
        names = _PLACEHOLDER.findall(text)
        self.fields = [name.removeprefix("record.") for name in names if name.startswith("record.")]
        self.is_fixed = not names
        self.reads_tag = len(names) > len(self.fields)
        if "${" in _PLACEHOLDER.sub("", text):
            raise ValueError(f'a placeholder in "{text}" lacks its closing }}')
        for name in names:
            if not re.fullmatch(r"record\..+", name) and _TAG_PART.sub("tag", name) not in allowed:
                hint = did_you_mean(name, allowed) or f"; a field is written ${{record.{name}}}"
                raise ValueError(f"unknown placeholder ${{{name}}}{hint}")

    @property
    def prefix(self) -> str:
        return self.text.partition("${")[0]

    def with_each(self, filler: str) -> str:
        return _PLACEHOLDER.sub(lambda _: filler, self.text)

    def values(self, record: Record) -> tuple[str | None, ...]:
        """What `fill` needs of a record."""
        return tuple([_field_text(record, field) for field in self.fields])

    def fill(self, tag: str = "", values: tuple[str | None, ...] = ()) -> str:
        """What is absent reads as NULL, as in fluent-plugin-norikra."""
        remaining = iter(values)

        def replace(placeholder: re.Match[str]) -> str:
            if placeholder[1] == "tag":
                return tag
            if part := _TAG_PART.fullmatch(placeholder[1]):
                parts, index = tag.split("."), int(part[1])
                return parts[index] if -len(parts) <= index < len(parts) else "NULL"
            return next(remaining) or "NULL"

        return _PLACEHOLDER.sub(replace, self.text)


def _field_text(record: Record, field: str) -> str | None:
    value = lookup(record, field)
    if value is MISSING:
        steps: Path = tuple(field.split("."))
        value = dig(record, steps)
    text = None if value is MISSING else to_text(value)
    return text[:_LONGEST_VALUE] if text else None
