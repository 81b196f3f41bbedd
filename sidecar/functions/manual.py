"""Writes the tables of docs/functions.md: `python -m sidecar.functions.manual docs/functions.md`."""

import sys
from collections import defaultdict
from pathlib import Path

from sidecar.functions.table import BUILT_IN_MODULES, Function, all_functions

MARKER = "<!-- The rest is generated: python -m sidecar.functions.manual docs/functions.md -->"
_BUNDLED = "sidecar_plugins.functions."


def _section(module: str, functions: list[Function]) -> str:
    by_summary = defaultdict(list)
    for function in functions:
        by_summary[function.summary].append(f"`{function.signature}`")
    rows = [f"| {', '.join(calls)} | {summary} |" for summary, calls in by_summary.items()]
    title = (sys.modules[module].__doc__ or "").split(".")[0]
    return "\n".join([f"### {title}", "", "| Call | Gives |", "|---|---|", *rows])


def with_tables(page: str) -> str:
    by_module = defaultdict(list)
    for function in all_functions():
        by_module[function.module].append(function)
    modules = [f"sidecar.functions.{name}" for name in BUILT_IN_MODULES]
    modules += sorted(module for module in by_module if module.startswith(_BUNDLED))
    sections = [_section(module, by_module[module]) for module in modules]
    return "\n\n".join([page.partition(MARKER)[0] + MARKER, *sections]) + "\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
