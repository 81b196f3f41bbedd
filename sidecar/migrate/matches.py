"""Turns a `<match>` into branches, following copy, forest and relabel to the plugins that do the work."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sidecar.migrate import connections, files, forest, patterns
from sidecar.migrate.checking import check_piece
from sidecar.migrate.counters import COUNTERS, counter_query
from sidecar.migrate.model import ROOT, Action, Branch, Feed, Names, Notes, Send, Stay
from sidecar.migrate.norikra import NorikraStore
from sidecar.migrate.options import Options, Unconvertible
from sidecar.migrate.reader import RUBY, Element
from sidecar.routing.patterns import tag_pattern

MOST_BRANCHES = 1000

_OUTPUTS: dict[str, Callable[[Options, Notes], dict[str, Any]]] = {
    "file": files.file,
    "stdout": files.stdout,
    "null": lambda options, notes: {},
    "forward": connections.forward_output,
    "elasticsearch": connections.elasticsearch,
}
_OTHER_NAMES = {
    "opensearch": "elasticsearch",
    "elasticsearch_data_stream": "elasticsearch",
    "opensearch_data_stream": "elasticsearch",
}


def pattern_of(rule: Element) -> str:
    """Raises Unconvertible if the tags that a `<match>`, `<filter>` or `<case>` takes are not known."""
    if RUBY in rule.argument or "${" in rule.argument:
        raise Unconvertible("its pattern is computed")
    try:
        return patterns.union([tag_pattern(rule.argument or patterns.EVERYTHING).text])
    except ValueError as error:
        raise Unconvertible(str(error)) from None


def label_of(element: Element, enclosing: str = ROOT) -> str:
    """Where the records that a plugin emits go."""
    label = element.values.get("@label", enclosing)
    return ROOT if label == "@ROOT" else label


def reachable(branches: Iterable[Branch]) -> list[Branch]:
    kept: list[Branch] = []
    for branch in branches:
        if not patterns.covered(branch.pattern, [earlier.pattern for earlier in kept]):
            kept.append(branch)
        if len(kept) > MOST_BRANCHES:
            raise Unconvertible(f"it would take more than {MOST_BRANCHES} routes")
    return kept


def _check_fits_one_route(branch: Branch) -> None:
    varying = [feed for feed in branch.actions if isinstance(feed, Feed) and "${" in feed.target]
    sends = [send for send in branch.actions if isinstance(send, Send)]
    prefixes = {feed.remove_prefix for feed in varying}
    prefixes |= {
        send.remove_prefix.removesuffix(".") for send in sends if send.remove_prefix or send.add_prefix
    }
    tags = {(send.remove_prefix, send.add_prefix) for send in sends}
    if len(prefixes) > 1 or len(tags) > 1 or len({feed.target for feed in varying}) > 1:
        raise Unconvertible("its stores change the tag in different ways")
    if len(set(branch.actions)) < len(branch.actions):
        raise Unconvertible("it reaches one output twice")


class Matches:
    def __init__(
        self, labels: Mapping[str, list[Element]], held_back: Mapping[str, str], names: Names
    ) -> None:
        self.labels = labels
        self.notes = Notes()
        self.stores: dict[Element, NorikraStore] = {}
        self.followed_labels: set[str] = set()
        self._held_back = held_back
        self._query_names = names
        self._actions: dict[Element, Action] = {}
        self._trees: dict[tuple[Element, str], list[forest.Tree]] = {}
        self._entered: list[str] = []

    def of_rule(self, rule: Element, label: str, within: str = patterns.EVERYTHING) -> list[Branch]:
        try:
            pattern = patterns.intersection(within, pattern_of(rule))
        except Unconvertible as error:
            return [Branch("", (Stay(rule, str(error)),))]
        return self._of_plugin(rule, pattern, label) if pattern else []

    def _of_plugin(self, element: Element, pattern: str, label: str) -> list[Branch]:
        try:
            if element.place in self._held_back:
                raise Unconvertible(self._held_back[element.place])
            branches = reachable(self._convert(element, pattern, label_of(element, label)))
            for branch in branches:
                _check_fits_one_route(branch)
        except Unconvertible as error:
            return [Branch(pattern, (Stay(element, str(error)),))]
        return branches

    def _convert(self, element: Element, pattern: str, label: str) -> Iterable[Branch]:
        match element.type:
            case "copy":
                return self._copy(element, pattern, label)
            case "forest":
                return self._forest(element, pattern, label)
            case "relabel":
                return self._relabel(label, pattern)
            case "norikra" | "norikra_filter":
                if element not in self.stores:
                    self.stores[element] = NorikraStore(Options(element), label, self.notes)
                return self.stores[element].branches(pattern)
        if element not in self._actions:
            self._actions[element] = self._action(Options(element), label)
        return [Branch(pattern, (self._actions[element],))]

    def _action(self, options: Options, label: str) -> Action:
        element = options.element
        kind = _OTHER_NAMES.get(element.type, element.type)
        if kind in COUNTERS:
            name = self._query_names.new(kind)
            query = counter_query(options, name, f"{name}_input", label, self.notes)
            return Feed(element, f"{name}_input", counter=query)
        if kind not in _OUTPUTS:
            raise Unconvertible("the sidecar has no such plugin" if kind else "it has no type")
        converted = {"type": kind} | _OUTPUTS[kind](options, self.notes)
        check_piece({"outputs": {"piece": converted}})
        return Send(element, converted)

    def _copy(self, element: Element, pattern: str, label: str) -> list[Branch]:
        options = Options(element)
        options.skip("<store>", "deep_copy", "copy_mode")
        options.finish()
        branches = [Branch(pattern, ())]
        for store in element.named("store"):
            if "ignore_if_prev_success" in store.argument:
                raise Unconvertible("a store is used only when another fails")
            own_branches = self._of_plugin(store, pattern, label)
            branches = reachable(
                Branch(patterns.intersection(so_far.pattern, own.pattern), so_far.actions + own.actions)
                for so_far in branches
                for own in own_branches
            )
        return branches

    def _forest(self, element: Element, pattern: str, label: str) -> list[Branch]:
        if (element, pattern) not in self._trees:
            options = Options(element)
            for case in element.named("case", "pattern"):
                pattern_of(case)
            trees = list(forest.trees(options, pattern))
            options.finish()
            self._trees[element, pattern] = trees
        branches = []
        for tree in self._trees[element, pattern]:
            for branch in _whole(self._of_plugin(tree.element, tree.pattern, label)):
                if any(isinstance(action, Feed) for action in branch.actions) and (
                    tree.remove_prefix or tree.add_prefix or not patterns.is_literal(tree.pattern)
                ):
                    raise Unconvertible("it has a counter or Norikra output of its own for each tag")
                branches.append(Branch(branch.pattern, tuple(_retagged(a, tree) for a in branch.actions)))
        return branches

    def _relabel(self, label: str, pattern: str) -> list[Branch]:
        if label not in self.labels or label in self._entered:
            raise Unconvertible(f"the label {label or '@ROOT'} is not defined, or leads back here")
        self._entered.append(label)
        branches: list[Branch] = []
        try:
            for rule in self.labels[label]:
                if rule.name == "match":
                    branches += self.of_rule(rule, label, pattern)
                elif not patterns.covered(
                    patterns.within(pattern, pattern_of(rule)), [b.pattern for b in branches]
                ):
                    raise Unconvertible(f"the filter at {rule.place} applies")
        finally:
            self._entered.pop()
        branches = _whole(branches)
        self.followed_labels.add(label)
        return [*branches, Branch(pattern, ())]


def _whole(branches: list[Branch]) -> list[Branch]:
    """For a plugin that cannot move in part."""
    for branch in branches:
        for action in branch.actions:
            if isinstance(action, Stay):
                raise Unconvertible(
                    f"{action.origin.type or 'the part'} at {action.origin.place} stays: {action.reason}"
                )
    return branches


def _retagged(action: Action, tree: forest.Tree) -> Action:
    if isinstance(action, Send) and (tree.remove_prefix or tree.add_prefix):
        if (action.remove_prefix, action.add_prefix) not in (("", ""), (tree.remove_prefix, tree.add_prefix)):
            raise Unconvertible("one forest that changes tags stands inside another")
        action.remove_prefix, action.add_prefix = tree.remove_prefix, tree.add_prefix
    return action
