"""Mutated queries are planned and compiled, or refused with a QueryError: never anything else.

SIDECAR_FUZZ_SECONDS keeps it running for that long.
"""

import json
import os
import random
import re
import time
from contextlib import suppress
from pathlib import Path

from sidecar.engine.engine import Engine
from sidecar.language.errors import QueryError
from sidecar.language.planner import plan_query

CASES = (Path(__file__).parents[1] / "cases/data").glob("*.jsonl")
TEXTS = {
    query["sql"]
    for path in CASES
    for line in path.read_text().splitlines()
    for query in json.loads(line)["queries"]
}
QUERIES = [re.findall(r"\w+\s*|\W\s*", text) for text in sorted(TEXTS)]
ODD = [
    "0 ",
    "-1 ",
    "1e999 ",
    "9" * 5000,
    "''",
    "'\\",
    "`",
    "\0",
    "\u3000",
    "é",
    "(" * 300,
    "null ",
    "* ",
    "{}",
]


def mutate(chance):
    words = list(chance.choice(QUERIES))
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at, other = chance.randrange(len(words) + 1), chance.choice(QUERIES)
        start = chance.randrange(len(other))
        insert = chance.choice(
            [[], [chance.choice(ODD)], [other[start]], other[start : start + 8], other[start:]]
        )
        words[at : at + chance.choice([0, 1, 1, 3])] = insert
    return "".join(words)


def test_a_mutated_query_runs_or_is_refused():
    chance = random.Random(1)
    stop = time.monotonic() + float(os.environ.get("SIDECAR_FUZZ_SECONDS", 0))
    tried = accepted = 0
    faults = {}
    while tried < 2000 or time.monotonic() < stop:
        text = mutate(chance)
        tried += 1
        try:
            with suppress(QueryError):
                Engine().apply({"q": plan_query(text)}, {}, 0)
                accepted += 1
        except Exception as error:
            faults.setdefault(repr(error)[:60], text[:300])
    print(f"{tried} queries, {accepted} accepted")
    assert faults == {}
    assert accepted > tried // 100
