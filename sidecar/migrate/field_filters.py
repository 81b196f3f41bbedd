"""The Norikra plugin's `include` and `exclude` as a route's. What it kept from Norikra stays out."""

import re
from collections.abc import Mapping, Sequence

from sidecar.language.plan import Field
from sidecar.language.planner import plan_query
from sidecar.migrate.model import Feed
from sidecar.migrate.options import Options, Unconvertible
from sidecar.routing.fields import field_filter

type Filter = tuple[list[str], list[str]]
"""Fields to include, and fields to exclude."""

_ONE_GROUP = re.compile(r"([^()|]*)\((?:\?:)?([^()]*)\)([^()|]*)")
_PLAIN = re.compile(r"(\^|\\A)?((?:[\w@-]|\\[.-]|\.\*)+)(\$|\\z)?")


def read_filters(options: Options) -> dict[str, list[str]]:
    names = {key: options.items(key) for key in ("include", "exclude") if key in options}
    regexps = [key for key in ("include_regexp", "exclude_regexp") if key in options]
    return names | {key: _globs(key, options.fixed(key, "")) for key in regexps}


def _globs(key: str, regexp: str) -> list[str]:
    grouped = _ONE_GROUP.fullmatch(regexp)
    head, choices, tail = grouped.groups() if grouped else ("", regexp, "")
    globs = []
    for choice in choices.split("|") if regexp else ():
        if not (plain := _PLAIN.fullmatch(head + choice + tail)):
            raise Unconvertible(f"{key} cannot be written as names with *")
        start, text, end = plain.groups()
        glob = "*" * (not start) + text.replace(".*", "*").replace("\\", "") + "*" * (not end)
        globs.append(re.sub(r"\*+", "*", glob))
    return globs


def filter_of(filters: Mapping[str, list[str]]) -> Filter:
    """In the plugin, `*` on one side means that the other side decides."""
    include, exclude = (
        [name for name in filters.get(side, []) if name != "*"] + filters.get(f"{side}_regexp", [])
        for side in ("include", "exclude")
    )
    if filters.get("exclude") == ["*"]:
        return include, []
    return [] if exclude and filters.get("include") == ["*"] else include, exclude


def _widened(chosen: Filter, needed: Sequence[str]) -> Filter:
    include, exclude = chosen
    keep = field_filter([], exclude)
    if lost := [name for name in needed if keep and not keep(name)]:
        raise Unconvertible(f"it excludes {lost[0]}, which a counter beside it reads")
    return include and list(dict.fromkeys([*include, *needed])), exclude


def shared_filter(feeds: Sequence[Feed]) -> Filter:
    """A route has one filter for all its targets."""
    filters = [(feed.include, feed.exclude) for feed in feeds if not feed.counter]
    if not any(map(any, filters)):
        return [], []
    paths = [
        leaf.path
        for feed in feeds
        if feed.counter
        for stream in plan_query(feed.counter.entry["sql"]).streams
        for leaf in stream.reads
        if isinstance(leaf, Field)
    ]
    if any(other != filters[0] for other in filters) or {(), ("*",)} & set(paths):
        raise Unconvertible("another store of its <match> needs the fields that it leaves out")
    return _widened(filters[0], [str(path[0]) for path in paths])
