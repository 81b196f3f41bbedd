"""`sidecar query`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import click

from sidecar import counters
from sidecar.cli._offline import BadLines, plural

if TYPE_CHECKING:
    from sidecar.files.running import Runner
    from sidecar.language.planner import Statement
    from sidecar.values import Record

_PATIENCE = 1.0
"""Seconds before a progress bar shows."""


def _memory(context: click.Context, option: click.Parameter, text: str | None) -> int:
    from sidecar.config.section import size_in_bytes

    try:
        return size_in_bytes(text) if text else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("text")
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="Paths in the query start here, and cannot leave.  [default: .]",
)
@click.option(
    "--format",
    "layout",
    type=click.Choice(["table", "json", "csv"]),
    help="[default: table on a terminal, else json]",
)
@click.option(
    "--header/--no-header", default=None, help="Whether CSV and TSV start with their columns' names."
)
@click.option("--memory", metavar="SIZE", callback=_memory, help="[default: half of the machine's]")
def command(text: str, root: Path, layout: str | None, header: bool | None, memory: int) -> None:
    """Run SQL or a Jaql script over files. TEXT is the query; - reads it from standard input.

    \b
    sidecar query 'SELECT path, count(*) AS hits FROM dfs.`logs/*.json.gz` GROUP BY path'
    sidecar query 'read(hdfs("exam")) -> filter $.math > 70'
    """
    from sidecar.files.opening import FileError, Root
    from sidecar.files.running import RunError, Runner
    from sidecar.functions.table import set_file_root
    from sidecar.language.errors import QueryError
    from sidecar.language.plan import Settings
    from sidecar.language.planner import plan_script

    text = sys.stdin.read() if text == "-" else text
    layout = layout or ("table" if sys.stdout.isatty() else "json")
    set_file_root(root.absolute())
    bad_lines, progress = BadLines(), _Progress()
    runner = Runner(Root(root), bad_lines.report, _note, progress.show, header)
    logging.getLogger("sidecar").addHandler(failures := _Failures(logging.ERROR))
    try:
        for statement in plan_script(text, Settings(memory=memory, bounded=True)):
            _run(statement, runner, layout, progress, bad_lines)
    except QueryError as error:
        click.echo(error.render("query", text), err=True)
        sys.exit(1)
    except BrokenPipeError:
        raise
    except (FileError, RunError, OSError) as error:
        raise click.ClickException(str(error)) from None
    finally:
        progress.close()
        logging.getLogger("sidecar").removeHandler(failures)
    if unsuitable := runner.mismatched + sum(counters.totals.get("function_faults", {}).values()):
        first = f"; the first: {runner.first_mismatch}" if runner.first_mismatch else ""
        _note(f"read {plural(unsuitable, 'unsuitable value')} as NULL{first}")
    _exit_if_incomplete(runner, bad_lines)


def _run(statement: Statement, runner: Runner, layout: str, progress: _Progress, bad_lines: BadLines) -> None:
    from sidecar.files import printing
    from sidecar.files.writing import write_file

    def batches() -> Iterator[list[Record]]:
        with closing(progress):
            yield from runner.run(statement.plan)
        if statement.file is not None:  # It may replace the file that it was read from.
            _exit_if_incomplete(runner, bad_lines)

    if statement.file is not None:
        write_file(runner.root.path(statement.file), printing.json_lines(batches(), boxes=True))
        return
    if layout == "json":
        blocks = printing.json_lines(batches(), boxes=statement.plan.dialect == "jaql")
    else:
        blocks = (printing.csv_lines if layout == "csv" else printing.table_lines)(batches())
    for block in filter(None, blocks):
        if sys.stdout.isatty():
            progress.close()
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()


def _note(text: str) -> None:
    click.echo(f"note: {text}", err=True)


def _exit_if_incomplete(runner: Runner, bad_lines: BadLines) -> None:
    for reason, count in runner.rejected.items():
        click.echo(f"skipped {plural(count, 'record')}: {reason}", err=True)
    bad_lines.exit_if_any()
    if runner.rejected:
        sys.exit(1)


class _Failures(logging.Handler):
    """The engine logs why a query failed."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(f"{record.getMessage()}{f': {record.exc_info[1]!r}' if record.exc_info else ''}", err=True)


class _Progress:
    """A bar on standard error, if that is a terminal and the input is long."""

    def __init__(self) -> None:
        self._shown = ExitStack()
        self._bar: Any = None
        self._since = monotonic()

    def show(self, name: str, done: int, total: int) -> None:
        if self._bar is None and monotonic() - self._since > _PATIENCE and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(name)
            self._shown.enter_context(self._bar)
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], description=name, completed=done, total=total)

    def close(self) -> None:
        self._shown.close()
        self._bar, self._since = None, monotonic()
