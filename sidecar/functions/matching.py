"""LIKE and regular expressions."""

import re
from functools import lru_cache

from sidecar.functions.regexes import Regex
from sidecar.functions.table import built_in
from sidecar.values import Number, to_text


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


@built_in("ilike")
def ilike(text: str, pattern: str, escape: str = "\\") -> bool:
    """LIKE, ignoring case."""
    return like(text.lower(), pattern.lower(), escape.lower())


@built_in("regexp", "regexp_matches", ".matches")
def regexp(text: str, regex: Regex) -> bool:
    """Whether the whole text matches, as in `text REGEXP regex`."""
    return regex.fullmatch(text) is not None


@built_in("Pattern.matches")
def pattern_matches(regex: Regex, text: str) -> bool:
    """Whether the whole text matches."""
    return regexp(text, regex)


@built_in("regexp_like")
def regexp_like(text: str, regex: Regex) -> bool:
    """Whether any part of the text matches."""
    return regex.search(text) is not None


@built_in("first_match")
def first_match(text: str | Number, regex: Regex, *others: Regex) -> int:
    """Which of the expressions is the first to match any part of the value's text, from 1; or 0."""
    found = (number for number, each in enumerate((regex, *others), 1) if each.search(str(to_text(text))))
    return next(found, 0)


@built_in("regexmatch")
def regexmatch(text: str, regex: Regex) -> int:
    """Where the first match starts, from 1; or 0."""
    return found.start() + 1 if (found := regex.search(text)) else 0


@built_in("regexp_extract", probe="")
def regexp_extract(text: str, regex: Regex, group: int | str = 0) -> str | None:
    """The first match, or its group of that number or name. NULL if nothing matches."""
    number = regex.group_number(group)
    return found[number] if (found := regex.search(text)) else None


@built_in("regexp_extract_all", probe="")
def regexp_extract_all(text: str, regex: Regex, group: int | str = 0) -> list[str | None]:
    """The same for every match, as an array."""
    number = regex.group_number(group)
    return [found[number] for found in regex.matches(text)]


@built_in("regexp_replace", ".replaceAll", probe="")
def replace_all(text: str, regex: Regex, replacement: str) -> str:
    """Replaces every match. `$1` and `${name}` stand for groups."""
    return regex.replace(text, replacement)


@built_in(".replaceFirst", probe="")
def replace_first(text: str, regex: Regex, replacement: str) -> str:
    """Replaces the first match."""
    return regex.replace(text, replacement, first_only=True)


@built_in(".split")
def split(text: str, regex: Regex, limit: int = 0) -> list[str]:
    """The parts between matches, at most `limit` of them. Without a limit, trailing empty ones go."""
    matches = [found for found in regex.matches(text) if found.end()]
    if not matches:
        return [text]
    parts, start = [], 0
    for found in matches[: limit - 1] if limit > 0 else matches:
        parts.append(text[start : found.start()])
        start = found.end()
    parts.append(text[start:])
    while limit == 0 and parts and not parts[-1]:
        parts.pop()
    return parts


@built_in("Pattern.quote")
def quote(text: str) -> str:
    """A regular expression that matches just this text."""
    return "\\Q" + text.replace("\\E", "\\E\\\\E\\Q") + "\\E"
