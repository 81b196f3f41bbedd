"""Checks the event-time windows of GROUP BY, and lengths of time."""

import re
from math import gcd

from sidecar.functions.units import find_unit
from sidecar.functions.zones import find_zone
from sidecar.language.constants import check_plain, constant_of
from sidecar.language.errors import QueryError
from sidecar.language.plan import EventWindow
from sidecar.language.tree import Call, Constant, Expr, Name, Period
from sidecar.suggest import did_you_mean

WINDOWS = {
    "TumblingWindow": "unit, size[, offset][, 'zone']",
    "HoppingWindow": "unit, size, hop[, offset][, 'zone']",
    "CumulativeWindow": "unit, size, hop[, offset][, 'zone']",
    "SlidingWindow": "unit, size",
    "SessionWindow": "unit, timeout[, longest]",
}
MOST_PANES = 100_000
LONGEST = 100 * 366 * 86_400_000
_WRAPPERS = {
    "duration": ("size", "timeout", "longest"),
    "hop": ("hop",),
    "offset": ("offset",),
    "timeout": ("timeout",),
    "maxduration": ("longest",),
}


def window_name(expr: Expr) -> str | None:
    """Which window this calls, if it looks like one at all."""
    if not isinstance(expr, Call):
        return None
    for name in WINDOWS:
        if expr.name.lower() in {name.lower(), name.lower().removesuffix("window")}:
            return name
    if expr.name.lower().endswith("window") and expr.name.lower() != "window":
        raise QueryError(f'unknown window "{expr.name}"{did_you_mean(expr.name, WINDOWS)}', expr.at)
    return None


def plan_window(call: Call, name: str) -> EventWindow:
    check_plain(call)
    args, spec, zone = call.args, WINDOWS[name], None
    if (
        "zone" in spec
        and len(args) > 1
        and isinstance(last := args[-1], Constant)
        and isinstance(last.value, str)
    ):
        args, zone = args[:-1], last.value
        try:
            find_zone(zone)
        except ValueError as error:
            raise QueryError(str(error), last.at) from None
    lengths = lengths_of(args)
    required = spec.split("[")[0].count(",")
    if not required <= len(lengths) <= required + (name != "SlidingWindow"):
        raise QueryError(f"wrong number of arguments; write {name}({spec})", call.at)
    _check_labels(args, name)
    if min(lengths if name == "SessionWindow" else lengths[:required]) <= 0:
        raise QueryError("a window's lengths must be at least 1 millisecond", call.at)
    if name == "SlidingWindow":
        return EventWindow("sliding", lengths[0])
    if name == "SessionWindow":
        return EventWindow("session", sum(lengths[1:]), lengths[0])
    size, hop, offset = lengths[0], lengths[required - 1], sum(lengths[required:])
    if size // gcd(size, hop) > MOST_PANES:
        raise QueryError(f"this window has more than {MOST_PANES:,} steps; use a longer hop", call.at)
    if name == "CumulativeWindow" and size % hop:
        raise QueryError("a cumulative window's size must be a whole number of hops", call.at)
    return EventWindow("cumulative" if name == "CumulativeWindow" else "hopping", size, hop, offset, zone)


def _check_labels(args: tuple[Expr, ...], name: str) -> None:
    """Lengths go by position, so `Hop(…)` must stand where the hop does."""
    lengths = (arg for index, arg in enumerate(args) if index or isinstance(arg, Call | Period))
    for arg, role in zip(lengths, re.findall(r", (\w+)", WINDOWS[name]), strict=False):
        if isinstance(arg, Call) and role not in _WRAPPERS.get(arg.name.lower(), (role,)):
            raise QueryError(
                f"{arg.name} stands where the {role} belongs; write {name}({WINDOWS[name]})", arg.at
            )


def lengths_of(args: tuple[Expr, ...]) -> list[int]:
    """In milliseconds, from `minute, 10, 5`, from `Duration(minute, 10), Hop(second, 5)` or from `10 min`."""
    lengths, unit = [], None
    for index, arg in enumerate(args):
        if isinstance(arg, Period) and not arg.months:
            lengths.append(arg.millis)
        elif isinstance(arg, Call) and arg.name.lower() in _WRAPPERS and len(arg.args) == 2:
            lengths += lengths_of(arg.args)
        elif index == 0:
            unit = unit_length(arg)
        elif unit and type(count := constant_of(arg)) in (int, float) and abs(count * unit) <= LONGEST:
            if abs(count * unit - round(count * unit)) > 1e-6:
                raise QueryError(
                    "times are kept to the millisecond, and this is not a whole number of them", arg.at
                )
            lengths.append(round(count * unit))
        else:
            raise QueryError("a length of time, of at most 100 years, is needed here", arg.at)
    return lengths


def unit_length(expr: Expr) -> float:
    word = expr.path[0] if isinstance(expr, Name) else constant_of(expr)
    if not isinstance(word, str):
        raise QueryError("a unit of time, such as second, is needed here", expr.at)
    try:
        unit = find_unit(word)
    except ValueError as error:
        raise QueryError(str(error), expr.at) from None
    if unit.milliseconds is None:
        hint = "; a minute is mi or n" if word.lower() in {"m", "mm"} else ""
        raise QueryError(f"a {unit.name} has no fixed length; use days{hint}", expr.at)
    return unit.milliseconds
