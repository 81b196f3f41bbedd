"""fluentd's `<match>` patterns."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, product

from sidecar import counters

_TOKEN = re.compile(r"\\.|\.?\*\*\.?|.", re.DOTALL)
_MOST_ALTERNATIVES = 1024
_MOST_WITNESSES = 4096
_REGEX_SECONDS = 0.05

UNKNOWN = "\0"
"""Stands for text that no pattern spells out, so that only a wildcard matches it."""

type _Glob = tuple[str, ...]
"""The tokens of one alternative: `**` with the dots around it, `*`, or a character, perhaps escaped."""


class TagPattern:
    """Raises ValueError for a malformed pattern."""

    def __init__(self, text: str) -> None:
        words = text.split()
        if not words:
            raise ValueError("the pattern is empty")
        self.text = text
        self._regexes = {word: _regex_matcher(word[1:-1]) for word in words if _is_regex(word)}
        self._globs = [glob for word in words if not _is_regex(word) for glob in _alternatives(word)]
        self._glob_matcher = re.compile("|".join(map(_translate, self._globs)) or "(?!)", re.DOTALL).fullmatch

    @property
    def globs(self) -> list[str]:
        """The alternatives, with braces expanded and without the regular expressions."""
        return list(map("".join, self._globs))

    def matches(self, tag: str) -> bool:
        if self._glob_matcher(tag):
            return True
        return bool(self._regexes) and any(matches(tag) for matches in self._regexes.values())

    def may_match_after(self, prefix: str) -> bool:
        """False only if no tag that starts with `prefix` matches."""
        starts = (glob.partition("*")[0].replace("\\", "").rstrip(".") for glob in self.globs)
        return bool(self._regexes) or any(s.startswith(prefix) or prefix.startswith(s) for s in starts)

    def hidden_by(self, earlier: Sequence[TagPattern]) -> list[int]:
        """Which of `earlier` together take every tag that this matches. Empty if some tag gets past."""
        deepest = max((glob.count(".") for other in earlier for glob in other.globs), default=0) + 2
        takers: set[int | None] = set()
        for word in self._regexes:
            takers.add(next((i for i, other in enumerate(earlier) if other._covers_regex(word)), None))
        witnesses = (tag for glob in self._globs for tag in _witnesses(glob, deepest))
        for number, tag in enumerate(filter(self._glob_matcher, witnesses)):
            takers.add(next((i for i, other in enumerate(earlier) if other._glob_matcher(tag)), None))
            if None in takers or number > _MOST_WITNESSES:
                return []
        return [] if None in takers else sorted(index for index in takers if index is not None)

    def _covers_regex(self, word: str) -> bool:
        return word in self._regexes or ("**",) in self._globs


tag_pattern = lru_cache(maxsize=4096)(TagPattern)


def _is_regex(word: str) -> bool:
    if word.startswith("/") and not (len(word) > 1 and word.endswith("/")):
        raise ValueError(f"the regular expression {word} lacks its closing /; write a space as \\s")
    return word.startswith("/")


def _regex_matcher(source: str) -> Callable[[str], bool]:
    import regex  # reads Ruby's syntax and has a timeout, but is slow to import

    try:
        compiled = regex.compile(source)
    except regex.error as error:
        raise ValueError(f"/{source}/ is not a regular expression: {error}") from None

    def matches(tag: str) -> bool:
        try:
            return compiled.fullmatch(tag, timeout=_REGEX_SECONDS) is not None
        except TimeoutError:
            counters.count("pattern_timeouts", pattern=f"/{source}/")
            return False

    return matches


def _alternatives(word: str) -> list[_Glob]:
    """Expand the braces."""
    if word.endswith("."):
        raise ValueError(f'{word} ends in a dot; did you mean "{word}**"?')
    enclosing: list[tuple[list[_Glob], list[_Glob]]] = []
    current: list[_Glob] = [()]
    for token in _TOKEN.findall(word):
        if token == "{":
            enclosing.append((current, []))
            current = [()]
        elif token not in (",", "}"):
            current = [(*glob, token) for glob in current]
        elif not enclosing:
            raise ValueError(f'"{token}" stands outside braces in {word}; spaces separate patterns')
        elif token == ",":
            enclosing[-1][1].extend(current)
            current = [()]
        else:
            heads, choices = enclosing.pop()
            expanded = (head + tail for head, tail in product(heads, choices + current))
            current = list(islice(expanded, _MOST_ALTERNATIVES + 1))
            if len(current) > _MOST_ALTERNATIVES:
                raise ValueError(f"{word} has more than {_MOST_ALTERNATIVES} alternatives")
    if enclosing:
        raise ValueError(f'{word} lacks a closing "}}"; a space inside braces ends the pattern')
    return current


_WILDCARDS = {"*": r"[^.]*", "**": ".*", ".**": r"(?![^.]).*", "**.": r"(?:.*\.|\A)", ".**.": r"(?![^.]).*\."}


def _translate(glob: _Glob) -> str:
    return "".join(_WILDCARDS.get(token) or re.escape(token[-1]) for token in glob)


def _witnesses(glob: _Glob, deepest: int) -> Iterator[str]:
    """The most general tags that a glob stands for, with up to `deepest` parts for each `**`."""
    runs = [".".join([UNKNOWN] * parts) for parts in range(1, deepest + 1)]

    def choices(token: str) -> list[str]:
        if "**" not in token:
            return [UNKNOWN if token == "*" else token[-1]]
        return [token.replace("**", run) for run in runs] + ["." if token == ".**." else ""]

    return map("".join, product(*map(choices, glob)))
