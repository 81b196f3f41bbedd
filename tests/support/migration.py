"""Runs `sidecar migrate`, then `check` and `replay` on what it prints."""

import json

import yaml
from click.testing import CliRunner

from sidecar.cli import main

START = 1_767_225_600 // 25_200 * 25_200
"""A multiple of every interval that the tests use."""


def sidecar(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


class Migration:
    def __init__(self, folder, conf, queries=None):
        """`conf` is a path or a config's text. `queries` is a path, or maps names to (group, expression)."""
        self.folder = folder
        if isinstance(conf, str):
            (folder / "td.conf").write_text(conf, encoding="utf-8", newline="")
            conf = folder / "td.conf"
        if isinstance(queries, dict):
            saved = [
                {"name": name, "group": group, "expression": sql} for name, (group, sql) in queries.items()
            ]
            (queries := folder / "stats.json").write_text(json.dumps({"queries": saved}))
        result = sidecar("migrate", conf, *["--stats", queries] * bool(queries))
        assert result.exit_code == 0, result.stderr
        self.notes = result.stderr.replace(f"{folder}/", "")
        self.config = yaml.safe_load(result.stdout)
        self.path = folder / "sidecar.yaml"
        self.path.write_text(result.stdout, encoding="utf-8")
        checked = sidecar("check", self.path)
        assert checked.exit_code == 0, checked.stderr + result.stdout

    @property
    def routes(self):
        """Each as its pattern, and the names of its targets and outputs."""
        return [
            (
                route["match"],
                *filter(None, [route.get("target")]),
                *route.get("copy_to", ()),
                *route.get("outputs", ()),
            )
            for route in self.config.get("routes", ())
        ]

    def replay(self, events, seconds):
        """The (tag, record) pairs that (tag, record) events give within that time."""
        lines = [json.dumps({"time": START + 1, "tag": tag, "record": record}) for tag, record in events]
        (path := self.folder / "events.jsonl").write_text("\n".join(lines))
        result = sidecar("replay", self.path, path, "--start", START, "--until", START + seconds)
        assert result.exit_code == 0, result.stderr
        return [(row["tag"], row["record"]) for row in map(json.loads, result.stdout.splitlines())]
