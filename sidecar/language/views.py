"""Checks EPL's data windows and their arguments."""

from dataclasses import replace

from sidecar.language.binder import Binder
from sidecar.language.constants import check_arity, constant_of, period_of, whole_constant
from sidecar.language.errors import QueryError
from sidecar.language.plan import View
from sidecar.language.tree import Call, Constant, Ordering
from sidecar.suggest import did_you_mean

VIEWS = {
    "win:time": "period",
    "win:length": "size",
    "win:time_batch": "period[, reference][, flow]",
    "win:length_batch": "size",
    "win:ext_timed": "timestamp, period",
    "win:ext_timed_batch": "timestamp, period[, reference]",
    "win:time_length_batch": "period, size[, flow]",
    "win:time_accum": "period",
    "win:firsttime": "period",
    "win:firstlength": "size",
    "win:keepall": "",
    "std:unique": "key…",
    "std:firstunique": "key…",
    "std:lastevent": "",
    "std:firstevent": "",
    "std:groupwin": "key…",
    "ext:sort": "size, order…",
    "ext:rank": "key…, size, order…",
}
_UNSUPPORTED = {
    "std:size": "select count(*)",
    "std:merge": "leave it out: the groups' windows are read together",
    "stat:uni": "select avg, stddev, var, sum and count",
    "stat:weighted_avg": "select sum(x * weight) / sum(weight)",
    "stat:linest": "work the slope out from sums",
    "stat:correl": "work the correlation out from sums",
    "ext:time_order": "use win:ext_timed, or the sql dialect, which puts records in time order",
    "win:expr": "use win:length or win:ext_timed",
    "win:expr_batch": "use win:length_batch or win:ext_timed_batch",
}
_FLOW = ("FORCE_UPDATE", "START_EAGER")


def plan_views(calls: tuple[Call, ...], binder: Binder) -> tuple[View, ...]:
    views = tuple(_plan_view(call, binder.within("a window's arguments")) for call in calls)
    for index, (view, call) in enumerate(zip(views, calls, strict=True)):
        if view.name == "groupwin" and (index or len(views) == 1):
            raise QueryError("std:groupwin must come first, with a window after it", call.at)
        if view.batches and any(earlier.batches for earlier in views[:index]):
            raise QueryError("a stream can have only one batch window", call.at)
    return views


def _plan_view(call: Call, binder: Binder) -> View:
    full = call.name.lower()
    if full in _UNSUPPORTED:
        raise QueryError(f"{full} is not supported; {_UNSUPPORTED[full]}", call.at)
    if full not in VIEWS:
        raise QueryError(f'unknown window "{call.name}"{did_you_mean(full, VIEWS)}', call.at)
    name, args, spec = full.split(":")[1], call.args, VIEWS[full]
    required = [part for part in spec.split("[")[0].split(", ") if part]
    check_arity(
        call, len(required), None if "…" in spec else len(required) + spec.count("["), f"{full}({spec})"
    )
    view = View(name, size=int(name.endswith("event")))
    if "key…" in spec:
        count = next((i for i, arg in enumerate(args) if type(constant_of(arg)) is int), len(args))
        count = count if name == "rank" else len(args)
        view, args = replace(view, keys=tuple(map(binder.bind, args[:count]))), args[count:]
        if name == "rank" and (not count or len(args) < 2):
            raise QueryError(f"write {full}({spec})", call.at)
        required = required[1:]
    for part, arg in zip(required, args, strict=False):
        match part:
            case "timestamp":
                view = replace(view, keys=(binder.bind(arg),))
            case "period":
                view = replace(view, period=period_of(arg))
            case "size":
                view = replace(view, size=whole_constant(arg, "the size", 1))
            case "order…":
                order = [item if isinstance(item, Ordering) else Ordering(item) for item in args[1:]]
                return replace(
                    view, order=tuple(replace(item, expr=binder.bind(item.expr)) for item in order)
                )
    for arg in args[len(required) :]:
        if isinstance(arg, Constant) and isinstance(arg.value, str) and "flow" in spec:
            view = _with_flow(view, arg.value, arg.at)
        elif "reference" in spec and view.reference is None:
            view = replace(view, reference=whole_constant(arg, "the reference point", None))
        else:
            raise QueryError(f"write {full}({spec})", arg.at)
    return view


def _with_flow(view: View, text: str, at: int) -> View:
    chosen = {word.strip().upper() for word in text.split(",")} - {""}
    for word in chosen - set(_FLOW):
        raise QueryError(f'unknown flow control "{word}"{did_you_mean(word, _FLOW)}', at)
    return replace(view, forced=view.forced or bool(chosen), eager=view.eager or "START_EAGER" in chosen)
