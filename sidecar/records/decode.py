"""From a chunk to a batch."""

import re
from operator import attrgetter
from typing import Any

import msgspec

from sidecar.records.batch import Batch, Shape
from sidecar.records.chunk import Chunk, Contents
from sidecar.records.guessing import Guesser
from sidecar.records.layout import Kinds, Layout, common, field_tree, layout_of, observe
from sidecar.records.projection import WHOLE, Projection
from sidecar.records.runs import SHORTEST_RUN
from sidecar.records.untidy import Keep, read_values
from sidecar.values import MISSING

MOST_SHAPES = 16
"""Each shape costs a generated loop in every query of the target."""
RELEARN_AFTER = 256
"""Chunks. One odd record widens the shape, and should not slow its target for ever."""
_MOST_UNTIDY_SOURCES = 1024
_NO_SHAPE: Shape = frozenset()


class BatchDecoder:
    """Decodes just what a projection reads, and learns the shape of the records as it goes."""

    def __init__(self, projection: Projection, keep: Keep | None = None) -> None:
        self._projection = projection
        self._keep = keep
        self._tree = field_tree(projection.paths)
        self._layouts: dict[Shape, Layout] = {}
        self._layout = self._layout_for({})
        self._until_relearning = 0
        self._guesser = Guesser(projection.slots)
        self._guesses: dict[Layout, Layout] = {}
        self._untidy: dict[tuple[str, str], float] = {}
        """By tag and sender: the share of the last chunk that needed repair."""
        self._respellings = {name: _respellings(name) for name in projection.slots if "_" in name}

    def decode(self, chunk: Chunk, now: int) -> Batch:
        source = chunk.tag, chunk.sender
        untidiness = self._untidy.get(source, 0)
        self._until_relearning -= 1
        read = None if WHOLE in self._projection.paths else self._read_rows(chunk, now, untidiness)
        contents, shape = read or (self._read_records(chunk, now, bool(untidiness)), _NO_SHAPE)
        if contents.repaired:
            if len(self._untidy) >= _MOST_UNTIDY_SOURCES:
                self._untidy.clear()
            self._untidy[source] = len(contents.repaired) / max(len(contents.records), 1)
        elif untidiness:
            del self._untidy[source]
        times = contents.times if self._projection.times else None
        return Batch(contents.records, chunk.tag, shape, times, chunk.sender)

    def _read_rows(self, chunk: Chunk, now: int, untidiness: float) -> tuple[Contents, Shape] | None:
        """None if the records must be read in full."""
        layout, guesser = self._layout, self._guesser
        timed = self._needs_times(chunk)
        may_learn = self._until_relearning < 0 and not layout.is_complete
        guess = self._guess()
        if guess and not (untidiness or may_learn):
            if tidy := chunk.read_if_tidy(guess.entry, now, timed):
                guesser.served(len(tidy.records))
                return None if self._hides_fields(chunk, tidy) else (tidy, guess.shape)
            self._drop_guess()
        # Repaired rows hold dicts, so a guess with nested structs is of no use.
        chosen = guess if untidiness and guess and not guess.has_structs else layout
        contents = None if untidiness else chunk.read_if_tidy(layout.entry, now, timed)
        if not (contents or timed) and untidiness * SHORTEST_RUN < 1:
            contents = chunk.read_in_runs(chosen.entry, self._repair)
        contents = contents or chunk.read_singly(chosen.entry, self._repair, now)
        if chosen is guess and len(contents.repaired) * SHORTEST_RUN > len(contents.records):
            self._drop_guess()  # The repairs may be of words that it does not know.
        if self._hides_fields(chunk, contents):
            return None
        self._learn(contents)
        guesser.study(self._layout.kinds, contents.records)
        return contents, self._layout.shape

    def _needs_times(self, chunk: Chunk) -> bool:
        """Unused times must still be read to tell a group marker from a record, if no missing field would."""
        return self._projection.times or not self._layout.kinds or chunk.has_bad_entries

    def _guess(self) -> Layout | None:
        if (words := self._guesser.known) is None:
            return None
        if self._layout not in self._guesses:
            self._guesses[self._layout] = self._layout.stricter(words)
        return self._guesses[self._layout]

    def _drop_guess(self) -> None:
        self._guesser.failed()
        self._guesses.clear()

    def _hides_fields(self, chunk: Chunk, contents: Contents) -> bool:
        """Whether a field that some row lacks may be there under a key with other punctuation."""
        for name, respelt in self._respellings.items():
            if (name,) not in self._layout.kinds:
                values = map(attrgetter(self._projection.slots[name]), contents.records)
                if MISSING in values and respelt.search(chunk.entries):
                    return True
        return False

    def _read_records(self, chunk: Chunk, now: int, singly: bool) -> Contents:
        contents = chunk.read_records(now, singly)
        records = contents.records
        if (keep := self._keep) is not None:
            records = [{key: value for key, value in record.items() if keep(key)} for record in records]
        contents.records = self._projection.rows(records)
        return contents

    def _repair(self, packed: msgspec.Raw) -> Any:
        return self._projection.row_type(*read_values(packed, self._projection.slots, self._keep))

    def _learn(self, contents: Contents) -> None:
        """Choose the layout for the next chunk. Its shape holds for this one's rows too."""
        slots = self._projection.slots
        if self._until_relearning < 0 and contents.records:
            self._until_relearning = RELEARN_AFTER
            self._layout = self._layout_for(observe(self._tree, slots, contents.records))
        elif contents.repaired:
            kinds = common(self._layout.kinds, observe(self._tree, slots, contents.repaired))
            self._layout = self._layout_for(kinds)

    def _layout_for(self, kinds: Kinds) -> Layout:
        key = frozenset(kinds.items())
        if key not in self._layouts:
            if len(self._layouts) >= MOST_SHAPES:
                fitting = [each for each in self._layouts.values() if common(each.kinds, kinds) == each.kinds]
                return max(fitting, key=lambda layout: len(layout.kinds))
            self._layouts[key] = layout_of(self._projection, self._keep, key, None)
        return self._layouts[key]


def _respellings(name: str) -> re.Pattern[bytes]:
    """Finds at least every other key that `name` could stand for, in undecoded bytes."""
    first, *rest = (re.escape(part.encode()) for part in name.split("_"))
    as_named = b"".join(b"_" + part for part in rest)
    respelt = b"".join(rb"(?:[\W_][\x80-\xbf]{0,3}?)" + part for part in rest)
    return re.compile(first + b"(?!" + as_named + b")" + respelt)
