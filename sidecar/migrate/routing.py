"""Follows records and results through fluentd's labels, and merges the labels into one list of routes.

The sidecar knows a record by its tag alone. fluentd sends it only what a converted `<match>` takes, and gets
back the results that a `<match>` or `<filter>` of its own takes. A rule that would have to be on both sides
for that to work is put in `objections`, and the conversion is tried again without it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sidecar.migrate import patterns
from sidecar.migrate.matches import Matches, label_of, pattern_of
from sidecar.migrate.model import Branch, Feed, Query, Stay
from sidecar.migrate.options import Unconvertible
from sidecar.migrate.patterns import EVERYTHING
from sidecar.migrate.reader import Element


@dataclass
class Step:
    """A branch of a `<match>`, or a `<filter>`, at its place in a label."""

    label: str
    rule: Element
    branch: Branch
    earlier: list[str]
    """The patterns that take records before it."""
    results: str = ""
    """The tags of the results that reach it."""

    @property
    def stays(self) -> list[Stay]:
        return [action for action in self.branch.actions if isinstance(action, Stay)]

    @property
    def is_converted(self) -> bool:
        return bool(self.branch.converted) or not self.stays

    def share_of(self, tags: str) -> str:
        shares = (patterns.within(word, self.branch.pattern) for word in tags.split() if self.branch.pattern)
        return patterns.union(share for share in shares if not patterns.covered(share, self.earlier))


@dataclass
class Path:
    """One route: to the step's converted actions, or, if it has none, back to fluentd."""

    pattern: str
    step: Step


def _source_tags(source: Element) -> str:
    tag = source.values.get("tag", "")
    if source.type in ("tail", "dummy", "sample") and patterns.is_literal(tag.replace("*", "")) and tag:
        return tag.replace("**", "*").replace("*", "**")  # tail puts the file's path there
    return EVERYTHING


class Routing:
    def __init__(self, matches: Matches) -> None:
        self.steps: dict[str, list[Step]] = {}
        self.objections: dict[str, str] = {}
        """Why the element at each of these places cannot be converted after all."""
        self.unmatched: dict[str, str] = defaultdict(str)
        """For each label, the tags of the results that no rule takes."""
        self._matches = matches
        self._entering: dict[str, list[str]] = defaultdict(list)

    def all_steps(self) -> Iterator[Step]:
        return (step for steps in self.steps.values() for step in steps)

    def feeds(self) -> dict[Feed, str]:
        """With the tags that each one gets."""
        tags: dict[Feed, str] = {}
        for step in self.all_steps():
            for feed in step.branch.actions:
                if isinstance(feed, Feed):
                    tags[feed] = patterns.union([tags.get(feed, ""), step.branch.pattern])
        return tags

    def add_source(self, source: Element) -> None:
        self.enter(label_of(source), _source_tags(source))
        self._enter_named_labels(source, but=label_of(source))

    def enter(self, label: str, tags: str = "") -> None:
        self._entering[label] += tags.split()
        if label in self.steps:
            return
        self.steps[label] = list(self._steps_of(label))
        for step in self.steps[label]:
            for action in step.branch.actions:
                origin = action.origin
                if isinstance(action, Feed) and origin.type != "norikra":
                    self.enter(action.counter.label if action.counter else self._matches.stores[origin].label)
                elif isinstance(action, Stay) and origin.type == "relabel":
                    self.enter(label_of(origin), step.branch.pattern or EVERYTHING)
                elif isinstance(action, Stay):  # it may emit any tag, here or where it says
                    self._entering[label] += [EVERYTHING] * (step.rule.name == "match")
                    self._enter_named_labels(origin)

    def _enter_named_labels(self, element: Element, but: str | None = None) -> None:
        for value in (value for inner in element.walk() for value in inner.values.values()):
            label = "" if value == "@ROOT" else value
            if value and label != but and label in self._matches.labels:
                self.enter(label, EVERYTHING)

    def _steps_of(self, label: str) -> Iterator[Step]:
        earlier: list[str] = []
        for rule in self._matches.labels.get(label, ()):
            if rule.name == "filter":
                pattern = EVERYTHING
                with suppress(Unconvertible):
                    pattern = pattern_of(rule)
                branches = [Branch(pattern, (Stay(rule, "the sidecar has no filters"),))]
            else:
                branches = self._matches.of_rule(rule, label)
            for branch in branches:
                if not (branch.pattern and patterns.covered(branch.pattern, earlier)):
                    yield Step(label, rule, branch, earlier.copy())
                    earlier += [branch.pattern] * (rule.name == "match")

    def add_results(self, query: Query, tags: str) -> None:
        self.enter(query.label, tags)
        filters: list[tuple[Step, str]] = []
        steps = self.steps[query.label]
        for step in steps:
            if not (share := step.share_of(tags)):
                continue
            if step.rule.name == "filter":
                filters.append((step, share))
                continue
            step.results = patterns.union([step.results, share])
            passed = [earlier.rule.place for earlier, filtered in filters if step.share_of(filtered)]
            if step.is_converted and (passed or step.stays):
                needed = (
                    f"the filter at {passed[0]}" if passed else f"the store at {step.stays[0].origin.place}"
                )
                self.objections[step.rule.place] = f"the results of {query.name} reach it by way of {needed}"
        taken = [step.branch.pattern for step in steps if step.rule.name == "match"]
        left = [word for word in tags.split() if not patterns.covered(word, taken)]
        self.unmatched[query.label] = patterns.union([self.unmatched[query.label], *left])

    def paths(self) -> list[Path]:
        """Labels whose tags are all known come first, narrowed to those tags."""
        used = [
            label for label, steps in self.steps.items() if any(s.is_converted or s.results for s in steps)
        ]
        closed = {label for label in used if len(used) > 1 and EVERYTHING not in self._entering[label]}
        paths: list[Path] = []
        for label in sorted(used, key=lambda label: (label not in closed, bool(label))):
            own = []
            for step in self.steps[label]:
                pattern = step.branch.pattern if step.is_converted else step.results
                if step.is_converted and label in closed:
                    pattern = step.share_of(patterns.union(self._entering[label]))
                if pattern:
                    own.append(Path(pattern, step))
            for later in own:
                for earlier in paths:
                    self._check_apart(earlier, later, earlier.step.label in closed and label not in closed)
            paths += own
        return paths

    def _check_apart(self, earlier: Path, later: Path, may_carve_out: bool) -> None:
        shared = later.step.share_of(earlier.step.share_of(patterns.within(earlier.pattern, later.pattern)))
        if not shared or earlier.step.branch.actions == later.step.branch.actions:
            return
        known = patterns.union(tags for tags in self._entering[later.step.label] if tags != EVERYTHING)
        is_known = known and patterns.within(shared, known)
        if may_carve_out and not is_known and not patterns.covered(later.pattern, [shared]):
            remark = f"records tagged {shared} now follow {earlier.step.rule.place}, from any source"
            self._matches.notes.add(later.step.rule, remark)
            return
        step, other = (later.step, earlier.step) if later.step.is_converted else (earlier.step, later.step)
        if step.is_converted:
            self.objections[step.rule.place] = (
                f"only labels tell its records from those of {other.rule.place}"
            )
