"""Recognising results that went out to fluentd and came back in.

One that came back would match the same route and go out again, forever. fluentd may add fields and
change the time on the way, so a result is known by its tag and by having all of its columns.
"""

from sidecar.pipeline.effects import Result
from sidecar.routing.fields import MARKS
from sidecar.values import Record

type Sent = dict[str, tuple[str, frozenset[str]]]
"""For each tag sent, its query and the columns that all its rows had."""


def remember(sent: Sent, tag: str, result: Result, most_tags: int) -> None:
    row = result.rows[0]
    known = sent.get(tag)
    if known is None:
        if len(sent) >= most_tags:
            sent.clear()
        sent[tag] = result.query, frozenset(row).difference(MARKS)
    elif not is_echo(row, known[1]):
        sent[tag] = result.query, known[1].intersection(row)


def is_echo(record: Record, columns: frozenset[str]) -> bool:
    return record.keys() >= columns
