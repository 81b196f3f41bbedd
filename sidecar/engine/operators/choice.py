"""Picks the cheapest operator that can run a selection."""

from sidecar.engine.codegen.grouping import can_fold
from sidecar.engine.context import Context
from sidecar.engine.operators.base import Operator
from sidecar.engine.operators.batched import Batched
from sidecar.engine.operators.continuous import Continuous
from sidecar.engine.operators.passing import Passing
from sidecar.language.plan import Prior, Selection, Stream


def build_operator(context: Context, selection: Selection) -> Operator:
    stream = selection.source
    if not isinstance(stream, Stream) or _needs_events(selection, stream):
        return Continuous(context, selection)
    aggregated = selection.keys or selection.aggregates
    if not stream.views and not aggregated and selection.limit != 0 and not selection.offset:
        return Passing(context, selection, stream)
    if len(stream.views) == 1 and stream.views[0].batches and can_fold(selection.aggregates):
        if not selection.per_event and stream.views[0].name != "ext_timed_batch":
            return Batched(context, selection, stream)
    return Continuous(context, selection)


def _needs_events(selection: Selection, stream: Stream) -> bool:
    looks_back = stream.looks_back or any(isinstance(leaf, Prior) for leaf in stream.reads)
    return bool(looks_back or selection.lookups or selection.output or selection.leaving)
