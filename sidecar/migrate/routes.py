"""Writes branches as the config's routes and outputs."""

import re
from typing import Any

from sidecar.migrate import patterns
from sidecar.migrate.field_filters import shared_filter
from sidecar.migrate.model import Branch, Feed, Names, Notes, Send
from sidecar.migrate.options import Unconvertible
from sidecar.migrate.reader import Element
from sidecar.routing.names import escape_target

type Entry = dict[str, Any]


class RouteList:
    def __init__(self, notes: Notes) -> None:
        self.routes: list[tuple[str, Entry]] = []
        """Each with its comment."""
        self.outputs: dict[str, tuple[str, Entry]] = {}
        self.needs_pool = False
        self.objections: dict[str, str] = {}
        """Why a plugin has to stay after all, by its place."""
        self._notes = notes
        self._names = Names()
        self._output_names: dict[object, str] = {}

    def is_taken(self, pattern: str) -> bool:
        return patterns.covered(pattern, [route["match"] for _, route in self.routes])

    def add(self, comment: str, pattern: str, route: Entry) -> None:
        if not self.is_taken(pattern):
            self.routes.append(
                (comment, {"match": pattern} | {key: value for key, value in route.items() if value})
            )

    def output(self, identity: object, wish: str, comment: str, options: Entry) -> str:
        if identity not in self._output_names:
            name = self._names.new(re.sub(r"\W", "_", wish, flags=re.ASCII)[:56])
            self._output_names[identity], self.outputs[name] = name, (comment, options)
        return self._output_names[identity]

    def discard(self, comment: str, pattern: str) -> None:
        if not self.is_taken(pattern):
            self.add(comment, pattern, {"outputs": [self.output("discard", "discard", "", {"type": "null"})]})

    def add_branch(self, rule: Element, pattern: str, branch: Branch, results: str) -> None:
        if not branch.converted:
            self.discard(str(rule), pattern)
            return
        if self.is_taken(pattern):
            return
        route = self._route(branch)
        if "${" in route["target"]:  # a result feeds only a target with a fixed name
            for tag in results.split():
                if patterns.is_literal(tag) and route["target"] == "${tag}":
                    name = escape_target(tag.removeprefix(route["remove_tag_prefix"]).removeprefix("."))
                    prefix = route["remove_tag_prefix"] if route["output_tag"] else ""
                    self.add(
                        f"Results that go on to {rule}",
                        tag,
                        route | {"target": name, "remove_tag_prefix": prefix},
                    )
                else:
                    self._notes.add(
                        rule, f"results tagged {tag} feed no target here; give them a route with a fixed one"
                    )
                    self.needs_pool = True
        self.add(str(rule), pattern, route)

    def _route(self, branch: Branch) -> Entry:
        feeds = [action for action in branch.converted if isinstance(action, Feed)]
        sends = [action for action in branch.converted if isinstance(action, Send)]
        feeds.sort(key=lambda feed: "${" not in feed.target)
        targets = list(dict.fromkeys(feed.target for feed in feeds))
        is_retagged = any(send.remove_prefix or send.add_prefix for send in sends)
        route: Entry = {
            "remove_tag_prefix": next(
                filter(None, (a.remove_prefix for a in branch.converted)), ""
            ).removesuffix("."),
            "target": targets[0] if targets else "",
            "copy_to": targets[1:],
            "outputs": [self._name_of(send) for send in sends],
            "output_tag": sends[0].add_prefix + "${tag}" if is_retagged else "",
        }
        try:
            include, exclude = shared_filter(feeds)
        except Unconvertible as error:
            self.objections |= {f.origin.place: str(error) for f in feeds if f.include or f.exclude}
            return route
        if include or exclude:
            route |= {"include": include, "exclude": exclude, "whole_to_outputs": bool(sends)}
        return route

    def _name_of(self, send: Send) -> str:
        wish = send.origin.values.get("@id") or send.options["type"]
        return self.output(send, "discard" if wish == "null" else wish, str(send.origin), send.options)
