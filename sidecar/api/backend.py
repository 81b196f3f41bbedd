"""All that the API, the console and the metrics know of a server.

Everything is plain data, so that a backend can stand for several shards: counts and sizes add up, lists
join, and the catalog is the same on each.
"""

from collections.abc import Buffer
from typing import Protocol

from msgspec import Struct

from sidecar.config.schema import Dialect, Query, Table, Target
from sidecar.counters import Labels
from sidecar.engine.emission import QueryStats
from sidecar.server.additions import Additions
from sidecar.server.logs import Line
from sidecar.server.outbox import OutputStatus
from sidecar.values import Record

type TimedRow = tuple[int, Record]
"""Times are epoch milliseconds, here and below."""


class Refusal(Exception):
    """The caller asked for something that cannot be done. Nothing has changed."""


class Unavailable(Exception):
    """The server takes no records just now. The caller should try again."""


class RunningQuery(Struct):
    entry: str
    """Its key in `queries:`. Differs from its name for an instance of a template."""
    text: str
    dialect: Dialect
    group: str | None
    tag: str
    reads: dict[str, list[str]]
    """The fields that it names, by target."""
    keys: list[str]
    """The columns that it groups by."""
    feeds: list[str]
    outputs: list[str]
    printed: bool
    pooled: bool


class Catalog(Struct):
    path: str
    """Of the config file, which owns the next four."""
    queries: dict[str, Query]
    targets: dict[str, Target]
    tables: dict[str, Table]
    plugin_dirs: list[str]
    outputs: dict[str, str]
    """Each one's type."""
    additions: Additions
    running: dict[str, RunningQuery]
    routed_targets: list[str]


class TagStatus(Struct):
    last_seen: int
    route: str | None
    targets: list[str]
    outputs: list[str]


class Status(Struct):
    started: int
    unready: str | None
    counters: dict[str, dict[Labels, int]]
    gauges: dict[str, int]
    queries: dict[str, QueryStats]
    outputs: dict[str, OutputStatus]
    tags: dict[str, TagStatus]


class SeenFields(Struct):
    """What a target's sampled records held."""

    records: int = 0
    kinds: dict[str, dict[str, int]] = {}
    """For each path, how often it held each type."""


class Event(Struct):
    time: int
    tag: str
    record: Record
    query: str | None = None


class Tapped(Struct):
    events: list[Event]
    skipped: int


class RecentResult(Struct):
    time: int
    count: int
    rows: list[Record]
    """The first of `count`."""


class Backend(Protocol):
    async def catalog(self) -> Catalog: ...

    async def change(self, additions: Additions) -> None:
        """Replace what the API has added, at once and durably. Raises Refusal."""

    async def send(self, target: str, records: Buffer, sender: str) -> None:
        """Feed a msgpack array of records. Returns once they are on disk. Raises Unavailable."""

    async def waiting(self) -> dict[str, str | None]:
        """The queries with rows in the fetch pool, and their groups."""

    async def fetch(self, queries: list[str], drain: bool) -> dict[str, list[TimedRow]]: ...

    async def unready(self) -> str | None: ...

    async def status(self) -> Status: ...

    async def fields(self) -> dict[str, SeenFields]: ...

    async def sample(self, target: str) -> list[Event]:
        """Recent records, oldest first, without the fields that their routes exclude."""

    async def recent(self, query: str) -> list[RecentResult]: ...

    async def tap(self, watcher: str, pattern: str) -> Tapped:
        """What has matched since this watcher last asked. One that stops asking is forgotten."""

    async def logs(self) -> list[Line]: ...
