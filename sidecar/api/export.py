"""What the API has added, as YAML for the config file."""

from collections.abc import Mapping
from typing import Any

import msgspec
import yaml

from sidecar.config.substitution import literally
from sidecar.server.additions import Additions


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(additions: Additions) -> str:
    """Suspended queries are commented out."""

    def dump(section: str, entries: Mapping[str, Any]) -> str:
        plain = _literal(msgspec.to_builtins({section: entries}))
        return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)

    targets = {name: target for name, target in additions.targets.items() if target.fields}
    running = {name: query for name, query in additions.queries.items() if name not in additions.suspended}
    text = (dump("targets", targets) if targets else "") + dump("queries", running)
    if additions.suspended:
        resting = dump("queries", {name: additions.queries[name] for name in sorted(additions.suspended)})
        text += "# Suspended:\n" + "".join(f"#{line}\n" for line in resting.splitlines()[1:])
    return text


def _literal(value: Any) -> Any:
    """A caller's `${file:…}` must stay text, and not read the file once it stands in the config."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_literal, value))
    return literally(value) if isinstance(value, str) else value
