"""Regular expressions in Java's syntax, with a limit on the time that they take.

Every match gets a short time, in proportion to its text. One that needs more is tried again on an
allowance that refills slowly. So a rare slow line is still answered, a stream of hopeless ones is
given up on quickly, and the ordinary lines among them are not affected.
"""

import logging
import re
from collections.abc import Callable
from functools import lru_cache
from time import monotonic, thread_time
from typing import Annotated, Any

from sidecar import counters
from sidecar.functions.parameters import check_growth, from_text

SHORT_TIME, SHORT_TIME_PER_CHARACTER = 200e-6, 0.5e-6
FREE_MULTIPLE = 10
"""A match that ends within this many times its short time uses no allowance."""

_log = logging.getLogger("sidecar")
_REPLACEMENT_PART = re.compile(r"\\(.)|\$(\d+)|\$\{(\w+)\}|([^\\$]+)|.", re.DOTALL)


class _Allowance:
    def __init__(self, seconds: float, share_of_clock: float) -> None:
        self._most = self._left = seconds
        self._share, self._read_at = share_of_clock, monotonic()

    def left(self) -> float:
        now = monotonic()
        self._left = min(self._most, self._left + (now - self._read_at) * self._share)
        self._read_at = now
        return self._left

    def spend(self, seconds: float) -> None:
        self._left -= seconds


_shared_allowance = _Allowance(1.0, 0.1)  # patterns that come from records are new each time


class LimitedRegex:
    """Its methods raise TimeoutError when they run out of time."""

    def __init__(self, source: str) -> None:
        import regex

        from sidecar.functions.java_regex import translate

        try:
            self._compiled = regex.compile(translate(source), regex.V1, cache_pattern=False)
        except (regex.error, ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)  # without its position, which is in the translation
            raise ValueError(f"bad regular expression {source!r:.200}: {reason}") from None
        self._source, self._allowance = source, _Allowance(0.25, 0.02)

    def fullmatch(self, text: str) -> Any:
        return self._limited(self._compiled.fullmatch, text)

    def search(self, text: str) -> Any:
        return self._limited(self._compiled.search, text)

    def matches(self, text: str) -> list[Any]:
        return self._limited(lambda text, timeout: list(self._compiled.finditer(text, timeout=timeout)), text)

    def group_number(self, group: int | str) -> int:
        number = group if type(group) is int else self._compiled.groupindex.get(str(group), -1)
        if not 0 <= number <= self._compiled.groups:
            raise ValueError(f"the regular expression has no group {group}")
        return number

    @property
    def group_count(self) -> int:
        return self._compiled.groups

    def replace(self, text: str, replacement: str, first_only: bool = False) -> str:
        """Replace matches as Java does: `$1` and `${name}` are groups, and a backslash quotes."""
        template = _template(self, replacement)
        pieces, end, length = [], 0, 0
        for found in filter(None, [self.search(text)]) if first_only else self.matches(text):
            pieces.append(text[end : found.start()])
            for part in template:
                pieces.append(part if isinstance(part, str) else found[part] or "")
                length += len(pieces[-1])
            check_growth(text, length)
            end = found.end()
        return "".join(pieces) + text[end:]

    def _limited[T](self, operation: Callable[..., T], text: str) -> T:
        try:
            return self._within_allowance(operation, text)
        except TimeoutError:
            counters.count("regex_timeouts")
            message = "the regular expression %.200r ran out of time on %d characters, and gave NULL"
            _log.warning(message, self._source, len(text), extra={"rate_key": "regex_timeout"})
            raise

    def _within_allowance[T](self, operation: Callable[..., T], text: str) -> T:
        short_time = SHORT_TIME + SHORT_TIME_PER_CHARACTER * len(text)
        try:
            return operation(text, timeout=short_time)
        except TimeoutError:
            spare = min(self._allowance.left(), _shared_allowance.left())
            if spare < 0.05:
                raise
        free_time, started = FREE_MULTIPLE * short_time, thread_time()
        try:
            return operation(text, timeout=free_time + spare)
        finally:
            if (taken := thread_time() - started) > free_time:
                self._allowance.spend(taken)
                _shared_allowance.spend(taken)


@lru_cache(maxsize=256)
def _template(regex: LimitedRegex, replacement: str) -> list[str | int]:
    parts: list[str | int] = []
    for quoted, digits, name, plain in _REPLACEMENT_PART.findall(replacement):
        if digits:
            used = len(digits)
            while used > 1 and int(digits[:used]) > regex.group_count:  # `$10` may be `$1` and a zero
                used -= 1
            parts += [regex.group_number(int(digits[:used])), digits[used:]]
        elif name:
            parts.append(regex.group_number(name))
        elif quoted or plain:
            parts.append(quoted or plain)
        else:
            raise ValueError(f"bad replacement {replacement!r:.200}: put a backslash before a plain $ or \\")
    return parts


compile_regex = lru_cache(maxsize=256)(LimitedRegex)
type Regex = Annotated[LimitedRegex, from_text(compile_regex)]
