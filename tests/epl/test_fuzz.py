"""Any text gives a QueryError, or a plan that runs and survives a restore. FUZZ_SECONDS runs it longer."""

import itertools
import json
import os
import random
import re
import time
from pathlib import Path

from sidecar.engine.engine import Engine
from sidecar.language.errors import QueryError
from sidecar.language.plan import Settings
from sidecar.language.planner import plan_query
from tests.support.examples import DOCS, examples

QUICK_SEEDS = 400
FIRST_SEED = int(os.environ.get("FUZZ_SEED", "0"))
SECONDS = float(os.environ.get("FUZZ_SECONDS", "0"))
VALUES = [0, 1, 2, 3, -7, 2.5, 1e300, 2**63, "a", "b", "7", "", "-", None, True, [1, "a"], {"a": 1}, 1500]
SETTINGS = Settings(memory=2**22)

_TOKEN = re.compile(r"'[^']*'|\"[^\"]*\"|\d[\d.]*\s*(?:sec|min|events)\b|\.\w+:\w+|->|[<>!]=|\|\||\w+|\S")


def _corpus():
    cases = (Path(__file__).parents[1] / "cases" / "data").glob("*.jsonl")
    lines = [line for path in sorted(cases) for line in path.read_text().split("\n") if line]
    recorded = [query["sql"] for line in lines for query in json.loads(line)["queries"]]
    documented = [
        item.sql for page in ("epl.md", "sql.md") if (DOCS / page).exists() for item in examples(page)
    ]
    return [_TOKEN.findall(text) for text in recorded + 3 * documented]


def _mutated(rng, corpus):
    tokens = list(rng.choice(corpus))
    for _ in range(rng.choice([1, 1, 2, 3])):
        other, at = rng.choice(corpus), rng.randrange(len(tokens) + 1)
        start, kind = rng.randrange(len(other)), rng.random()
        clause = rng.choice(["from", "where", "group", "having", "output", "order", "(", ",", "->"])
        ours, theirs = ([i for i, t in enumerate(side) if t.lower() == clause] for side in (tokens, other))
        if kind < 0.35 and theirs:
            tokens = tokens[: rng.choice(ours) if ours else None] + other[rng.choice(theirs) :]
        elif kind < 0.7 and at < len(tokens):
            alike = [
                t
                for t in other
                if (t[0].isalpha(), t[0] == ".") == (tokens[at][0].isalpha(), tokens[at][0] == ".")
            ]
            tokens[at] = rng.choice(
                [*alike, "0", "null", "*", "count(*)", "prev(1, v)", "(select max(v) from t)"]
            )
        else:
            tokens[at : at + rng.randrange(3)] = other[start : start + rng.randrange(5)]
    return re.sub(r" ?([.$:]) ?", r"\1", " ".join(tokens)).replace(" - distinct", "-distinct")


def _run(rng, text):
    def started():
        engine = Engine(shelf)
        engine.apply({"q": plan}, {}, 0)
        return engine

    shelf = {}
    try:
        plan = plan_query(text, None, SETTINGS)
        engine = started()
    except QueryError as error:
        assert "^" in error.render("q", text)
        return False
    for step, now in enumerate(range(0, 12_000, 1500)):
        engine.advance(now)
        for target in sorted(plan.targets):
            projection = engine.projection(target)
            records = [{name: rng.choice(VALUES) for name in projection.slots} for _ in range(3)]
            engine.feed(target, projection.batch(records, [now] * 3), now)
        assert "query_failed" not in engine.stats()["q"].dropped
        if step == 4:
            saved, engine = engine.snapshot(), started()
            engine.restore(saved)
    engine.advance(70_000)
    engine.finish()
    assert "query_failed" not in engine.stats()["q"].dropped
    return True


def test_mutated_queries_are_refused_or_run():
    corpus, end, ran, faults = _corpus(), time.monotonic() + SECONDS, 0, {}
    for count in itertools.count():
        if count >= QUICK_SEEDS and time.monotonic() > end:
            break
        rng = random.Random(FIRST_SEED + count)
        text = _mutated(rng, corpus)
        try:
            ran += _run(rng, text)
        except Exception as error:
            faults.setdefault(repr(error)[:80], f"seed {FIRST_SEED + count}: {text}")
    print(f"{count} queries, of which {ran} ran")
    assert not faults
    assert ran > count // 20
