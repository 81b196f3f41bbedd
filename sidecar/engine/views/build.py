"""Makes the window that a stream's views describe."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sidecar.engine.codegen.code import Bindings
from sidecar.engine.codegen.expressions import Compiler, compile_function
from sidecar.engine.context import Context, Event
from sidecar.engine.periods import shift
from sidecar.engine.views import sliding
from sidecar.engine.views.base import Window
from sidecar.engine.views.batch import BatchWindow
from sidecar.engine.views.composite import Intersection, PerKey, Union
from sidecar.engine.views.lookback import QueueLookback, SortedLookback
from sidecar.functions.timestamps import parse_timestamp
from sidecar.language.plan import View
from sidecar.language.tree import Expr
from sidecar.values import order_key, to_integer

_LATEST_TIME = 2**47


def build_window(
    context: Context,
    views: Sequence[View],
    bindings: Bindings,
    *,
    union: bool = False,
    looks_back: bool = False,
) -> Window:
    makers = [_maker(context, view, bindings) for view in views if view.name != "groupwin"]
    place = _place_reader(context, views[-1], bindings) if looks_back else _newest_first

    def make() -> Window:
        parts = tuple(maker() for maker in makers) or (Window(),)
        window = parts[0] if len(parts) == 1 else Union(parts) if union else Intersection(parts)
        if looks_back and type(window) in (sliding.Length, sliding.Time):
            return QueueLookback(window)
        return SortedLookback(window, place, any(view.batches for view in views)) if looks_back else window

    if views and views[0].name == "groupwin":
        return PerKey(key_reader(context, views[0].keys, bindings), make)
    return make()


def timestamp_reader(context: Context, view: View, bindings: Bindings) -> Callable[[Event], int | None]:
    read = compile_function(context, bindings, view.keys[0], "timestamp")

    def timestamp(event: Event) -> int | None:
        value = read(event)
        time = value if type(value) is int else to_integer(value)
        time = parse_timestamp(value) if time is None else time
        if time is None or not -_LATEST_TIME < time < _LATEST_TIME:
            context.drop("bad_timestamp", 1, f"win:{view.name} got {value!r:.60}, which is no time")
            return None
        return time

    return timestamp


def _maker(context: Context, view: View, bindings: Bindings) -> Callable[[], Window]:
    match view.name:
        case "time" | "time_accum":
            return partial(sliding.Time if view.name == "time" else sliding.TimeAccum, view.period)
        case "length" | "lastevent":
            return partial(sliding.Length, view.size)
        case "firstlength" | "firstevent":
            return partial(sliding.FirstLength, view.size)
        case "firsttime":
            return lambda: sliding.FirstTime(shift(context.now, view.period))
        case "keepall":
            return Window
        case "unique" | "firstunique":
            kind = sliding.Unique if view.name == "unique" else sliding.FirstUnique
            return partial(kind, key_reader(context, view.keys, bindings))
        case "ext_timed":
            return partial(sliding.ExtTimed, timestamp_reader(context, view, bindings), view.period)
        case "sort" | "rank":
            rank, key = _rank_reader(context, view, bindings), key_reader(context, view.keys, bindings)
            return lambda: sliding.Sorted(view.size, rank, sliding.Unique(key) if view.keys else None)
    timestamp = timestamp_reader(context, view, bindings) if view.keys else None

    def on_late(_: Event) -> None:
        context.drop(
            "too_late", 1, "its batch has been sent, and this combination of windows cannot revise it"
        )

    return lambda: BatchWindow(view, context.now, timestamp, on_late)


def key_reader(context: Context, keys: tuple[Expr, ...], bindings: Bindings) -> Callable[[Event], Any]:
    def write(compiler: Compiler) -> str:
        return f"({', '.join(compiler.group_key(compiler.value(key)) for key in keys)})"

    return compile_function(context, bindings, write, "key")


def _rank_reader(context: Context, view: View, bindings: Bindings) -> Callable[[Event], Any]:
    def write(compiler: Compiler) -> str:
        rankers = [
            compiler.writer.constant(_reverse_key if item.descending else order_key) for item in view.order
        ]
        values = [compiler.value(item.expr).text for item in view.order]
        return " + ".join(f"{ranker}({value})" for ranker, value in zip(rankers, values, strict=True))

    return compile_function(context, bindings, write, "rank")


def _newest_first(event: Event) -> tuple[Any, ...]:
    return (-event[0],)


def _place_reader(context: Context, view: View, bindings: Bindings) -> Callable[[Event], tuple[Any, ...]]:
    """The order in which `prev` counts events."""
    if not view.order:
        return _newest_first
    rank, ties = _rank_reader(context, view, bindings), 1 if view.keys else -1
    return lambda event: (*rank(event), ties * event[0])


def _reverse_key(value: Any) -> tuple[Any, ...]:
    """Sorts the other way from `order_key`, and is still plain data."""
    if type(value) is float or type(value) is int:
        return -2, -value
    kind, inner = order_key(value)
    if isinstance(inner, str | bytes):
        return -kind, bytes(
            255 - byte for byte in (inner.encode() if isinstance(inner, str) else inner)
        ) + b"\xff\xff"
    return -kind, -inner
