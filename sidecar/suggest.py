"""The nearest valid word, for error messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    close = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    found = nearest(word, candidates)
    return f'; did you mean "{found}"?' if found else ""
