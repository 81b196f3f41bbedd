"""The config's top level, and the rules that decide what becomes of a record."""

from typing import Any, Literal

from sidecar.config.api import Api
from sidecar.config.cluster import Cluster
from sidecar.config.inputs import ForwardInput
from sidecar.config.limits import Limits
from sidecar.config.section import Duration, Section, Size

type FieldType = Literal["string", "integer", "float", "boolean"]
type Dialect = Literal["epl", "sql", "jaql"]

_FIELD_TYPES: dict[str, FieldType] = {
    "string": "string",
    "integer": "integer",
    "int": "integer",
    "long": "integer",
    "float": "float",
    "double": "float",
    "boolean": "boolean",
    "bool": "boolean",
}


class Route(Section, frozen=True):
    match: str
    remove_tag_prefix: str | None = None
    target: str | None = None
    copy_to: tuple[str, ...] = ()
    """Further targets, by fixed name."""
    outputs: tuple[str, ...] = ()
    output_tag: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    whole_to_outputs: bool = False
    """`include` and `exclude` apply only to the targets."""


class Target(Section, frozen=True):
    fields: dict[str, FieldType | Literal["int", "long", "double", "bool"]] = {}

    @property
    def types(self) -> dict[str, FieldType]:
        """`fields`, without Norikra's other names for the types."""
        return {name: _FIELD_TYPES[kind] for name, kind in self.fields.items()}


class Query(Section, frozen=True):
    sql: str
    tag: str | None = None
    """May hold `${record.column}` and, in a template, `${target}`."""
    dialect: Dialect | None = None
    group: str | None = None
    targets: str | None = None
    """Makes this a template: one query, with `${target}` filled in, for each target that matches."""
    lateness: Duration | None = None
    retention: Duration | None = None
    zero_rows: Duration | None = None
    """How long a group that went quiet keeps getting a row in each event-time window."""
    memory: Size | None = None
    exclude: tuple[str, ...] = ()
    """Columns that serve only to make the tag."""
    omit_nulls: bool = False
    pivot: str | None = None
    """Joins a window's rows into one, with this column's text before the other columns' names."""


class Table(Section, frozen=True):
    """A reference file that queries may read."""

    path: str
    header: bool | None = None
    """Whether CSV or TSV starts with its columns' names. It does, unless that row looks like data."""


class Config(Section, frozen=True):
    state_dir: str = "state"
    plugin_dirs: tuple[str, ...] = ()
    inputs: tuple[ForwardInput, ...] = (ForwardInput(),)
    api: Api | None = None
    cluster: Cluster | None = None
    limits: Limits = Limits()
    routes: tuple[Route, ...] = ()
    targets: dict[str, Target] = {}
    tables: dict[str, Table] = {}
    queries: dict[str, Query] = {}
    outputs: dict[str, dict[str, Any]] = {}
    """Only each output's `type`: its options belong to the plugin, and may hold secrets."""
