"""The files that `sidecar test` runs: events in, rows expected."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from sidecar.config.document import ConfigError, Document
from sidecar.config.load import LoadedConfig, load_config
from sidecar.config.reader import Reader
from sidecar.config.section import Section, milliseconds
from sidecar.functions.timestamps import parse_timestamp
from sidecar.pipeline.rules import Fault, Place
from sidecar.simulation.block import Event
from sidecar.simulation.event_lines import read_time
from sidecar.values import Record

DEFAULT_START = read_time("2026-01-01T00:00:00Z")
_EARLIEST_EPOCH = 10**9 * 1000
"""Smaller numbers are offsets."""


def moment(value: float | str, start: int = 0) -> int:
    """A timestamp, or a duration after `start`. Raises ValueError."""
    time = parse_timestamp(value)
    return read_time(value) if time is not None and time >= _EARLIEST_EPOCH else start + milliseconds(value)


type Moment = Annotated[float | str, msgspec.Meta(extra={"check": moment})]


class GivenEvent(Section, frozen=True):
    tag: Annotated[str, msgspec.Meta(min_length=1)]
    record: Record
    at: Moment | None = None
    repeat: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1


class Expectation(Section, frozen=True):
    query: str
    rows: tuple[Record, ...]
    at: Moment | None = None
    tag: str | None = None


class Scenario(Section, frozen=True):
    name: str
    events: tuple[GivenEvent, ...]
    expect: Annotated[tuple[Expectation, ...], msgspec.Meta(min_length=1)]
    start: Annotated[float | str, msgspec.Meta(extra={"check": read_time})] | None = None
    until: Moment | None = None
    ordered: bool = False
    tolerance: Annotated[float, msgspec.Meta(ge=0)] = 1e-9

    @property
    def start_time(self) -> int:
        if self.start is not None:
            return read_time(self.start)
        first = self.events[0].at if self.events else None
        return moment(first) if first is not None and moment(first) >= _EARLIEST_EPOCH else DEFAULT_START

    def time_of(self, value: float | str | None) -> int | None:
        return None if value is None else moment(value, self.start_time)

    def timed_events(self) -> list[Event]:
        events: list[Event] = []
        time = start = self.start_time
        for given in self.events:
            time = time if given.at is None else moment(given.at, start)
            events += [Event(time, given.tag, given.record)] * given.repeat
        return events


class _File(Section, frozen=True):
    tests: Annotated[tuple[Scenario, ...], msgspec.Meta(min_length=1)]
    config: str | None = None


@dataclass(frozen=True)
class Suite:
    document: Document
    loaded: LoadedConfig
    scenarios: tuple[Scenario, ...]

    def where(self, place: Place) -> str:
        return f"{self.document.path}:{self.document.position(Fault(place, ''))[0]}"


def load_suite(path: Path) -> Suite:
    """Raises ConfigError. Without `config:`, `x.test.yaml` tests `x.yaml`."""
    reader = Reader(Document(path))
    if reader.document.root is None:
        raise ConfigError([f"{path}: the file is empty"])
    file: Any = reader.read(reader.document.root, _File, ())
    if not reader.faults and file.config is None and ".test." not in path.name:
        reader.fault((), 'the key "config" is missing; only a file named NAME.test.yaml can do without it')
    if reader.faults:
        raise ConfigError(reader.describe(reader.faults))
    config = path.parent / (file.config or path.name.replace(".test.", "."))
    return Suite(reader.document, load_config(config, serving=False), file.tests)
