"""A conversion as commented YAML."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from sidecar.migrate.conversion import Conversion

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)

    def represent_items(self, items: list[Any]) -> yaml.Node:
        is_flat = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def _dumped(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def commented(text: str) -> str:
    return "".join(f"# {_UNPRINTABLE.sub(' ', line)}".rstrip() + "\n" for line in text.splitlines())


def _section(name: str, entries: Iterable[str]) -> str:
    body = "".join(entries)
    return f"{name}:\n{textwrap.indent(body, '  ')}" if body else ""


def _queries(conversion: Conversion) -> Iterator[str]:
    for query in conversion.queries:
        entry = _dumped({query.name: query.entry})
        if query in conversion.refused:
            entry = commented(f"{conversion.refused[query]}\n{entry}")
        yield commented(str(query.origin)) + entry


def config_text(conversion: Conversion) -> str:
    routes, outputs = conversion.route_list.routes, conversion.route_list.outputs
    sections = [
        _section("inputs", (commented(comment) + _dumped([entry]) for comment, entry in conversion.inputs)),
        "api: {}  # Norikra's RPC and JSON API, on loopback\n" * conversion.needs_api,
        _section("routes", (commented(comment) + _dumped([route]) for comment, route in routes)),
        _section("targets", (_dumped({name: target}) for name, target in conversion.targets.items())),
        _section("queries", _queries(conversion)),
        _section(
            "outputs",
            (commented(comment) + _dumped({name: entry}) for name, (comment, entry) in outputs.items()),
        ),
    ]
    return "\n".join(filter(None, sections))
