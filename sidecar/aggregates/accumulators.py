"""What a group keeps for an aggregate, as code that the generator inlines in a query's loop.

In a template, {0}, {1}… are the accumulator's slots and {o0}, {o1}… those of the one being merged
in; {x} and {y} are the arguments, {id} identifies the event, and {p} holds the constant parameters.
{number} is {x} as a number, or None.
The slots are saved state: changing their meaning needs a new state format.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Accumulator:
    start: tuple[str, ...]
    add: str
    merge: str = ""
    remove: str = ""
    skip: str = ""
    """Runs instead of `add` for a record that is filtered out or has no usable value."""
    add_number: str = ""
    """A quicker `add` for when {x} is known to be a number."""
    add_numbers: str = ""
    """Adds a list of numbers, `xs`, in one go."""


def _delegating(start: str, add: str = "{x}", remove: str = "{x}") -> Accumulator:
    return Accumulator((start,), f"{{0}}.add({add})", "{0}.merge({o0})", f"{{0}}.remove({remove})")


def _extreme(beats: str, worst: str) -> Accumulator:
    """Keeps the best number, that number as it was sent, and the best value that is no number."""
    other = f"if {{2}} is None or order_key({{x}}) {beats} order_key({{2}}): {{2}} = {{x}}"
    return Accumulator(
        (worst, "None", "None"),
        add=f"if (n := {{number}}) is None:\n    {other}\nelif n {beats} {{0}}: {{0}} = n; {{1}} = {{x}}",
        add_number=f"if {{x}} {beats} {{0}}: {{0}} = {{1}} = {{x}}",
        add_numbers=f"n = {{0}}\nfor x in xs:\n    if x {beats} n: n = {{0}} = {{1}} = x",
        merge=f"if {{o0}} {beats} {{0}}: {{0}} = {{o0}}; {{1}} = {{o1}}\n"
        f"if {{o2}} is not None:\n    {other.replace('{x}', '{o2}')}",
    )


def _best_by(beats: str) -> Accumulator:
    return Accumulator(
        ("None", "None"),
        add=f"n = order_key({{x}})\nif {{0}} is None or n {beats} {{0}}: {{0}} = n; {{1}} = {{y}}",
        merge=f"if {{o0}} is not None and ({{0}} is None or {{o0}} {beats} {{0}}):"
        " {0} = {o0}; {1} = {o1}",
    )


# For windows that only grow. These merge.
COUNT = Accumulator(("0",), "{0} = {0} + 1", "{0} += {o0}", "{0} -= 1")
# Counts the records that it skips, not those that it adds: clean data then costs one operation.
TOTAL = Accumulator(
    ("0", "0"),
    "{0} = {0} + {x}",
    "{0} += {o0}; {1} += {o1}",
    skip="{1} += 1",
    add_numbers="{0} = sum(xs, {0})",
)
HIGHEST, LOWEST = _extreme(">", "-inf"), _extreme("<", "inf")
HIGHEST_BY, LOWEST_BY, LATEST_BY = _best_by(">"), _best_by("<"), _best_by(">=")
FIRST = Accumulator(
    ("False", "None"), "if not {0}: {0} = True; {1} = {x}", "if not {0}: {0} = {o0}; {1} = {o1}"
)
LAST = Accumulator(("False", "None"), "{0} = True; {1} = {x}", "if {o0}: {0} = True; {1} = {o1}")
_LISTED = Accumulator(("[]",), "{0}.append({x})", "{0} += {o0}")
VALUES = replace(_LISTED, add_numbers="{0} += xs")
PAIRS = replace(_LISTED, add="{0}.append(({x}, {y}))")
HEAD = replace(_LISTED, add="if len({0}) <= {p}: {0}.append({x})")
TAIL = replace(_LISTED, add="{0}.append({x}); del {0}[: -1 - {p}]")
TOP = replace(PAIRS, add=PAIRS.add + "\nif len({0}) > 2 * {p}[0] + 64: {0} = top({0}, *{p})")
SEEN = Accumulator(("{{}}",), "{0}[{x}] = None", "{0} |= {o0}")
RECENT = Accumulator(("deque()", "False"), "{1} |= slide({0}, {x}, {p})")
PLUGIN = Accumulator(
    ("{p}.start()",),
    add="{0} = {p}.add({0}, *{x})",
    merge="{0} = {p}.merge({0}, {o0})",
    remove="{0} = {p}.remove({0}, *{x})",
)


def _exact_total(op: str) -> str:
    return (
        f"{{0}} {op} 1\nif type({{x}}) is int: {{1}} {op} {{x}}\n"
        f"elif (n := {{x}} * 2.0**80).is_integer(): {{2}} {op} 1; {{3}} {op} int(n)\n"
        f"else: {{2}} {op} 1; {{4}} {op} finest_units({{x}})"
    )


def _contenders(beats: str) -> Accumulator:
    """Two queues, of numbers and of other values, of those that no later value has beaten."""
    return Accumulator(
        ("deque()", "deque()"),
        add="q, n = ({1}, order_key({x})) if (n := {number}) is None else ({0}, n)\n"
        f"while q and n {beats} q[-1][0]: q.pop()\nq.append((n, {{id}}, {{x}}))",
        add_number=f"while {{0}} and {{x}} {beats} {{0}}[-1][0]: {{0}}.pop()\n"
        "{0}.append(({x}, {id}, {x}))",
        remove="if {0} and {0}[0][1] == {id}: {0}.popleft()\nelif {1} and {1}[0][1] == {id}: {1}.popleft()",
    )


# For windows that events leave in the order in which they came.
MAX_QUEUE, MIN_QUEUE = _contenders(">"), _contenders("<")

# For windows that events also leave, in any order.
# The count, the integers' total, the floats' count, and their total in two integer units, so that nothing
# drifts: 2**-80, which keeps it small and fits nearly all, and 2**-1074, which fits every float.
EXACT_TOTAL = Accumulator(
    ("0",) * 5, _exact_total("+="), "; ".join(f"{{{i}}} += {{o{i}}}" for i in range(5)), _exact_total("-=")
)
MOMENTS = _delegating("Moments()")
SORTED = _delegating("SortedList()")
SPREAD = _delegating("Spread()")
MAX_HEAP = _delegating("Extreme(True)", "{id}, {x}", "{id}")
MIN_HEAP = _delegating("Extreme(False)", "{id}, {x}", "{id}")
MAX_BY_HEAP = _delegating("Heap(True)", "{id}, order_key({x}), {y}", "{id}")
MIN_BY_HEAP = _delegating("Heap(False)", "{id}, order_key({x}), {y}", "{id}")
TALLY = _delegating("Tally()")
ARRIVALS = Accumulator(("OrderedDict()",), "{0}[{id}] = {x}", remove="del {0}[{id}]")
ARRIVED_PAIRS = replace(ARRIVALS, add="{0}[{id}] = ({x}, {y})")
STANDINGS = Accumulator(
    ("SortedList()", "{{}}", "0"),
    add="{2} += 1; {1}[{id}] = n = (standing({x}, {p}[1]), {2}); {0}.add((*n, {y}))",
    remove="del {0}[{0}.bisect_left({1}.pop({id}))]",
)
RATE = Accumulator(
    ("0", "None", "None"), "{0} += {x}[1] or 0; {1} = {x}[0]", remove="{0} -= {x}[1] or 0; {2} = {x}[0]"
)
