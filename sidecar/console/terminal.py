"""The overview as `sidecar top` draws it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from sidecar.cli._remote import harmless

type Json = dict[str, Any]
type Row = Sequence[str]

_WIDE = 110
_FUNNEL = (
    "QUERY",
    "IN/S",
    "IN",
    "MISSING",
    "TYPE",
    "FILTER",
    "LATE",
    "DROP",
    "ROWS",
    "STATE",
    "NEXT",
    "FIELDS MISSING",
)
_LEFT_ALIGNED = frozenset(["TAG", "QUERY", "OUTPUT", "GOES TO", "FIELDS MISSING", "STATUS"])


def screen(overview: Json, width: int, height: int | None = None) -> Group:
    """With a `height`, each table shows the rows that matter most."""
    troubled = {(problem["kind"], problem["name"]) for problem in overview["problems"]}

    def ranked(kind: str, parts: list[Json], flow: str) -> list[Json]:
        return sorted(
            parts,
            key=lambda part: ((kind, part["name"]) not in troubled, -(part[flow] or {}).get("total", 0)),
        )

    tags = [_tag(tag) for tag in ranked("tag", overview["tags"], "flow")]
    outputs = [_output(output) for output in ranked("output", overview["outputs"], "flow")]
    queries = [_query(query, overview["now"]) for query in ranked("query", overview["queries"], "received")]
    few = height and max(height // 8, 2)
    problems = [_problem(problem) for problem in overview["problems"][:few]]
    if hidden := len(overview["problems"]) - len(problems):
        problems.append(Text(f"  and {hidden} more; --once shows all", "dim"))
    used = 10 + 2 * len(problems) + len(tags[:few]) + len(outputs[:few])
    return Group(
        _summary(overview),
        *problems or [Text("No problems found.", "green")],
        _table(["TAG", "IN/S", "TOTAL", "GOES TO"], tags, few),
        _table(_FUNNEL[: None if width >= _WIDE else -1], queries, height and max(height - used, 3)),
        _table(["OUTPUT", "ROWS/S", "DELIVERED", "QUEUED", "FAILURES", "STATUS"], outputs, few),
    )


def _summary(overview: Json) -> Text:
    rates = "  ".join(f"{name} {_rate(flow)}/s" for name, flow in overview["flows"].items())
    up = timedelta(seconds=(overview["now"] - overview["started"]) // 1000)
    return Text(f"{rates}  memory {_size(overview['gauges']['memory_bytes'])}  up {up}", "bold")


def _problem(problem: Json) -> Text:
    text = harmless(f"! {problem['text']} {problem['hint']}")
    return Text(text.rstrip(), "red" if problem["severe"] else "yellow")


def _tag(tag: Json) -> Row:
    return (
        tag["name"],
        _rate(tag["flow"]),
        _count(tag["flow"]["total"]),
        ", ".join(tag["targets"] + tag["outputs"]),
    )


def _query(query: Json, now: int) -> Row:
    absences, due = query["absences"], query["next_due"]
    return (
        query["name"],
        _rate(query["received"]),
        _count(query["received"]["total"]),
        _count(sum(absence["skipped"] for absence in absences)),
        *map(_count, (query["mismatched"], query["filtered"], query["late"], sum(query["dropped"].values()))),
        _count(query["rows"]["total"]),
        _size(query["state_bytes"]),
        "paused" if query["suspended"] else "-" if due is None else f"{max(due - now, 0) / 1000:.0f}s",
        ", ".join(absence["field"] for absence in absences),
    )


def _output(output: Json) -> Row:
    flow = output["flow"]
    delivered = (_rate(flow), _count(flow["total"])) if flow else ("-", "-")
    health = _size(output["queued_bytes"]), _count(output["failures"]), output["error"] or "ok"
    return output["name"], *delivered, *health


def _table(headings: Row, rows: list[Row], most: int | None) -> Group:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold cyan")
    for heading in headings:
        left = heading in _LEFT_ALIGNED
        table.add_column(heading, justify="left" if left else "right", no_wrap=not left)
    for row in rows[:most]:
        table.add_row(
            *(Text(harmless(cell), no_wrap=True, overflow="ellipsis") for cell in row[: len(headings)])
        )
    hidden = len(rows) - table.row_count
    return Group("", table, *[Text(f"and {hidden} more", "dim")] * bool(hidden))


def _count(amount: float) -> str:
    for size, unit in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if amount >= max(size, 10_000):
            return f"{amount / size:.1f}{unit}"
    return f"{amount:.0f}" if amount >= 10 else f"{amount:.2g}"


def _rate(flow: Json) -> str:
    return "-" if flow["rate"] is None else _count(flow["rate"])


def _size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.0f} {['B', 'KiB', 'MiB', 'GiB'][power]}"
