"""`sidecar demo`."""

import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click

from sidecar.demo import traffic

_UNATTENDED_SECONDS = 12
_START_SECONDS = 30
_TICK = 0.05


@click.command()
@click.option(
    "--seconds", type=click.FloatRange(0), help="Stop after this long. [default: at Ctrl-C; 12 if piped]"
)
@click.option("--rate", type=click.IntRange(1), default=500, show_default=True, help="Records a second.")
def command(seconds: float | None, rate: int) -> None:
    """Start a server, send it made-up access logs and show the aggregates."""
    if seconds is None:
        seconds = math.inf if sys.stdout.isatty() else _UNATTENDED_SECONDS
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)  # so that the server never outlives the demo
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="sidecar-demo-") as folder:
        config = Path(shutil.copy(Path(traffic.__file__).with_name("demo.yaml"), folder))
        port, api_port, rpc_port = _free_ports(3)
        ports = {"SIDECAR_PORT": port, "SIDECAR_API_PORT": api_port, "SIDECAR_RPC_PORT": rpc_port}
        with _serving(config, [port, api_port], {name: str(each) for name, each in ports.items()}) as server:
            click.echo(f"Console: http://127.0.0.1:{api_port}/", err=True)
            click.echo(f"Config:  {config}", err=True)
            click.echo(f"Sending {rate} access logs a second to 127.0.0.1:{port}. Ctrl-C stops.\n", err=True)
            sent = _send_traffic(server, port, rate, seconds)
        click.echo(f"\nSent {sent:,} records.", err=True)


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def _serving(config: Path, ports: list[int], settings: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [sys.executable, "-m", "sidecar", "run", config], env=os.environ | settings
    ) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not all(map(_is_listening, ports)):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise click.ClickException("the server did not start")
                time.sleep(_TICK)
            yield server
        finally:
            server.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _send_traffic(server: subprocess.Popen[bytes], port: int, rate: int, seconds: float) -> int:
    from fluent.sender import FluentSender

    random, start, sent = Random(), time.monotonic(), 0
    with FluentSender("event", host="127.0.0.1", port=port, nanosecond_precision=True) as sender:
        while (elapsed := time.monotonic() - start) < seconds:
            if server.poll() is not None:
                raise click.ClickException("the server has stopped")
            for _ in range(min(int(elapsed * rate) - sent, rate)):
                if not sender.emit("www", traffic.access_log(random, elapsed)):
                    raise click.ClickException(f"could not send: {sender.last_error}")
                sent += 1
            time.sleep(_TICK)
    return sent
