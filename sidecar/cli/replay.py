"""`sidecar replay`."""

import sys
from functools import partial
from pathlib import Path

import click
import msgspec

from sidecar.cli._offline import (
    FILE,
    FILE_OR_STDIN,
    BadLines,
    drop_summary,
    load_or_exit,
    open_lines,
    read_tables,
    silence_log,
)
from sidecar.values import Record


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    time: float
    tag: str
    query: str
    record: Record
    into: str | None = None


def _time(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    from sidecar.simulation.event_lines import read_time

    try:
        return None if text is None else read_time(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument("config", type=FILE)
@click.argument("events", type=FILE_OR_STDIN)
@click.option("--start", metavar="T", callback=_time, help="Start the clock here, not at the first event.")
@click.option(
    "--until", metavar="T", callback=_time, help="Run the clock to here, and leave open windows open."
)
def command(config: Path, events: Path, start: int | None, until: int | None) -> None:
    """Run CONFIG's queries over recorded EVENTS, under a simulated clock.

    EVENTS holds JSON lines of time, tag and record, or fluentd's file lines; - is standard input.
    T is epoch seconds or ISO 8601. No port, output or state is touched.
    """
    from sidecar.simulation.event_lines import read_blocks
    from sidecar.simulation.simulation import Simulation

    if start is not None and until is not None and until < start:
        raise click.UsageError("--until is before --start")
    loaded = load_or_exit(config, serving=False)
    simulation = Simulation(loaded.rules, start, until, read_tables(loaded))
    silence_log()
    bad_lines = BadLines()
    encode_lines, write = msgspec.json.Encoder().encode_lines, sys.stdout.buffer.write
    with open_lines(events) as stream:
        for effects in simulation.run(
            read_blocks(stream, partial(bad_lines.report, events), simulation.layout)
        ):
            lines = [
                _Line(result.time / 1000, result.tag, result.query, row, result.into)
                for result in effects.results
                for row in result.rows
            ]
            write(encode_lines(lines))
    sys.stdout.buffer.flush()
    for line in drop_summary(simulation.pipeline.engine):
        click.echo(line, err=True)
    bad_lines.exit_if_any()
