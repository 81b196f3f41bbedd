"""Guesses a row type that is stricter, and so quicker, than the layout in use.

Where a field holds one of a few strings, the decoder can hand out the same objects every time, already
hashed. Where nested maps always have their keys, it can make structs instead of dicts. A chunk that proves
the guess wrong is decoded again with the layout, and the next guess waits longer.
"""

from operator import attrgetter, itemgetter
from typing import Any

from sidecar.records.batch import Path
from sidecar.records.layout import Layout, Words
from sidecar.values import Kind

MOST_WORDS = 2048
LONGEST_WORD = 256
STUDIED = 16_000
"""Rows. A field's words count as known if the second half of these brings no new one."""
_LONGEST_WAIT = 2**23


class Guesser:
    def __init__(self, slots: dict[str, str]) -> None:
        self.guess: Layout | None = None
        self._slots = slots
        self._words: dict[Path, set[str] | None] = {}
        """None for a field that has too many."""
        self._unsettled: set[Path] = set()
        self._wait = self._patience = STUDIED
        self._served = 0

    def served(self, rows: int) -> None:
        self._served += rows

    def failed(self) -> None:
        paid_off = self._served > 8 * self._patience
        self._wait = self._patience = STUDIED if paid_off else min(2 * self._patience, _LONGEST_WAIT)
        self.guess, self._served = None, 0

    def study(self, layout: Layout, rows: list[Any]) -> None:
        """`rows` have the layout's shape."""
        if self._wait - len(rows) < STUDIED:
            for path, kind in layout.kinds.items():
                if kind is Kind.STRING:
                    self._note(path, rows)
        self._wait -= len(rows)
        if self._wait <= 0:
            known: Words = {
                path: frozenset(words)
                for path, words in self._words.items()
                if words and path not in self._unsettled
            }
            self.guess, self._unsettled = layout.stricter(known), set()

    def _note(self, path: Path, rows: list[Any]) -> None:
        if (words := self._words.setdefault(path, set())) is None:
            return
        values: Any = map(attrgetter(self._slots[str(path[0])]), rows)
        for step in path[1:]:
            values = map(itemgetter(step), values)
        if new := set(values) - words:
            words |= new
            if self._wait < STUDIED // 2:
                self._unsettled.add(path)
            if len(words) > MOST_WORDS or max(map(len, new)) > LONGEST_WORD:
                self._words[path] = None
