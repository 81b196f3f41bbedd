"""What every data window does."""

from collections.abc import Iterable, Sequence

from sidecar.engine.context import Event
from sidecar.engine.state import Stateful

type Update = tuple[Sequence[Event], Sequence[Event]]
"""The events that enter, and those that leave, in one step."""


class Window(Stateful):
    """On its own, a window that everything enters and nothing leaves. An event's time is its arrival."""

    removes = False

    def admits(self, event: Event) -> bool:
        return True

    def insert(self, event: Event) -> Update | None:
        return ((event,), ()) if self.admits(event) else None

    def remove(self, event: Event) -> None:
        """Forget an event that another window has evicted, if it is here."""

    def due(self) -> int | None:
        return None

    def expire(self, now: int) -> Iterable[Update]:
        """Called when `due` has come."""
        return ()

    def flush(self, now: int) -> Iterable[Update]:
        """The input has ended: release any batch that is waiting."""
        return ()

    def is_blank(self) -> bool:
        """A new window would behave the same, so this one need not be kept."""
        return False

    def horizon(self) -> int | None:
        """How long after its arrival an event can still affect a row, if that is bounded."""
        return None
