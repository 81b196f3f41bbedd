"""`sidecar top`."""

import sys
import time
from contextlib import suppress

import click

from sidecar.cli._remote import Remote, Unreachable, with_remote


@click.command()
@click.option("--once", is_flag=True, help="Print everything once and exit, as when piped.")
@click.option("--interval", type=click.FloatRange(0.5), default=1.0, show_default=True, help="Seconds.")
@with_remote
def command(remote: Remote, once: bool, interval: float) -> None:
    """Show a running server's problems, rates and funnels."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from sidecar.console.terminal import screen

    overview = remote.call("/v1/overview")
    if once or not sys.stdout.isatty():
        time.sleep(interval)  # a rate takes two looks
        console = Console(width=None if sys.stdout.isatty() else 160)
        console.print(screen(remote.call("/v1/overview"), console.width))
        return
    with suppress(KeyboardInterrupt), Live(screen=True, auto_refresh=False) as live:
        live.update(screen(overview, *live.console.size), refresh=True)
        while True:
            time.sleep(interval)
            try:
                live.update(screen(remote.call("/v1/overview"), *live.console.size), refresh=True)
            except Unreachable as error:
                live.update(Text(error.message, "red"), refresh=True)
