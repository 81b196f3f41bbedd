"""What every source does, and the simplest one: a stream through its window."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from operator import itemgetter

from sidecar.engine.codegen.code import Bindings, stream_bindings
from sidecar.engine.context import Context, Event
from sidecar.engine.sources.reader import Reader
from sidecar.engine.state import Stateful
from sidecar.engine.views.base import Update, Window
from sidecar.engine.views.build import build_window
from sidecar.language.plan import Stream

type Arrival = tuple[Event | None, ...]
"""One record, as each of the source's readers of its target sees it."""


class Source(Stateful, ABC):
    """Updates are made lazily: the source's state is that of the update last taken."""

    readers: tuple[Reader, ...]
    bindings: Bindings
    """How generated code reads this source's event, `e`."""
    removes: bool
    retains: bool
    """It has a window, whose contents OUTPUT SNAPSHOT can show."""
    in_order = False
    """Events leave in the order in which they came."""
    transient = False
    """Each update is aggregated alone."""

    @abstractmethod
    def push(self, target: str, arrivals: Iterable[Arrival], now: int) -> Iterable[Update]: ...

    @abstractmethod
    def due(self) -> int | None: ...

    @abstractmethod
    def expire(self, now: int) -> Iterable[Update]:
        """Called when `due` has come."""

    @abstractmethod
    def flush(self, now: int) -> Iterable[Update]: ...

    @abstractmethod
    def horizon(self) -> int | None: ...


def only_events(arrivals: Iterable[Arrival]) -> Iterator[Event]:
    """The events of a source that has one reader for the target."""
    return filter(None, map(itemgetter(0), arrivals))


def stream_window(context: Context, stream: Stream) -> Window:
    bindings = stream_bindings(stream, "e")
    window = build_window(
        context, stream.views, bindings, union=stream.retains_union, looks_back=stream.looks_back
    )
    if stream.looks_back:
        context.lookbacks[stream.id] = window.look_back  # type: ignore[attr-defined]
    return window


class Windowed(Source):
    saved = ("readers", "window")

    def __init__(self, context: Context, stream: Stream) -> None:
        self.readers = (Reader(context, stream),)
        self.bindings = stream_bindings(stream, "e")
        self.window = stream_window(context, stream)
        self.removes, self.retains = self.window.removes, bool(stream.views)
        self.in_order = [view.name for view in stream.views] in (["time"], ["length"], ["time_accum"])

    def push(self, target: str, arrivals: Iterable[Arrival], now: int) -> Iterable[Update]:
        return filter(None, map(self.window.insert, only_events(arrivals)))

    def due(self) -> int | None:
        return self.window.due()

    def expire(self, now: int) -> Iterable[Update]:
        return self.window.expire(now)

    def flush(self, now: int) -> Iterable[Update]:
        return self.window.flush(now)

    def horizon(self) -> int | None:
        return self.window.horizon()
