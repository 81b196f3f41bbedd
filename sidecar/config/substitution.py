"""`${env:NAME}`, `${env:NAME:-default}` and `${file:PATH}` in values."""

import os
import re
from pathlib import Path

_REFERENCE = re.compile(r"(\$?)\$\{(env|file):((?:[^{}]|\{[^{}]*\})*)\}")
_SHORTEST_HIDDEN = 4


class Unavailable(ValueError):
    """The config may be right, and this machine just lacks the value."""


def literally(text: str) -> str:
    """What to write in a config for it to be read as `text`."""
    return _REFERENCE.sub(lambda found: "$" + found[0], text)


class Substitutions:
    def __init__(self, base_dir: Path) -> None:
        self._base_dir = base_dir
        self._shown_as: dict[str, str] = {}

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(self._replace, text) if "${" in text else text

    def _replace(self, found: re.Match[str]) -> str:
        escaped, source, name = found.groups()
        if escaped:
            return found[0][1:]
        value = self._from_environment(name) if source == "env" else self._from_file(name)
        self.conceal(value, found[0])
        return value

    def _from_environment(self, reference: str) -> str:
        name, has_default, default = reference.partition(":-")
        if has_default:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise Unavailable(f"the environment variable {name} is not set")
        return os.environ[name]

    def _from_file(self, name: str) -> str:
        try:
            return (self._base_dir / self.expand(name)).read_text("utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise Unavailable(f"cannot read {name}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise Unavailable(f"{name} is not UTF-8 text") from None

    def conceal(self, value: str, shown_as: str) -> None:
        if len(value) >= _SHORTEST_HIDDEN:
            self._shown_as.setdefault(value.lower(), shown_as)

    def hide(self, message: str) -> str:
        """Put the references back where a message quotes their values."""
        if not self._shown_as:
            return message
        values = "|".join(map(re.escape, sorted(self._shown_as, key=len, reverse=True)))
        return re.sub(values, lambda found: self._shown_as.get(found[0].lower(), "..."), message, flags=re.I)
