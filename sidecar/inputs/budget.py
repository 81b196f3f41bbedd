"""The memory that an input's connections share for their half-read frames."""

from collections.abc import Callable, Hashable

from sidecar.counters import count

_PLENTY = 16 * 2**20


class BufferBudget:
    """When it is spent, connections wait for it in turn.

    One at a time may overdraw it to finish its frame. Otherwise a few half-read large frames would
    wait for each other for ever.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._overdrawn: Hashable | None = None
        self._waiting: dict[Hashable, Callable[[], None]] = {}

    def has_plenty(self, size: int) -> bool:
        """For room that makes reading quicker, but is not needed."""
        return self.used + size <= min(self.limit // 2, _PLENTY)

    def read_ahead(self, most: int) -> int:
        """How large a busy connection's buffer may be for small frames. Less, when many are busy."""
        if self.has_plenty(most):
            return most
        return most // 4 if self.used + most <= self.limit // 2 else 0

    def grants(self, owner: Hashable, size: int, retry: Callable[[], None]) -> bool:
        if self.used + size <= self.limit:
            return True
        if self._overdrawn in (None, owner):
            self._overdrawn = owner
            return True
        if owner not in self._waiting:
            count("input_waits", reason="buffer_size_limit")
        self._waiting[owner] = retry
        return False

    def is_overdrawn_by(self, owner: Hashable) -> bool:
        return self._overdrawn is owner

    def release(self, owner: Hashable) -> None:
        """The owner has given memory back."""
        if self._overdrawn is owner:
            self._overdrawn = None
        waiting, self._waiting = self._waiting, {}
        for retry in waiting.values():
            retry()
