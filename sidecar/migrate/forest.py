"""fluent-plugin-forest, which makes an output for each tag from a template."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sidecar.migrate import patterns
from sidecar.migrate.options import Options, Unconvertible
from sidecar.migrate.reader import Element

_PLACEHOLDER = re.compile(
    r"(?:\$\{|__)(tag|escaped_tag|hostname|tag_parts\[(-?\d+)(?:(\.\.\.?)(-?\d+))?\])(?:\}|__)", re.IGNORECASE
)
_NEVER_READ = re.compile(r"buffer_path|@id")


@dataclass(frozen=True)
class Tree:
    pattern: str
    element: Element
    """The output, with our placeholders in place of forest's."""
    remove_prefix: str
    add_prefix: str


def _retagged(glob: str, removed: str, added: str) -> list[str]:
    return (added + glob.removeprefix(removed)).split(".")


class _Filler:
    """Fills in placeholders for the tags of one pattern, as far as the pattern fixes them."""

    def __init__(self, pattern: str, removed: str, added: str, forest: Options) -> None:
        self._pattern, self._removed, self._added = pattern, removed, added
        self._separator = forest.fixed("escape_tag_separator", "_")
        self._hostname = forest.text("hostname", None)
        self._literal = _retagged(pattern, removed, added) if patterns.is_literal(pattern) else None

    def _parts(self) -> list[str]:
        if self._literal:
            return self._literal
        globs = patterns.alternatives(self._pattern)
        lengths = {len(_retagged(glob, self._removed, self._added)) for glob in globs}
        if "**" in self._pattern or len(lengths) > 1:
            raise Unconvertible("a placeholder takes apart tags whose number of parts varies")
        return [f"${{tag[{index}]}}" for index in range(lengths.pop())]

    def _fill(self, found: re.Match[str]) -> str:
        name, first, dots, last = found.groups()
        match name.lower():
            case "tag":
                return ".".join(self._literal or ["${tag}"])
            case "escaped_tag":
                return self._separator.join(self._parts())
            case "hostname" if self._hostname:
                return self._hostname
            case "hostname":
                raise Unconvertible("a placeholder names the host; set `hostname` to have it converted")
        if dots or self._literal:
            end = int(last or first) + (dots != "...")
            return ".".join(self._parts()[int(first) : None if end == 0 and dots != "..." else end])
        return f"${{tag[{first}]}}"

    def filled(self, element: Element) -> Element:
        values = {
            key: value if _NEVER_READ.fullmatch(key) else _PLACEHOLDER.sub(self._fill, value)
            for key, value in element.values.items()
        }
        children = [child if child.name == "secondary" else self.filled(child) for child in element.children]
        return Element(element.name, element.argument, element.place, values, children)


def _merged(template: Element, case: Element, subtype: str) -> Element:
    replaced = {(child.name, child.argument) for child in case.children if child.argument}
    kept = [child for child in template.children if (child.name, child.argument) not in replaced]
    values = template.values | case.values | {"@type": subtype}
    return Element(case.name, case.argument, case.place, values, case.children + kept)


def trees(forest: Options, pattern: str) -> Iterator[Tree]:
    """The outputs for the tags of `pattern`. The first whose own pattern matches takes a record."""
    prefixes = forest.fixed("remove_prefix", ""), forest.fixed("add_prefix", "")
    removed, added = (prefix and f"{prefix}." for prefix in prefixes)
    if removed and not patterns.covered(pattern, [f"{removed}**"]):
        raise Unconvertible("remove_prefix applies to only some of its tags")
    template = (forest.element.named("template") or [Element("template", "", forest.element.place)])[-1]
    cases = forest.element.named("case", "pattern")
    forest.skip("<template>", "<case>", "<pattern>")
    earlier: list[str] = []
    for case in [*cases, Element("template", "", template.place)]:
        own = case.argument or patterns.EVERYTHING
        if added:
            own = patterns.without_prefix(patterns.intersection(own, f"{added}**"), added[:-1])
        own = patterns.intersection(pattern, patterns.surrounded(removed, own))
        if patterns.covered(own, earlier):
            continue
        earlier.append(own)
        element = _merged(template, case, forest.required("subtype"))
        is_listed = all(map(patterns.is_literal, own.split()))
        for part in own.split() if is_listed else [own]:
            yield Tree(part, _Filler(part, removed, added, forest).filled(element), removed, added)
