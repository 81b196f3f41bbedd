"""`sidecar send`."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from sidecar.cli._offline import FILE, FILE_OR_STDIN, BadLines, open_lines, plural, silence_log

if TYPE_CHECKING:
    from sidecar.outputs.contract import Parcel
    from sidecar.outputs.driver import OutputDriver

_PAUSES = (0.2, 1)
"""Seconds before each further try. A chunk keeps its id, so a sidecar counts it once."""


@click.command()
@click.argument("files", nargs=-1, type=FILE_OR_STDIN)
@click.option("--tag", "-t", help="Each line is a bare record, sent with this tag and the present time.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", "-p", type=click.IntRange(1, 65535), default=24225, show_default=True)
@click.option(
    "--timeout", type=click.FloatRange(0.001), default=30, show_default=True, help="Seconds for an ack."
)
@click.option("--tls", is_flag=True, help="Use TLS, and verify the server.")
@click.option("--ca", type=FILE, help="Use TLS, trusting this certificate.")
@click.option("--cert", type=FILE, help="Use TLS, with this client certificate and its key.")
@click.option("--user", default="", help="Log in as this user.")
def command(files: tuple[Path, ...], tag: str | None, **connection: Any) -> None:
    """Send JSON lines from FILES or standard input, and wait for their acks.

    Without --tag each line has a time, a tag and a record, as dead letters do, or is a line of
    fluentd's file output. A shared key and a password come from SIDECAR_SHARED_KEY and
    SIDECAR_PASSWORD. The exit status is 0 only if every line was acknowledged.
    """
    from sidecar.outputs.driver import OutputDriver

    if tag == "":
        raise click.UsageError("--tag is empty")
    silence_log()
    bad_lines, sent, refused = BadLines(), 0, 0
    try:
        # A new folder gives the chunks ids that no earlier run has used.
        with (
            TemporaryDirectory() as folder,
            OutputDriver("forward", _options(**connection), Path(folder)) as driver,
        ):
            for parcels in _parcels(files or (Path("-"),), tag, bad_lines):
                refusals = _deliver(driver, parcels)
                for reason in refusals[:1]:
                    click.echo(f"not sent: {reason}", err=True)
                refused += len(refusals)
                sent += sum(parcel.count for parcel in parcels) - len(refusals)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"{error}; only {plural(sent, 'record')} certainly arrived") from None
    click.echo(f"sent {plural(sent, 'record')}", err=True)
    if refused:
        raise click.ClickException(f"could not send {plural(refused, 'record')}")
    bad_lines.exit_if_any()


def _options(
    host: str, port: int, timeout: float, tls: bool, ca: Path | None, cert: Path | None, user: str
) -> dict[str, Any]:
    password = os.environ.get("SIDECAR_PASSWORD") if user else None
    return {
        "servers": [{"host": host, "port": port, "username": user, "password": password}],
        "shared_key": os.environ.get("SIDECAR_SHARED_KEY"),
        "ack_response_timeout": timeout,
        "send_timeout": timeout,
        "transport": "tls" if tls or ca or cert else "tcp",
        "tls_cert_path": ca and str(ca.absolute()),
        "tls_client_cert_path": cert and str(cert.absolute()),
    }


def _parcels(files: tuple[Path, ...], tag: str | None, bad_lines: BadLines) -> Iterator[list[Parcel]]:
    from sidecar.outputs.contract import Parcel
    from sidecar.outputs.entries import pack_entries
    from sidecar.simulation.event_lines import read_blocks, read_records

    for path in files:
        on_fault = partial(bad_lines.report, path)
        with open_lines(path) as stream:
            if tag is not None:
                for records in filter(None, read_records(stream, on_fault)):
                    yield [Parcel(tag, len(records), pack_entries(time.time_ns(), records))]
                continue
            for block in read_blocks(stream, on_fault):
                by_tag = defaultdict(list)
                for millis, own_tag, record in zip(block.times, block.tags, block.records, strict=True):
                    by_tag[own_tag].append(pack_entries(millis * 10**6, [record]))
                yield [Parcel(name, len(entries), b"".join(entries)) for name, entries in by_tag.items()]


def _deliver(driver: OutputDriver, parcels: list[Parcel]) -> list[str]:
    """Returns the reason for each record that can never be sent."""
    for parcel in parcels:
        parcel.sequence = driver.next_sequence
        driver.next_sequence += 1
    pauses = iter(_PAUSES)
    while True:
        try:
            return [refusal.reason for refusal in driver.write(*parcels)]
        except OSError:
            if (pause := next(pauses, None)) is None:
                raise
            time.sleep(pause)
