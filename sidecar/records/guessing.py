"""Guesses a row type that is stricter, and so quicker, than the layout in use.

Where a field holds one of a few strings, the decoder can hand out the same objects every time, already
hashed. Where every field is always there, nested maps can be structs, and the rows become columns. A chunk
that proves the guess wrong is decoded again with the layout, and the next guess waits longer.
"""

from operator import attrgetter, itemgetter
from typing import Any

from sidecar.records.batch import Path
from sidecar.records.layout import Kinds, Words
from sidecar.values import Kind

MOST_WORDS = 2048
LONGEST_WORD = 256
QUIET = 2000
"""Rows. A field's words count as known once so many in a row bring no new one."""
_LONGEST_STUDY = 32_000
_FIRST_WAIT = 4000
_LONGEST_WAIT = 2**23


class Guesser:
    def __init__(self, slots: dict[str, str]) -> None:
        self._slots = slots
        self._words: dict[Path, set[str] | None] = {}
        """None for a field that has too many."""
        self.known: Words | None = None
        """The guess: the words of the fields that have few. None until a study is over."""
        self._quiet_at: dict[Path, int] = {}
        self._studied = self._served = self._patience = 0

    def served(self, rows: int) -> None:
        self._served += rows

    def failed(self) -> None:
        paid_off = self._served > _LONGEST_STUDY + 8 * self._patience
        self._patience = _FIRST_WAIT if paid_off else min(2 * self._patience + _FIRST_WAIT, _LONGEST_WAIT)
        self.known, self._quiet_at = None, {}
        self._studied, self._served = -self._patience, 0

    def study(self, kinds: Kinds, rows: list[Any]) -> None:
        """`rows` hold these kinds."""
        if self.known is not None:
            return
        self._studied += len(rows)
        if self._studied <= 0:
            return
        for path, kind in kinds.items():
            if kind is Kind.STRING and self._has_new_words(path, rows):
                self._quiet_at[path] = self._studied + QUIET
        unsettled = {path for path, at in self._quiet_at.items() if at > self._studied and self._words[path]}
        if self._studied >= (_LONGEST_STUDY if unsettled else QUIET):
            self.known = frozenset(
                (path, frozenset(words))
                for path, words in self._words.items()
                if words and path not in unsettled
            )

    def _has_new_words(self, path: Path, rows: list[Any]) -> bool:
        if (words := self._words.setdefault(path, set())) is None:
            return False
        values: Any = map(attrgetter(self._slots[str(path[0])]), rows)
        for step in path[1:]:
            values = map(itemgetter(step), values)
        new = set(values) - words
        words |= new
        if len(words) > MOST_WORDS or max(map(len, new), default=0) > LONGEST_WORD:
            self._words[path] = None
        return bool(new)
