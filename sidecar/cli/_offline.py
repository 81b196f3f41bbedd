"""What the commands that read a config or events, but serve nothing, have in common."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from sidecar import counters

if TYPE_CHECKING:
    from sidecar.config.load import LoadedConfig
    from sidecar.engine.engine import Engine
    from sidecar.values import Record

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FILE_OR_STDIN = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
_MOST_LINES_SHOWN = 20


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun[:-1] + 'ies' if noun.endswith('y') else noun + 's'}"


def load_or_exit(path: Path, *, serving: bool) -> LoadedConfig:
    from sidecar.config.load import ConfigError, load_config

    try:
        return load_config(path, serving=serving)
    except ConfigError as error:
        click.echo(error, err=True)
        sys.exit(1)


def read_tables(loaded: LoadedConfig) -> dict[str, list[Record]]:
    if not loaded.config.tables:
        return {}
    from sidecar.files.tables import read_table

    tables = {}
    for name, table in loaded.config.tables.items():
        try:
            tables[name] = read_table(table, loaded.base_dir)
        except (OSError, ValueError) as error:
            raise click.ClickException(f"tables.{name}: {error}") from None
    return tables


@contextmanager
def open_lines(path: Path) -> Iterator[BufferedIOBase]:
    """`-` is standard input."""
    if str(path) == "-":
        yield cast(BufferedIOBase, sys.stdin.buffer)
        return
    from sidecar.files.opening import FileError, open_file

    try:
        with open_file(path) as stream:
            yield stream
    except FileError as error:
        raise click.ClickException(str(error)) from None


class BadLines:
    """Names the first few lines that cannot be read, and counts them all."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, path: Path | str, number: int, cause: str) -> None:
        self.count += 1
        if self.count <= _MOST_LINES_SHOWN:
            click.echo(f"{'standard input' if str(path) == '-' else path}:{number}: {cause}", err=True)

    def exit_if_any(self) -> None:
        if self.count:
            raise click.ClickException(f"skipped {plural(self.count, 'unreadable line')}")


def silence_log() -> None:
    """Drops are summed up at the end instead."""
    logging.getLogger("sidecar").addHandler(logging.NullHandler())


def drop_summary(engine: Engine) -> Iterator[str]:
    """Why there may be fewer rows than expected."""
    for query, own in engine.stats().items():
        for field, amount in own.missing.items():
            yield f"query {query} skipped {plural(amount, 'record')} without the field {field}"
        if own.mismatched:
            amount_text = plural(own.mismatched, "unsuitable value")
            yield f"query {query} read {amount_text} as NULL; the first: {engine.first_mismatch(query)}"
    dropped = sorted(counters.totals.get("dropped_records", {}).items(), key=lambda item: -item[1])
    for labels, amount in dropped[:_MOST_LINES_SHOWN]:
        yield f"dropped {plural(amount, 'record')}: " + ", ".join(f"{name} {text}" for name, text in labels)
    if rest := sum(amount for _, amount in dropped[_MOST_LINES_SHOWN:]):
        yield f"dropped {plural(rest, 'other record')}"
