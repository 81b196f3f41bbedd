"""Puts the new config together, and says what is left for fluentd to do."""

import re
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from sidecar.config.api import is_loopback
from sidecar.config.inputs import ForwardInput
from sidecar.migrate import patterns
from sidecar.migrate.checking import query_faults
from sidecar.migrate.connections import FLUENTD_PORT, forward_input
from sidecar.migrate.matches import Matches, label_of
from sidecar.migrate.model import ROOT, Names, Query, Send
from sidecar.migrate.norikra import NEEDLESS, TARGET, NorikraStore, result_tags, targets_in
from sidecar.migrate.options import Options, Unconvertible
from sidecar.migrate.reader import Element
from sidecar.migrate.routes import Entry, RouteList
from sidecar.migrate.routing import Routing
from sidecar.migrate.stats import Stats, apply_fetch, is_delivered_by_group
from sidecar.migrate.time_keys import with_record_time

LOOPBACK_ADDRESS = "127.0.0.1"

_FLUENTDS_OWN_LABELS = ("@ERROR", "@FLUENT_LOG")
_FLUENTDS_OWN_TAGS = "fluent.**"
_PLAIN_LISTENER_KEYS = {"@type", "type", "@id", "@label", "@log_level", "log_level", "bind", "port"}


@dataclass
class Original:
    """The top level of a td-agent config."""

    sources: list[Element] = field(default_factory=list)
    labels: dict[str, list[Element]] = field(default_factory=lambda: {ROOT: []})
    others: list[Element] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    ports: set[str] = field(default_factory=set)

    def add(self, parent: Element, label: str = ROOT) -> None:
        for element in parent.children:
            self.ports.update(inner.values.get("port", "") for inner in element.walk())
            match element.name:
                case "source":
                    self.sources.append(element)
                case "match" | "filter":
                    self.labels[label].append(element)
                case "worker":
                    self.add(element, label)
                case "label":
                    self.labels.setdefault(element.argument, [])
                    self.add(element, element.argument)
                case _:
                    self.others.append(element)


def convert(original: Original, stats: Stats) -> Conversion:
    """Each try may find more that has to stay in fluentd, which changes where the rest goes."""
    held_back = {
        rule.place: "it takes fluentd's own log"
        for rule in original.labels[ROOT]
        if re.fullmatch(r"fluent\.[\w.*]+", rule.argument) and rule.name == "match"
    }
    while True:
        conversion = Conversion(original, stats, held_back)
        if conversion.objections.keys() <= held_back.keys():
            return conversion
        held_back = conversion.objections | held_back


class Conversion:
    def __init__(self, original: Original, stats: Stats, held_back: dict[str, str]) -> None:
        self.original = original
        self.staying: dict[Element, str] = {}
        self.inputs: list[tuple[str, Entry]] = []
        self.new_listeners: dict[str, int] = {}
        """The forward sources that fluentd needs for results, as a port for each label."""
        self.refused: dict[Query, str] = {}
        """Queries that cannot run here."""
        self.unfetched: list[Query] = []
        self._free_ports = (port for port in count(ForwardInput().port) if str(port) not in original.ports)
        self._own_port = next(self._free_ports)

        self.matches = Matches(original.labels, held_back, Names({query.name for query in stats.queries()}))
        self.notes = self.matches.notes
        self.routing = Routing(self.matches)
        self._follow_sources()
        self.queries = self._gather_queries(stats)
        self._follow_results()
        self._place_sources()
        self.route_list = RouteList(self.notes)
        self._write_routes()
        self.targets = self._declared_targets(stats)
        self.objections = (
            self.routing.objections
            or self.route_list.objections
            or self._objections_to_loops()
            or self._objections_to_queries()
        )

    def _follow_sources(self) -> None:
        for source in self.original.sources:
            if source.type == "norikra":
                self.routing.enter(label_of(source))
            else:
                self.routing.add_source(source)
        if all(source.type == "norikra" for source in self.original.sources):  # part of a larger config
            self.routing.enter(ROOT, patterns.EVERYTHING)

    @property
    def stores(self) -> list[NorikraStore]:
        origins = dict.fromkeys(feed.origin for feed in self.routing.feeds() if not feed.counter)
        return [self.matches.stores[origin] for origin in origins]

    def _gather_queries(self, stats: Stats) -> list[Query]:
        feeds = [feed for feed in self.routing.feeds() if feed.counter]
        groups = [query.entry.get("group", "") for query in stats.queries()]
        groups += [group for store in self.stores for group in store.groups()]
        internal = [feed.target for feed in feeds]
        internal += [
            name.replace(TARGET, ".*") for name in re.findall(r"LOOPBACK\(([\w${}]+)\)", " ".join(groups))
        ]
        queries = {query.name: query for store in self.stores for query in store.queries(internal)}
        # The stats file also holds the instances of the filter's templates.
        generated = "|".join(".+".join(map(re.escape, name.split(TARGET))) for name in queries) or "(?!)"
        norikras = [
            *queries.values(),
            *(query for query in stats.queries() if not re.fullmatch(generated, query.name)),
        ]
        for store in self.stores:
            try:
                self._adapt_to(store, norikras)
            except Unconvertible as error:
                self.routing.objections[store.element.place] = str(error)
        for source in self.original.sources:
            if source.type == "norikra":
                self._convert_fetches(source, norikras)
        return [*norikras, *(feed.counter for feed in feeds if feed.counter)]

    def _adapt_to(self, store: NorikraStore, queries: list[Query]) -> None:
        for fetch in store.fetches:
            apply_fetch(fetch, store.label, queries)
        for query in queries:
            for key in store.time_keys_of(query):
                query.entry["sql"] = with_record_time(query.entry["sql"], key)

    def _convert_fetches(self, source: Element, queries: list[Query]) -> None:
        for fetch in source.named("fetch"):
            try:
                Options(source).finish(f"{NEEDLESS}|<fetch>")
                apply_fetch(fetch, label_of(source), queries)
            except Unconvertible as error:
                self.staying[fetch] = str(error)
                self.routing.enter(label_of(source), patterns.EVERYTHING)

    def _follow_results(self) -> None:
        read_by = {feed.counter: tags for feed, tags in self.routing.feeds().items()}
        for query in self.queries:
            if is_delivered_by_group(query):
                continue
            if query.tags:
                tags = query.tags if isinstance(query.tags, str) else query.tags(read_by[query])
                self.routing.add_results(query, tags)
            else:
                self.unfetched.append(query)

    def _place_sources(self) -> None:
        stays = {stay.origin: stay.reason for step in self.routing.all_steps() for stay in step.stays}
        is_needed = self.original.unread or any(
            step.stays
            and not (step.branch.pattern and patterns.covered(step.branch.pattern, [_FLUENTDS_OWN_TAGS]))
            for step in self.routing.all_steps()
        )
        for source in self.original.sources:
            try:
                if source.type == "forward" and is_needed:
                    raise Unconvertible("rules that stay in fluentd need its records")
                if source.type == "forward":
                    self.inputs.append((str(source), forward_input(Options(source), self.notes)))
                elif source.type != "norikra":
                    raise Unconvertible("the sidecar receives only the Forward protocol")
            except Unconvertible as error:
                self.staying[source] = str(error)
        self.keeps_fluentd = bool(self.staying or is_needed or not self.inputs)
        if self.keeps_fluentd:
            self.inputs.append(
                ("For fluentd", {"type": "forward", "bind": LOOPBACK_ADDRESS, "port": self._own_port})
            )
        self.staying |= stays
        for label in _FLUENTDS_OWN_LABELS:
            if label not in self.routing.steps:
                self.staying |= dict.fromkeys(
                    self.original.labels.get(label, ()), f"only fluentd sends to {label}"
                )

    def _write_routes(self) -> None:
        routes, paths = self.route_list, self.routing.paths()
        for query in self.unfetched:
            tag = result_tags(
                "query." + re.sub(r"[^\w.${}-]", "*", query.name) + f".{TARGET}" * _is_unnamed_template(query)
            )
            if any(patterns.within(tag, path.pattern) for path in paths):
                routes.add(f"Leaves the results of {query.name} to be fetched", tag, {"target": "${tag}"})
        for path in paths:
            step = path.step
            if step.is_converted:
                routes.add_branch(step.rule, path.pattern, step.branch, step.results)
            else:
                self._return_to_fluentd(f"Results for {step.rule}", path.pattern, step.label)
        for label, tags in self.routing.unmatched.items():
            if self.original.unread:
                self._return_to_fluentd("Results for the files that were not read", tags, label)
            else:
                routes.discard("No <match> took these results", tags)

    def _return_to_fluentd(self, comment: str, pattern: str, label: str) -> None:
        if not self.route_list.is_taken(pattern):
            options = {"type": "forward", "servers": [self._listener_for(label)]}
            name = self.route_list.output(("fluentd", label), f"fluentd{label.lower()}", "", options)
            self.route_list.add(comment, pattern, {"outputs": [name]})

    def _listener_for(self, label: str) -> Entry:
        for source in self.original.sources:
            port, bind = source.values.get("port", str(FLUENTD_PORT)), source.values.get("bind", "0.0.0.0")
            is_plain = not source.children and source.values.keys() <= _PLAIN_LISTENER_KEYS
            is_local = bind in ("0.0.0.0", LOOPBACK_ADDRESS) and re.fullmatch("[1-9][0-9]{0,4}", port)
            if source.type == "forward" and label_of(source) == label and is_plain and is_local:
                return {"host": LOOPBACK_ADDRESS, "port": int(port)}
        if label not in self.new_listeners:
            self.new_listeners[label] = next(self._free_ports)
        return {"host": LOOPBACK_ADDRESS, "port": self.new_listeners[label]}

    def _declared_targets(self, stats: Stats) -> dict[str, Entry]:
        declared = {name: fields for name, fields in stats.fields().items() if name.isidentifier()}
        read = [
            target for query in self.queries if query.origin.name == "query" for target in targets_in(query)
        ]
        for store in self.stores:
            store.note_untyped_targets()
            for name in dict.fromkeys([*declared, *store.named_targets(), *read]):
                declared[name] = declared.get(name, {}) | store.fields_of(name)
        return {name: {"fields": fields} for name, fields in declared.items() if fields}

    def _objections_to_loops(self) -> dict[str, str]:
        ports = {entry["port"] for _, entry in self.inputs}
        return {
            action.origin.place: "it sends to this fluentd's own forward source"
            for step in self.routing.all_steps()
            for action in step.branch.converted
            if isinstance(action, Send) and action.options["type"] == "forward"
            for server in action.options["servers"]
            if server.get("port", FLUENTD_PORT) in ports
            and (server.get("host") in (None, "0.0.0.0") or is_loopback(server["host"]))
        }

    def _objections_to_queries(self) -> dict[str, str]:
        by_name = {query.name: query for query in self.queries}
        while faults := query_faults(self._rules()):
            for name, fault in faults.items():
                if by_name[name].origin.name != "query":  # a counter, which fluentd can go on running
                    return {by_name[name].origin.place: fault}
                self.refused[by_name[name]] = fault
        return {}

    def _rules(self) -> dict[str, Any]:
        return {
            "routes": [route for _, route in self.route_list.routes],
            "targets": self.targets,
            "queries": {query.name: query.entry for query in self.queries if query not in self.refused},
            "outputs": self.route_list.outputs,
        }

    @property
    def norikra_clients(self) -> list[Element]:
        """What stays in fluentd and goes on calling Norikra's RPC."""
        inside = (inner for element in self.staying for inner in element.walk())
        return [e for e in inside if e.name == "fetch" or "norikra" in e.type + e.values.get("subtype", "")]

    @property
    def needs_api(self) -> bool:
        lacks_queries = self.stores and not any(query.origin.name == "query" for query in self.queries)
        return bool(self.unfetched or self.norikra_clients or self.route_list.needs_pool or lacks_queries)


def _is_unnamed_template(query: Query) -> bool:
    return TARGET in query.entry["sql"] and TARGET not in query.name
