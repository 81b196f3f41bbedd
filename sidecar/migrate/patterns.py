"""Set arithmetic on tag patterns. A pattern is its text, and the empty text matches nothing."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from sidecar.migrate.options import Unconvertible
from sidecar.routing.patterns import tag_pattern

EVERYTHING = "**"
_MOST_ALTERNATIVES = 256

type _Parts = tuple[str, ...]


def union(patterns: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(word for pattern in patterns for word in pattern.split()))


def covered(pattern: str, by: Sequence[str]) -> bool:
    """Whether each of its tags matches one of the others."""
    return not pattern or bool(tag_pattern(pattern).hidden_by([tag_pattern(other) for other in by if other]))


def is_literal(pattern: str) -> bool:
    return not set(pattern) & set("*{/\\ ")


def alternatives(pattern: str) -> list[str]:
    """Without braces or spaces."""
    if any(word.startswith("/") for word in pattern.split()):
        raise Unconvertible(f"the tags that {pattern} matches cannot be worked out")
    try:
        return tag_pattern(pattern).globs
    except ValueError as error:
        raise Unconvertible(str(error)) from None


def _as_parts(pattern: str) -> Iterator[_Parts]:
    """With each `**` a part of its own."""
    for glob in alternatives(pattern):
        parts = tuple(glob.split("."))
        mixed = next((part for part in parts if "**" in part and part != "**"), None)
        if mixed is None:
            yield parts
        else:
            before, _, after = mixed.partition("**")
            spellings = [f"{before}*.**"] if not after else [f"{before}*{after}", f"{before}*.**.*{after}"]
            for spelling in spellings:
                yield from _as_parts(".".join(spelling if part is mixed else part for part in parts))


def _common_part(a: str, b: str) -> str | None:
    if fnmatchcase(b, a) or fnmatchcase(a, b):
        return b if fnmatchcase(b, a) else a
    heads, tails = (a.split("*")[0], b.split("*")[0]), (a.split("*")[-1], b.split("*")[-1])
    if "*" in a and "*" in b and max(heads, key=len).startswith(min(heads, key=len)):  # noqa: SIM102
        if max(tails, key=len).endswith(min(tails, key=len)):
            raise Unconvertible(f"the tags that both {a} and {b} match cannot be worked out")
    return None


def _common(a: _Parts, b: _Parts) -> Iterator[_Parts]:
    if a == ("**",) or b == ("**",) or not a + b:
        yield b if a == ("**",) else a
    elif a[:1] == b[:1] == ("**",):
        yield from (("**", *rest) for pair in ((a[1:], b), (a, b[1:])) for rest in _common(*pair))
    elif b[:1] == ("**",):
        yield from _common(b, a)
    elif a[:1] == ("**",):
        yield from _common(a[1:], b)
        if b:
            yield from ((b[0], *rest) for rest in _common(a, b[1:]))
    elif a and b and (part := _common_part(a[0], b[0])) is not None:
        yield from ((part, *rest) for rest in _common(a[1:], b[1:]))


def _text(parts: _Parts) -> str:
    return ".".join(part for index, part in enumerate(parts) if parts[index : index + 2] != ("**", "**"))


def intersection(a: str, b: str) -> str:
    """Raises Unconvertible where no pattern could say it."""
    for narrow, wide in ((b, a), (a, b)):
        if covered(narrow, [wide]):
            return narrow
    for literal, other in ((a, b), (b, a)):
        if is_literal(literal):
            return literal if tag_pattern(other).matches(literal) else ""
    common = (_text(parts) for x in _as_parts(a) for y in _as_parts(b) for parts in _common(x, y))
    found = list(islice(common, _MOST_ALTERNATIVES + 1))
    if len(found) > _MOST_ALTERNATIVES:
        raise Unconvertible(f"{a} and {b} overlap in too many ways")
    return union(found)


def within(a: str, b: str) -> str:
    """The intersection, or all of `a` where that cannot be worked out."""
    try:
        return intersection(a, b)
    except Unconvertible:
        return a


def without_prefix(pattern: str, prefix: str | None) -> str:
    """At least the tags that are left once `prefix.` is removed from those that have it."""
    if not prefix:
        return pattern
    try:
        starting = alternatives(having) if (having := intersection(pattern, f"{prefix}.**")) else []
    except Unconvertible:
        return EVERYTHING
    stripped = [glob.removeprefix(f"{prefix}.") for glob in starting]
    return union([*stripped, "" if covered(pattern, [f"{prefix}.**"]) else pattern])


def surrounded(before: str, pattern: str, after: str = "") -> str:
    """At least its tags, with fixed text around each."""
    return union(before + (EVERYTHING if word.startswith("/") else word) + after for word in pattern.split())
