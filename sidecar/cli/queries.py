"""`sidecar queries`."""

import json
import sys

import click

from sidecar.cli._remote import Remote, harmless, with_remote


@click.group()
def command() -> None:
    """Manage a running server's queries."""


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
@with_remote
def list_(remote: Remote, as_json: bool) -> None:
    """Show every query, and whether the config file or the API owns it."""
    queries = remote.call("/v1/queries")
    if as_json:
        click.echo(json.dumps(queries, indent=2))
        return
    rows = [("NAME", "OWNER", "STATE", "GROUP", "QUERY")] + [
        (
            query["name"],
            "config" if query["in_config"] else "api",
            "suspended" if query["suspended"] else "running",
            query["options"].get("group") or "-",
            " ".join(query["options"]["sql"].split()),
        )
        for query in queries
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo(harmless("  ".join(map(str.ljust, row, widths, strict=True)).rstrip()))


@command.command()
@click.argument("name")
@click.argument("sql")
@click.option("--group", "-g", help="A group for sweep, LOOPBACK(target) or STDOUT().")
@click.option("--tag", help="The results' tag. [default: query.NAME]")
@click.option("--dialect", type=click.Choice(["epl", "sql", "jaql"]))
@click.option("--replace", is_flag=True, help="Take the place of a query of this name, in one step.")
@with_remote
def add(remote: Remote, name: str, sql: str, replace: bool, **options: str | None) -> None:
    """Register a query. With - as SQL, it is read from standard input."""
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if sql == "-" else sql
    remote.call("/v1/save", name=name, query={"sql": text, **options}, replace=replace)


def _add_change(word: str, call: str, summary: str, lacking: str) -> None:
    @command.command(word, help=summary)
    @click.argument("name")
    @with_remote
    def change(remote: Remote, name: str) -> None:
        if not remote.call(f"/api/{call}", query_name=name)["result"]:
            raise click.ClickException(f"there is no {lacking} named {name}")


_add_change("remove", "deregister", "Remove a query, and its unfetched rows.", "query")
_add_change("suspend", "suspend", "Stop a query, but keep its text.", "running query")
_add_change("resume", "resume", "Start a suspended query again, with empty windows.", "suspended query")


@command.command()
@with_remote
def export(remote: Remote) -> None:
    """Print what the API has added, as YAML for the config file."""
    click.echo(remote.call("/v1/export")["yaml"], nl=False)
