"""Plans the event-time dialect."""

from sidecar.config.schema import Dialect
from sidecar.language.errors import QueryError
from sidecar.language.plan import Plan, Settings
from sidecar.language.tree import Script


class SqlPlanner:
    def __init__(self, text: str, dialect: Dialect, settings: Settings) -> None:
        self._dialect = dialect

    def plan(self, script: Script) -> Plan:
        raise QueryError(f"the {self._dialect} dialect is not built yet")
