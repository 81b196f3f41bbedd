"""Runs events through a pipeline in this process, with the code behind `sidecar replay` and `sidecar test`.

rows = replay({"queries": {"q": {"sql": "SELECT a FROM www"}}}, [(1000, "www", {"a": 1})])
assert rows == [(1000, "q", {"a": 1})]
"""

import yaml
from click.testing import CliRunner

from sidecar import counters
from sidecar.cli import main
from sidecar.config.schema import Config
from sidecar.config.section import convert
from sidecar.pipeline.rules import rules_of
from sidecar.simulation.simulation import simulate


def rules(config):
    """`config` is a dict or YAML text."""
    return rules_of(convert(yaml.safe_load(config) if isinstance(config, str) else config, Config))


def replay(config, events, start=None, until=None, tables=None):
    """`(time, tag, record)` events in, `(time, query, row)` out. Times are epoch milliseconds."""
    results = simulate(rules(config), events, start, until, tables)
    return [(result.time, result.query, row) for result in results for row in result.rows]


def sidecar(*arguments, input=None):
    """Runs a command. The result has `exit_code`, `stdout`, `stderr` and both in `output`."""
    return CliRunner().invoke(main, list(map(str, arguments)), input=input, catch_exceptions=False)


def counted(name, **labels):
    """The sum of a counter's series that have these labels."""
    series = counters.totals.get(name, {})
    return sum(amount for key, amount in series.items() if labels.items() <= dict(key).items())
