"""The general form of an EPL query: a source's updates, through the selector and the OUTPUT clause."""

from collections.abc import Iterable, Iterator

from sidecar.engine.codegen.lines import arrange, arranges
from sidecar.engine.context import Context, Line
from sidecar.engine.emission import Emission
from sidecar.engine.held_rows import split_columns
from sidecar.engine.operators.base import Operator, emitted
from sidecar.engine.periods import earliest, longest
from sidecar.engine.rates import Rate
from sidecar.engine.selector import Selector
from sidecar.engine.sources.base import Arrival, Source
from sidecar.engine.sources.choice import build_source
from sidecar.engine.sources.join import Joined
from sidecar.engine.sources.lookup import Subquery
from sidecar.engine.views.base import Update
from sidecar.language.pattern_tree import PatternMatches
from sidecar.language.plan import Join, LookupRef, Selection
from sidecar.language.tree import Period, walk
from sidecar.records.batch import Batch


def _build_source(context: Context, selection: Selection) -> Source:
    if isinstance(selection.source, Join):
        shown = bool(selection.output and selection.output.mode == "snapshot")
        # Unlike a window, a join does not report a vanished group for GROUP BY alone.
        tracks_leaving = bool(selection.aggregates or selection.leaving or selection.output)
        return Joined(context, selection.source, tracks_leaving, shown)
    return build_source(context, selection.source)


class Continuous(Operator):
    saved = ("source", "subqueries", "selector", "rate")

    def __init__(self, context: Context, selection: Selection) -> None:
        self._selection, self._arranges = selection, arranges(selection)
        subqueries = []
        for index, lookup in enumerate(selection.lookups):
            subqueries.append(Subquery(context, lookup))
            context.lookups[index] = subqueries[-1].evaluate
        self.subqueries = tuple(subqueries)
        source = self.source = _build_source(context, selection)
        early, self._finish_row = split_columns(context, selection)
        self.selector = Selector(
            context,
            early,
            source.bindings,
            removes=source.removes,
            retains=source.retains,
            transient=source.transient,
            in_order=source.in_order,
            together=not (selection.output or self._arranges or self._finish_row),
        )
        self.rate = (
            Rate(selection, selection.output, self.selector, context.now) if selection.output else None
        )
        # ORDER BY, LIMIT and DISTINCT act on all the matches that one record completes.
        self._pools = self._arranges and not self.rate and isinstance(selection.source, PatternMatches)
        filters = tuple(stream.filter for stream in selection.streams)
        self._filters_look_up = any(isinstance(found, LookupRef) for found in walk(filters))

    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]:
        fed = [subquery for subquery in self.subqueries if subquery.source.readers[0].stream.target == target]
        if self._pools or (fed and self._filters_look_up):
            # A filter runs over a whole batch at once, but must see the subquery as each record finds it.
            singles = (batch.take([index]) for index in range(len(batch.rows)))
            return emitted([line for single in singles for line in self._feed(target, single, fed, now)], now)
        return emitted(self._feed(target, batch, fed, now), now)

    def due(self) -> int | None:
        dues = (subquery.source.due() for subquery in self.subqueries)
        return earliest(self.source.due(), self.rate.due if self.rate else None, *dues)

    def fire(self, now: int) -> list[Emission]:
        # Of timers that are due together, Esper takes the window's first, but a join's last.
        joins = isinstance(self.source, Joined)
        lines = [] if joins else self._expire(now)
        for subquery in self.subqueries:
            if _has_come(subquery.source.due(), now):
                subquery.apply(subquery.source.expire(now))
        if self.rate and _has_come(self.rate.due, now):
            lines += self._output(self.rate.release(now))
        lines += self._expire(now) if joins else []
        return emitted(lines, now)

    def finish(self, now: int) -> list[Emission]:
        end = max(now, self.source.due() or now) if self._batches() else now
        emissions = emitted(self._select(self.source.flush(end), end), end)
        if self.rate and not self.rate.is_muted(end):
            end = max(end, self.rate.due or end)
            emissions += emitted(self._output(self.rate.release(end)), end)
        return emissions

    def horizon(self) -> int | None:
        horizons = [source.horizon() for source in (self.source, *(item.source for item in self.subqueries))]
        if rate := self._selection.output:
            horizons.append(longest(rate.every) if isinstance(rate.every, Period) else None)
        return None if None in horizons else sum(filter(None, horizons))

    def _batches(self) -> bool:
        source = self._selection.source
        streams = source.streams if isinstance(source, Join) else [source, *source.streams]
        return any(view.batches for stream in streams for view in stream.views)

    def _feed(self, target: str, batch: Batch, fed: list[Subquery], now: int) -> list[Line]:
        readers = [reader for reader in self.source.readers if reader.stream.target == target]
        theirs = [(subquery, subquery.source.readers[0].read(batch, now)) for subquery in fed]
        if not readers:
            for subquery, events in theirs:
                subquery.apply(subquery.source.push(target, zip(events), now))
            return []
        arrivals: Iterable[Arrival] = zip(*(reader.read(batch, now) for reader in readers), strict=True)
        for subquery, events in theirs:
            arrivals = _after(subquery, events, arrivals)
        return self._select(self.source.push(target, arrivals, now), now)

    def _select(self, updates: Iterable[Update], now: int) -> list[Line]:
        result: list[Line] = []
        rate, as_they_are = self.rate, self._pools or not (self._arranges or self._finish_row)
        for lines, came, went in self.selector.process(updates):
            if rate:
                lines = rate.accept(lines, came, went, now)
            if lines:
                result += lines if as_they_are else self._output(lines)
        return self._output(result) if self._pools else result

    def _expire(self, now: int) -> list[Line]:
        return self._select(self.source.expire(now), now) if _has_come(self.source.due(), now) else []

    def _output(self, lines: list[Line]) -> list[Line]:
        if finish := self._finish_row:
            lines = [(key, order, finish(row)) for key, order, row in lines]
        return arrange(self._selection, lines)


def _has_come(due: int | None, now: int) -> bool:
    return due is not None and due <= now


def _after(subquery: Subquery, events: list[Arrival], arrivals: Iterable[Arrival]) -> Iterator[Arrival]:
    """A subquery on the same target sees each record before the query around it does."""
    insert = subquery.source.window.insert
    for event, arrival in zip(events, arrivals, strict=True):
        if event and (update := insert(event)):
            subquery.apply((update,))
        yield arrival
