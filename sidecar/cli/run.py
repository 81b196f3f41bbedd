"""`sidecar run`."""

import os
import signal
from pathlib import Path

import click


@click.command()
@click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
def command(config: Path) -> None:
    """Serve CONFIG in the foreground.

    SIGHUP reloads the config. SIGTERM saves open windows and exits.
    """
    # Until the server is ready a reload waits, and there is nothing that a stop would have to save.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: os._exit(0))

    from sidecar.server.process import serve

    serve(config)
