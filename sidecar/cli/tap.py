"""`sidecar tap`."""

import json
import math
import time
import uuid
from contextlib import suppress

import click

from sidecar.cli._remote import Remote, harmless, with_remote

_PAUSE = 0.2


@click.command()
@click.argument("pattern", default="**")
@click.option("--count", "-n", type=click.IntRange(1), help="Stop after this many lines.")
@with_remote
def command(remote: Remote, pattern: str, count: int | None) -> None:
    """Print records and results whose tags match PATTERN, as JSON lines."""
    watcher, left = uuid.uuid4().hex, count or math.inf
    tapped = remote.call("/v1/tap", watcher=watcher, pattern=pattern)
    click.echo(f"Watching {pattern}", err=True)
    with suppress(KeyboardInterrupt):
        while True:
            for event in tapped["events"]:
                line = {"time": event["time"] / 1000, "tag": event["tag"], "query": event["query"]}
                line = {key: value for key, value in line.items() if value is not None}
                click.echo(harmless(json.dumps(line | {"record": event["record"]}, ensure_ascii=False)))
                if not (left := left - 1):
                    return
            if tapped["skipped"]:
                click.echo(f"({tapped['skipped']:,} more not shown)", err=True)
            time.sleep(_PAUSE)
            tapped = remote.call("/v1/tap", watcher=watcher, pattern=pattern)
