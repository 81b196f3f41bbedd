"""Writes the tables of docs/aggregates.md: `python -m sidecar.aggregates.manual docs/aggregates.md`."""

import sys
from pathlib import Path

from sidecar.aggregates.table import AGGREGATES, ALIASES
from sidecar.language.binder import SPECIAL_FUNCTIONS

MARKER = "<!-- The rest is generated: python -m sidecar.aggregates.manual docs/aggregates.md -->"


def with_tables(page: str) -> str:
    lines = [page.partition(MARKER)[0] + MARKER, "", "## All aggregates", ""]
    lines += ["| Call | Gives | Also called |", "|---|---|---|"]
    for name, aggregate in AGGREGATES.items():
        aliases = ", ".join(f"`{alias}`" for alias, meant in ALIASES.items() if meant == name)
        lines.append(f"| `{aggregate.signature}` | {aggregate.summary} | {aliases} |")
    lines += ["", "## Functions that read the query's surroundings", "", "| Call | Gives |", "|---|---|"]
    lines += [f"| `{signature}` | {summary} |" for signature, summary in SPECIAL_FUNCTIONS.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
