"""Every aggregate. The planner, the generator, the manual and the console all read this table."""

from dataclasses import dataclass, replace
from typing import Literal

from sidecar.aggregates import accumulators as keeps
from sidecar.aggregates.accumulators import Accumulator
from sidecar.functions.table import find_aggregate
from sidecar.values import Kind

type Form = tuple[Accumulator, str]
"""An accumulator, and the template that reads the result from it. {rows} counts the group's records."""


@dataclass(frozen=True)
class Definition:
    signature: str
    summary: str
    growing: Form | None
    """For windows that only grow, such as batches. None if the aggregate needs to see events leave."""
    sliding: Form
    takes: Literal["number", "value", "anything"] = "number"
    """Records whose first argument is not this are skipped; a value is anything but NULL."""
    returns: Kind = Kind.NUMBER
    ever: bool = False
    """Ignores events leaving."""
    slow_to_read: bool = False
    """Reading the growing form takes time in proportion to the window."""
    queued: Form | None = None
    """Quicker than the sliding form, where events leave in the order in which they came."""


def _moments(signature: str, summary: str, read: str) -> Definition:
    form = (keeps.MOMENTS, f"{{0}}.{read}")
    return Definition(signature, summary, form, form)


def _ranking(signature: str, summary: str, read: str, returns: Kind = Kind.NUMBER) -> Definition:
    growing = (keeps.VALUES, read.replace("{0}", "ordered({0})"))
    return Definition(signature, summary, growing, (keeps.SORTED, read), returns=returns, slow_to_read=True)


def _picking(signature: str, summary: str, growing: Form, sliding: Form, nulls: bool = True) -> Definition:
    return Definition(signature, summary, growing, sliding, "anything" if nulls else "value", Kind.ANY)


def _pairs(signature: str, summary: str, growing: Accumulator, read: str) -> Definition:
    sliding = (keeps.ARRIVED_PAIRS, read.replace("{0}", "{0}.values()"))
    return _picking(signature, summary, (growing, read), sliding)


def _queued(name: str, queue: Accumulator) -> Definition:
    number = "({0}[0][2] if {0} else None)"
    read = f"(pick_{name}({number}, {{1}}[0][2]) if {{1}} else {number})"
    return replace(AGGREGATES[name], queued=(queue, read))


def _ever(name: str) -> Definition:
    base = AGGREGATES[name]
    assert base.growing
    summary = f"As `{name}`, over every record so far, including those that have left the window."
    signature = base.signature.replace(name, f"{name}ever").replace("[, n]", "")
    return replace(base, signature=signature, summary=summary, sliding=base.growing, queued=None, ever=True)


_FROM_START = "nth({0}.values(), {p})"
_FROM_END = "nth(reversed({0}.values()), {p})"

AGGREGATES: dict[str, Definition] = {
    "count": Definition(
        "count(x)",
        "Records where `x` is not NULL; `count(*)` counts them all.",
        (keeps.COUNT, "{0}"),
        (keeps.COUNT, "{0}"),
        takes="value",
    ),
    "sum": Definition(
        "sum(x)",
        "The total.",
        (keeps.TOTAL, "(finite({0}) if {rows} > {1} else None)"),
        (keeps.EXACT_TOTAL, "(exact_ratio({1}, {3}, {4}, 1) if {2} else finite({1}) if {0} else None)"),
    ),
    "avg": Definition(
        "avg(x)",
        "The mean.",
        (keeps.TOTAL, "(finite({0} / ({rows} - {1})) if {rows} > {1} else None)"),
        (keeps.EXACT_TOTAL, "exact_ratio({1}, {3}, {4}, {0})"),
    ),
    "max": _picking(
        "max(x)",
        "The highest value, as it was sent.",
        (keeps.HIGHEST, "({1} if {2} is None else pick_max({1}, {2}))"),
        (keeps.MAX_HEAP, "pick_max({0}.numbers.best(), {0}.others.best())"),
        nulls=False,
    ),
    "min": _picking(
        "min(x)",
        "The lowest value, as it was sent.",
        (keeps.LOWEST, "({1} if {2} is None else pick_min({1}, {2}))"),
        (keeps.MIN_HEAP, "pick_min({0}.numbers.best(), {0}.others.best())"),
        nulls=False,
    ),
    "stddev": _moments("stddev(x)", "The sample standard deviation.", "deviation(True)"),
    "stddev_pop": _moments("stddev_pop(x)", "The population standard deviation.", "deviation(False)"),
    "var": _moments("var(x)", "The sample variance.", "variance(True)"),
    "var_pop": _moments("var_pop(x)", "The population variance.", "variance(False)"),
    "avedev": Definition(
        "avedev(x)",
        "The mean distance from the mean.",
        (keeps.VALUES, "mean_deviation({0})"),
        (keeps.SPREAD, "{0}.result()"),
        slow_to_read=True,
    ),
    "median": _ranking("median(x)", "The middle value, or the mean of the middle two.", "median({0})"),
    "percentile": _ranking(
        "percentile(x, p)", "The sorted value at index `min(n * p // 100, n - 1)`.", "percentile({0}, {p})"
    ),
    "percentiles": _ranking(
        "percentiles(x, {p, …})", "A map from each `p` to its percentile.", "percentiles({0}, {p})", Kind.ANY
    ),
    "first": _picking(
        "first(x[, n])",
        "The oldest value, or the one `n` after it.",
        (keeps.FIRST, "{1}"),
        (keeps.ARRIVALS, "nth({0}.values(), 0)"),
    ),
    "last": _picking(
        "last(x[, n])",
        "The newest value, or the one `n` before it.",
        (keeps.LAST, "{1}"),
        (keeps.ARRIVALS, "nth(reversed({0}.values()), 0)"),
    ),
    "nth": _picking(
        "nth(x, n)",
        "The value `n` before the newest.",
        (keeps.TAIL, "nth(reversed({0}), {p})"),
        (keeps.ARRIVALS, _FROM_END),
    ),
    "window": _picking(
        "window(x)",
        "All values, oldest first.",
        (keeps.VALUES, "(list({0}) or None)"),
        (keeps.ARRIVALS, "(list({0}.values()) or None)"),
    ),
    "maxby": _picking(
        "maxby(x[, y])",
        "`y`, or the whole record, where `x` is highest: `maxby(ms).path`.",
        (keeps.HIGHEST_BY, "{1}"),
        (keeps.MAX_BY_HEAP, "{0}.best()"),
        nulls=False,
    ),
    "minby": _picking(
        "minby(x[, y])",
        "`y`, or the whole record, where `x` is lowest.",
        (keeps.LOWEST_BY, "{1}"),
        (keeps.MIN_BY_HEAP, "{0}.best()"),
        nulls=False,
    ),
    "rate": Definition(
        "rate(ts[, amount])",
        "Records, or `amount`, per second since the last to leave the window. `rate(5 sec)` uses the clock.",
        None,
        (keeps.RATE, "rate({0}, {1}, {2})"),
        takes="anything",
    ),
    "collect": _pairs(
        "Collect([x])", "All records, or values, in time order.", keeps.PAIRS, "in_time_order({0})"
    ),
    "sorted": _pairs(
        "sorted(x [DESC], …)",
        "All records, in that order.",
        keeps.PAIRS,
        "([pair[1] for pair in top({0}, {rows}, {p})] or None)",
    ),
    "collecttop": _picking(
        "CollectTop(n) OVER (ORDER BY …)",
        "The first `n` records, as `{Rank, Value}`.",
        (keeps.TOP, "ranked(top({0}, *{p}))"),
        (keeps.STANDINGS, "ranked({0}.islice(0, {p}[0]))"),
    ),
    "topone": _picking(
        "TopOne() OVER (ORDER BY …)",
        "The first record.",
        (keeps.TOP, "nth((pair[1] for pair in top({0}, *{p})), 0)"),
        (keeps.STANDINGS, "({0}[0][-1] if {0} else None)"),
    ),
}
AGGREGATES |= {"max": _queued("max", keeps.MAX_QUEUE), "min": _queued("min", keeps.MIN_QUEUE)}
AGGREGATES |= {
    f"{name}ever": _ever(name) for name in ("count", "max", "min", "first", "last", "maxby", "minby")
}

ALIASES = {"stdev": "stddev", "stddev_samp": "stddev", "stdevp": "stddev_pop", "varp": "var_pop"}
ALIASES |= {"variance": "var", "var_samp": "var", "max_by": "maxby", "min_by": "minby"}
ALIASES |= {f"f{name}": name for name in ("max", "min", "maxever", "minever")}

_RECENT = (keeps.RECENT, "(len({0}) * 1000 / {p} if {1} else None)")
_TALLY = (keeps.TALLY, "{0}")

# What the planner writes for itself. The leading space keeps them out of queries.
INTERNAL: dict[str, Definition] = {
    " after first": _picking("", "", (keeps.HEAD, "nth({0}, {p})"), (keeps.ARRIVALS, _FROM_START)),
    " last by": _picking(
        "",
        "",
        (keeps.LATEST_BY, "{1}"),
        (keeps.ARRIVED_PAIRS, "(nth(reversed({0}.values()), 0) or (0, None))[1]"),
    ),
    " recent rate": Definition("", "", _RECENT, _RECENT, ever=True),
    " tally": _picking("", "", _TALLY, _TALLY),
    # A bare field in a row about a group: it outlives the group's last event, unlike `last`.
    " sample": Definition("", "", None, (keeps.LAST, "{1}"), "anything", Kind.ANY),
}


def definition_of(name: str) -> Definition | None:
    if found := AGGREGATES.get(name) or INTERNAL.get(name):
        return found
    if not (plugin := find_aggregate(name)):
        return None
    growing = (keeps.PLUGIN, "{p}.result({0})")
    sliding = growing if plugin.remove else (keeps.ARRIVALS, "refold({p}, {0}.values())")
    return _picking(f"{plugin.name}(…)", plugin.summary, growing, sliding)
