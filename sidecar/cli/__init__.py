"""The `sidecar` command. Each subcommand is the `command` of its own module, imported only when run."""

from importlib import import_module
from pkgutil import iter_modules

import click


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup)
@click.version_option(package_name="fluent-sidecar", prog_name="sidecar")
def main() -> None:
    """Windowed SQL on fluentd's records."""
