"""A plugin's options, read so that none is passed over unseen."""

import json
import re
from collections.abc import Collection
from typing import Any, get_origin

import msgspec

from sidecar.config.section import seconds
from sidecar.migrate.reader import RUBY, Element

_COMMON = re.compile(r"@?(type|id|log_level|label)|ignore_error")
_BUFFERING = re.compile(
    r"buffer_\w+|flush_\w+|retry_\w+|try_flush_interval|queued_chunk\w+|num_threads|max_retry_wait"
    r"|disable_retry_limit|slow_flush_log_threshold|secondary_limit|<buffer>|<secondary>|<storage>"
)
_PART_OF_A_TAG = re.compile(r"\w*tag_(prefix|suffix)|(input_tag_)?(add|remove)_prefix|target_string")
_FLAGS = {"true": True, "yes": True, "": True, "false": False, "no": False}


class Unconvertible(Exception):
    """The message says why, and quotes no value that could be a secret."""


class Options:
    def __init__(self, element: Element) -> None:
        self.element = element
        self._read: set[str] = set()
        self._sections: list[Options] = []

    def __contains__(self, key: str) -> bool:
        return key in self.element.values

    def text[T](self, key: str, default: T) -> str | T:
        """May hold `${env:...}`."""
        self._read.add(key)
        value = self.element.values.get(key)
        if value is not None and RUBY in value:
            raise Unconvertible(f"{key} is computed by Ruby")
        return default if value is None else value

    def fixed[T](self, key: str, default: T) -> str | T:
        """For a value that the conversion itself depends on."""
        value = self.text(key, default)
        if isinstance(value, str) and "${env:" in value:
            raise Unconvertible(f"{key} comes from the environment")
        if _PART_OF_A_TAG.fullmatch(key) and re.search(r"[{},*/\s]|\\(?!\.)", str(value or "")):
            raise Unconvertible(f"{key} is not a plain tag")
        return value

    def required(self, key: str) -> str:
        if value := self.fixed(key, ""):
            return value
        raise Unconvertible(f"{key} is missing")

    def choice(self, key: str, *choices: str) -> str:
        """The first is the default."""
        value = self.fixed(key, choices[0])
        if value not in choices:
            raise Unconvertible(f"{key} is not {' or '.join(choices)}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        return _FLAGS[self.choice(key, *_FLAGS)] if key in self else default

    def seconds(self, key: str, default: float) -> float:
        try:
            return seconds(self.fixed(key, default))
        except ValueError as error:
            raise Unconvertible(f"{key}: {error}") from None

    def items(self, key: str) -> list[str]:
        value = self.text(key, "")
        items = self._json(key) if value.startswith("[") else value.split(",")
        return [text for item in items if (text := str(item).strip())]

    def numbered(self, prefix: str) -> list[tuple[str, str]]:
        """`pattern1 NAME REGEXP`, `pattern2 ...`, each cut at its first space."""
        keys = [key for number in range(1, 21) if (key := f"{prefix}{number}") in self]
        pairs = [self.required(key).split(None, 1) for key in keys]
        if any(len(pair) < 2 for pair in pairs):
            raise Unconvertible(f"each {prefix} needs a name and a regular expression")
        return [(name, rest) for name, rest in pairs]

    def _json(self, key: str) -> Any:
        try:
            return json.loads(self.text(key, ""))
        except ValueError, RecursionError:
            raise Unconvertible(f"{key} is not JSON") from None

    def shared_with(self, section: type[msgspec.Struct], but: Collection[str] = ()) -> dict[str, Any]:
        """The options that one of our sections has under the same name."""
        types = {field.name: field.type for field in msgspec.structs.fields(section) if field.name not in but}
        return {key: self._as(key, types[key]) for key in self.element.values if key in types}

    def _as(self, key: str, kind: Any) -> Any:
        value = self.text(key, "")
        if get_origin(kind) is tuple:
            return self.items(key)
        if get_origin(kind) is dict:
            return self._json(key)
        if kind is bool:
            return _FLAGS.get(value, value)
        if key in ("user", "username", "password"):  # Ruby reads an unset variable as empty
            return re.sub(r"(?<!\$)(\$\{env:\w+)\}", r"\1:-}", value)
        return int(value) if re.fullmatch(r"[1-9][0-9]{0,9}|0", value) else value

    def sections(self, *names: str) -> list[Options]:
        self._read.update(f"<{name}>" for name in names)
        found = [Options(child) for child in self.element.named(*names)]
        self._sections += found
        return found

    def section(self, name: str) -> Options:
        """The last of that name, or an empty one."""
        return (self.sections(name) or [Options(Element(name, "", self.element.place))])[-1]

    def skip(self, *keys: str) -> None:
        self._read.update(keys)

    def finish(self, needless: str = "(?!)") -> list[str]:
        """The unread options, all of which must be about buffering or match `needless`."""
        names = [*self.element.values, *(f"<{child.name}>" for child in self.element.children)]
        unread = [name for name in names if name not in self._read and not _COMMON.fullmatch(name)]
        if unknown := [
            name for name in unread if not (_BUFFERING.fullmatch(name) or re.fullmatch(needless, name))
        ]:
            raise Unconvertible(f"the sidecar has nothing for {', '.join(unknown)}")
        unread += [name for section in self._sections for name in section.finish(needless)]
        return list(dict.fromkeys(unread))
