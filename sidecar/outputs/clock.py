"""Writing a row's time with fluentd's strftime patterns."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from sidecar.outputs.entries import NANOSECONDS

ISO_SECONDS = "%Y-%m-%dT%H:%M:%S%:z"
_DIRECTIVE = re.compile(r"%(?:[1-9]?N|:z|[-_^]?[a-zA-Z]|%)")
_KNOWN = frozenset("aAbBcCdDeFgGhHIjklLmMnNpPrRsStTuUVwWxXyYzZ%")


class TimeFormat:
    """strftime, with Ruby's `%L` (milliseconds), `%3N` to `%9N` and `%s`. No zone means the local one."""

    def __init__(self, pattern: str, zone: tzinfo | None = UTC) -> None:
        self._pattern = pattern
        self._zone = zone
        self.directives = [found for found in _DIRECTIVE.findall(pattern) if found != "%%"]
        for directive in self.directives:
            if directive[-1] not in _KNOWN:
                raise ValueError(f'"{directive}" is not a time placeholder; write %% for a percent sign')
        self.has_fraction = any(directive[-1] in "LN" for directive in self.directives)
        self._pieces_at = lru_cache(maxsize=256)(self._pieces)

    def __call__(self, nanoseconds: int) -> str:
        second, fraction = divmod(nanoseconds, NANOSECONDS)
        pieces = self._pieces_at(second)
        if not self.has_fraction:
            return pieces[0]
        digits = f"{fraction:09}"
        return pieces[0] + "".join([digits[: int(piece[0])] + piece[1:] for piece in pieces[1:]])

    def _pieces(self, second: int) -> list[str]:
        """The text of a whole second, cut where a fraction goes. Later pieces start with its width."""

        def translate(found: re.Match[str]) -> str:
            match found[0][-1]:
                case "s":
                    return str(second)
                case "L":
                    return "\x013"
                case "N":
                    return "\x01" + (found[0][1:-1].strip("-_^") or "9")
            return found[0]

        moment = datetime.fromtimestamp(second, UTC).astimezone(self._zone)
        return moment.strftime(_DIRECTIVE.sub(translate, self._pattern)).split("\x01")
