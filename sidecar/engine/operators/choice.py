"""Picks the cheapest operator that can run a selection."""

from sidecar.engine.codegen.grouping import can_fold
from sidecar.engine.context import Context
from sidecar.engine.eventtime.ext_batches import ExtBatches
from sidecar.engine.eventtime.machines import IntervalJoin, Lagging, Sliding
from sidecar.engine.eventtime.mapping import Mapping
from sidecar.engine.eventtime.panes import Panes
from sidecar.engine.eventtime.reordered import Reordered
from sidecar.engine.eventtime.sessions import Sessions
from sidecar.engine.eventtime.whole import WholeGroups, WholeRows
from sidecar.engine.operators.base import Operator
from sidecar.engine.operators.batched import Batched
from sidecar.engine.operators.continuous import Continuous
from sidecar.engine.operators.passing import Passing
from sidecar.language.plan import Join, Prior, Selection, Stream


def build_operator(context: Context, selection: Selection) -> Operator:
    return (_in_event_time if selection.event_time else _on_arrival)(context, selection)


def _on_arrival(context: Context, selection: Selection) -> Operator:
    stream = selection.source
    if type(stream) is not Stream or _needs_events(selection, stream):
        return Continuous(context, selection)
    aggregated = selection.keys or selection.aggregates
    if not stream.views and not aggregated and selection.limit != 0 and not selection.offset:
        return Passing(context, selection, stream)
    if len(stream.views) == 1 and stream.views[0].batches and can_fold(selection.aggregates):
        if stream.views[0].name == "ext_timed_batch":
            return ExtBatches(context, selection, stream)
        if not selection.per_event:
            return Batched(context, selection, stream)
    return Continuous(context, selection)


def _needs_events(selection: Selection, stream: Stream) -> bool:
    looks_back = stream.looks_back or any(isinstance(leaf, Prior) for leaf in stream.reads)
    return bool(looks_back or selection.lookups or selection.output or selection.leaving)


def _in_event_time(context: Context, selection: Selection) -> Operator:
    source, window = selection.source, selection.window
    if isinstance(source, Join) and (within := source.within):
        return Reordered(context, source.streams, lambda: IntervalJoin(context, selection, source, within))
    assert isinstance(source, Stream)
    if selection.lags:
        return Reordered(context, [source], lambda: Lagging(context, selection, source))
    if window is None:
        return Mapping(context, selection, source)
    match window.kind:
        case "sliding":
            return Reordered(context, [source], lambda: Sliding(context, selection, source, window.size))
        case "session":
            return Sessions(context, selection, source, window)
        case "whole":
            return (WholeRows if selection.per_event else WholeGroups)(context, selection, source)
    return Panes(context, selection, source, window)
