"""Regular expressions in Java's syntax, with a limit on the time that they take."""

from functools import lru_cache
from typing import Annotated, Any

from sidecar.functions.parameters import from_text


class LimitedRegex:
    def __init__(self, source: str) -> None:
        import regex

        try:
            self._compiled = regex.compile(source)
        except regex.error as error:
            raise ValueError(f"bad regular expression {source!r}: {error}") from None

    def fullmatch(self, text: str) -> Any:
        return self._compiled.fullmatch(text, timeout=0.1)


type Regex = Annotated[LimitedRegex, from_text(lru_cache(maxsize=256)(LimitedRegex))]
