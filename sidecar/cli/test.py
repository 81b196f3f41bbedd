"""`sidecar test`."""

import sys
from pathlib import Path

import click

from sidecar import counters
from sidecar.cli._offline import drop_summary, read_tables, silence_log

_COLOURS = {"- ": "red", "+ ": "green"}


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def command(files: tuple[Path, ...]) -> None:
    """Run YAML tests of a config: events in, rows expected.

    A folder stands for the *.test.yaml files in it. In a diff, - is expected and + is what came.
    """
    silence_log()
    outcomes = [passed for path in files for file in _test_files(path) for passed in _run_file(file)]
    click.echo(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    sys.exit(0 if all(outcomes) else 1)


def _test_files(path: Path) -> list[Path]:
    found = sorted([*path.rglob("*.test.yaml"), *path.rglob("*.test.yml")]) if path.is_dir() else [path]
    if not found:
        raise click.ClickException(f"{path} holds no *.test.yaml file")
    return found


def _run_file(path: Path) -> list[bool]:
    from sidecar.config.load import ConfigError
    from sidecar.simulation.scenarios import load_suite
    from sidecar.simulation.simulation import Simulation
    from sidecar.simulation.verdicts import differences

    try:
        suite = load_suite(path)
    except ConfigError as error:
        click.echo(f"{click.style('FAIL', 'red')} {path}\n{error}")
        return [False]
    outcomes, tables = [], read_tables(suite.loaded)
    for index, scenario in enumerate(suite.scenarios):
        counters.totals.clear()
        until = scenario.time_of(scenario.until)
        simulation = Simulation(suite.loaded.rules, scenario.start_time, until, tables)
        diff = differences(scenario, simulation)
        verdict = click.style("FAIL", "red") if diff else click.style("ok  ", "green")
        click.echo(f"{verdict} {suite.where(('tests', index))} {scenario.name}")
        for line in [*diff, *drop_summary(simulation.pipeline.engine)] if diff else ():
            click.secho(f"     {line}", fg=_COLOURS.get(line[:2]))
        outcomes.append(not diff)
    return outcomes
