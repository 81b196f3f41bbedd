"""Turns MATCH_RECOGNIZE's regular expression into states, each with its successors in order of preference."""

from sidecar.language import pattern_tree as nodes
from sidecar.language.errors import QueryError
from sidecar.language.pattern_tree import RowState
from sidecar.language.tree import Node, children

MOST_STATES = 1000

_END = -1


def row_states(rows: Node, slots: dict[str, int]) -> list[RowState]:
    links: list[list[int]] = [[]]
    variables = {0: 0}
    """The slot that each point takes a row for. The other points only branch."""

    def point(*onward: int) -> int:
        if len(links) > 2 * MOST_STATES:
            raise QueryError(f"written out, this pattern has more than {MOST_STATES:,} variables", rows.at)
        links.append(list(onward))
        return len(links) - 1

    def build(part: Node, then: int) -> int:
        match part:
            case nodes.RowVariable(name):
                variables[then := point(then)] = slots[name]
            case nodes.RowChoice(parts):
                then = point(*(build(inner, then) for inner in parts))
            case nodes.RowSequence(parts):
                for inner in reversed(parts):
                    then = build(inner, then)
            case nodes.RowRepeat(inner, least, most, greedy):
                after, order = then, 1 if greedy else -1
                if most is None:
                    then = point()
                    links[then] += [build(inner, then), after][::order]
                for _ in range(least, most or 0):
                    then = point(*[build(inner, then), after][::order])
                for _ in range(least):
                    then = build(inner, then)
        return then

    links[0].append(build(rows, _END))
    numbers = {place: number for number, place in enumerate(variables)}

    def state(place: int) -> RowState:
        reached: dict[int, None] = {}
        pending = list(links[place])
        while pending:
            if (current := pending.pop()) not in reached:
                reached[current] = None
                pending += () if current == _END or current in variables else reversed(links[current])
        ends = [found for found in reached if found == _END or found in variables]
        onward = tuple(numbers[found] for found in ends if found != _END)
        return RowState(variables[place], onward, ends.index(_END) if _END in ends else None)

    return list(map(state, variables))


def most_rows(part: Node, name: str) -> int:
    """How many rows a variable can hold in one match, counting no further than two."""
    counts = [most_rows(inner, name) for inner in children(part)]
    match part:
        case nodes.RowVariable():
            return int(part.name == name)
        case nodes.RowRepeat():
            return min(2, counts[0] * (part.most or 2))
    return max(counts) if isinstance(part, nodes.RowChoice) else min(2, sum(counts))
