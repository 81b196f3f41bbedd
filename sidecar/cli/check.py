"""`sidecar check`."""

from pathlib import Path

import click

from sidecar.cli._offline import FILE, load_or_exit, plural, read_tables


@click.command()
@click.argument("config", type=FILE)
def command(config: Path) -> None:
    """Validate CONFIG and its queries, without opening a port."""
    from sidecar.inputs.policy import InputError
    from sidecar.inputs.sockets import policies_of

    loaded = load_or_exit(config, serving=True)
    try:
        policies_of(loaded.config.inputs, loaded.base_dir)
    except InputError as error:
        raise click.ClickException(f"{config}: inputs: {error}") from None
    read_tables(loaded)
    for warning in loaded.warnings:
        click.echo(f"warning: {warning}", err=True)
    rules = loaded.rules
    counts = {"route": rules.routes, "query": rules.queries, "output": rules.outputs}
    click.echo(f"{config} is valid: {', '.join(plural(len(items), noun) for noun, items in counts.items())}")
