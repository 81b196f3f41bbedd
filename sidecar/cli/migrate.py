"""`sidecar migrate`."""

from pathlib import Path

import click

from sidecar.cli._offline import FILE


@click.command()
@click.argument("td_agent_conf", type=FILE)
@click.option("--stats", "stats_path", type=FILE, help="Norikra's stats file, which holds its queries.")
def command(td_agent_conf: Path, stats_path: Path | None) -> None:
    """Print the config that does what TD_AGENT_CONF does. What to change in fluentd goes to stderr."""
    from sidecar.migrate.advice import advice
    from sidecar.migrate.conversion import Original, convert
    from sidecar.migrate.reader import Reader, SourceError
    from sidecar.migrate.stats import Stats
    from sidecar.migrate.writing import commented, config_text

    reader = Reader()
    original = Original(unread=reader.unread)
    try:
        original.add(reader.read(td_agent_conf))
        stats = Stats.read(stats_path) if stats_path else Stats()
    except SourceError as error:
        raise click.ClickException(str(error)) from None
    if not (original.sources or original.unread or any(original.labels.values())):
        raise click.ClickException(f"{td_agent_conf} has no <source> or <match>; is it fluentd's config?")
    conversion = convert(original, stats)
    config = config_text(conversion)
    notes = advice(conversion, config)
    click.echo(commented(f"Converted from {td_agent_conf}.\n\n{notes}") + "\n" + config, nl=False)
    click.echo(notes, err=True, nl=False)
