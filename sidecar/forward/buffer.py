"""The bytes of a connection that are not yet consumed."""

from contextlib import suppress

from sidecar.forward.packing import HEADROOM

SMALLEST = 4096


class FrameBuffer:
    """Holds `data[start:end]`. The `HEADROOM` bytes before `start` are always free to overwrite."""

    __slots__ = ("data", "end", "start", "wanted")

    def __init__(self) -> None:
        self.data = bytearray(HEADROOM)
        self.start = self.end = HEADROOM
        self.wanted = 0
        """The least size of the frame at `start`, where its header tells."""

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def capacity(self) -> int:
        return len(self.data) - HEADROOM

    def view(self, first: int, last: int) -> memoryview:
        """Offsets count from `start`."""
        return memoryview(self.data)[self.start + first : self.start + last]

    def consume(self, size: int) -> None:
        self.start += size
        self.wanted = 0

    def resize(self, capacity: int) -> None:
        """Views that were handed out keep the old bytes."""
        if self.start == HEADROOM and capacity > self.capacity:
            with suppress(BufferError):  # In place, which copies nothing, unless there are such views.
                self.data.resize(HEADROOM + capacity)
                return
        self._move_to(bytearray(HEADROOM + capacity))

    def compact(self) -> None:
        """Views that were handed out become invalid."""
        if self.start > HEADROOM:
            self._move_to(self.data)

    def _move_to(self, data: bytearray) -> None:
        size = len(self)
        memoryview(data)[HEADROOM : HEADROOM + size] = self.view(0, size)
        self.data, self.start, self.end = data, HEADROOM, HEADROOM + size

    def space(self) -> memoryview:
        """Where to write next. Add the size written to `end`."""
        return memoryview(self.data)[self.end :]

    def append(self, data: bytes) -> None:
        if len(data) > len(self.data) - self.end:
            self.resize(max(SMALLEST, 2 * len(self) + len(data)))
        self.space()[: len(data)] = data
        self.end += len(data)
