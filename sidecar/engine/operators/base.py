"""The one shape of all operators."""

from abc import ABC, abstractmethod

from sidecar.engine.context import Line
from sidecar.engine.emission import Emission
from sidecar.engine.state import Stateful
from sidecar.records.batch import Batch


class Operator(Stateful, ABC):
    @property
    def timing_matters(self) -> bool:
        """False if rows depend only on which timers a record arrives between, not on exactly when."""
        return True

    @abstractmethod
    def feed(self, target: str, batch: Batch, now: int) -> list[Emission]: ...

    def due(self) -> int | None:
        return None

    def fire(self, now: int) -> list[Emission]:
        """Called when `due` has come. Afterwards `due` is later than `now`."""
        return []

    def finish(self, now: int) -> list[Emission]:
        """The input has ended: close what is open."""
        return []

    def horizon(self) -> int | None:
        """How long after its arrival a record can still affect a row, if that is bounded."""
        return None

    def delay(self) -> int:
        """In event time: how long after a time the rows up to it have been sent, late records aside."""
        return 0

    def discard(self) -> None:
        """The query is gone: give up anything on the shelf."""


def emitted(lines: list[Line], time: int) -> list[Emission]:
    return [Emission(time, [line[2] for line in lines])] if lines else []
