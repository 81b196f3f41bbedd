"""Queries and targets that came through the API, and how they join those of the config file."""

import logging
from typing import Any

import msgspec
from msgspec.structs import replace

from sidecar.config.schema import Config, Query, Target

_log = logging.getLogger(__name__)


class Additions(msgspec.Struct, frozen=True):
    queries: dict[str, Query] = {}
    targets: dict[str, Target] = {}
    suspended: frozenset[str] = frozenset()
    """Those of `queries` that do not run."""
    notes: dict[str, Any] = {}
    """Plain data that the API wants to last; the server does not read it."""

    def yielding_to(self, config: Config) -> Additions:
        """The config file takes over any query that it defines too."""
        if not (taken := self.queries.keys() & config.queries.keys()):
            return self
        _log.info("the config file now defines %s, added through the API before", ", ".join(sorted(taken)))
        queries = {name: query for name, query in self.queries.items() if name not in taken}
        return replace(self, queries=queries, suspended=self.suspended - taken)

    def merged_into(self, config: Config) -> Config:
        running = {name: query for name, query in self.queries.items() if name not in self.suspended}
        targets = self.targets | config.targets
        for name in self.targets.keys() & config.targets.keys():
            targets[name] = replace(targets[name], fields=self.targets[name].fields | targets[name].fields)
        return replace(config, queries=config.queries | running, targets=targets)
