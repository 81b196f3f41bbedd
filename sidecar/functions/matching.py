"""LIKE and regular expressions."""

import re
from functools import lru_cache

from sidecar.functions.regexes import Regex
from sidecar.functions.table import built_in


@lru_cache(maxsize=256)
def _like_pattern(pattern: str, escape: str) -> re.Pattern[str]:
    segments = [""]
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            segments[-1] += re.escape(next(characters, escape))
        elif character == "%":
            segments.append("")
        else:
            segments[-1] += "." if character == "_" else re.escape(character)
    first, *rest = segments
    # The earliest place for each inner segment is always right, so the match never goes back over one.
    inner = "".join(f"(?>.*?{segment})" for segment in rest[:-1])
    return re.compile(first + inner + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


@built_in("like")
def like(text: str, pattern: str, escape: str = "\\") -> bool:
    """`text LIKE pattern`: `%` stands for any characters and `_` for one."""
    return _like_pattern(pattern, escape).fullmatch(text) is not None


@built_in("regexp", ".matches")
def regexp(text: str, regex: Regex) -> bool:
    """Whether the whole text matches, as in `text REGEXP regex`."""
    return regex.fullmatch(text) is not None
