"""Runs the examples of a page in docs/.

Every `sql` block must load. An `events` block right after it says what it must give, a line each:

    0 www {"path": "/"}        a record that arrives for the target `www` at 0 s
    9 www {"path": "/"} @3     one that arrives at 9 s and has the time 3 s
    10 => {"hits": 2}          a row with the time 10 s

The clock starts at 0 and runs until the latest time in the block, or a line that holds only a time.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.queries import assert_same_rows, rows

DOCS = Path(__file__).parents[2] / "docs"

_BLOCKS = re.compile(r"^```sql\n(.*?)^```\n(?:\s*^```events\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
_LINE = re.compile(r"([\d.]+)(?:\s+(\S+)\s+(\{.*\})(?:\s+@([\d.]+))?)?")


@dataclass
class Example:
    place: str
    sql: str
    lines: list[str]

    def __str__(self):
        return self.place

    def check(self, query=None, config=None, **options):
        events, expected, until = [], [], 0
        for line in self.lines:
            time, target, record, own_time = _LINE.fullmatch(line.strip()).groups()
            until = max(until, _millis(time))
            if target == "=>":
                expected.append((_millis(time), json.loads(record)))
            elif target:
                events.append((_millis(time), target, json.loads(record), _millis(own_time or time)))
        got = rows(self.sql, events, query, config, **{"until": until, **options})
        if self.lines:
            assert_same_rows(got, expected, ordered=True)


def examples(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    return [
        Example(f"{page}:{text.count('\n', 0, found.start()) + 1}", found[1], (found[2] or "").splitlines())
        for found in _BLOCKS.finditer(text)
    ]


def _millis(seconds):
    return round(float(seconds) * 1000)
