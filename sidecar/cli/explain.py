"""`sidecar explain`."""

from pathlib import Path

import click

from sidecar.cli._offline import FILE, load_or_exit


@click.command()
@click.argument("config", type=FILE)
@click.argument("query", required=False)
@click.option("--tag", help="Show where records with this tag go.")
def command(config: Path, query: str | None, tag: str | None) -> None:
    """Show the plan and generated code of CONFIG's queries, or of one QUERY."""
    from sidecar.pipeline.describing import describe_query, describe_tag, queries_named
    from sidecar.pipeline.wiring import Wiring

    loaded = load_or_exit(config, serving=False)
    wiring, clustered = Wiring(loaded.rules), loaded.config.cluster is not None
    try:
        parts = [] if tag is None else ["\n".join(describe_tag(tag, wiring))]
        for name in [query] if query else wiring.rules.queries if tag is None else ():
            parts += [
                "\n".join(describe_query(each, wiring, clustered)) for each in queries_named(name, wiring)
            ]
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    click.echo("\n\n".join(parts) or f"{config} has no queries")
