"""`type: prometheus` serves each group's latest row as gauges."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import msgspec

from sidecar.plugin import Context, Duration, Output, Parcel, Refusal, Section, drop, seconds

from .gauges import Gauges

if TYPE_CHECKING:
    from wsgiref.simple_server import WSGIServer


class PrometheusOptions(Section, frozen=True, kw_only=True):
    bind: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 24231
    prefix: Annotated[str, msgspec.Meta(pattern=r"^([a-zA-Z_][a-zA-Z0-9_]*)?$")] = ""
    labels: tuple[str, ...] | None = None
    """The columns that become labels, in place of the query's group keys."""
    retention: Duration | None = None
    """How long a quiet group is still served. By default this follows the query's pace."""
    max_series: Annotated[int, msgspec.Meta(ge=1)] = 100_000


class PrometheusOutput(Output[PrometheusOptions]):
    def __init__(self, options: PrometheusOptions, context: Context) -> None:
        super().__init__(options, context)
        retention = None if options.retention is None else seconds(options.retention)
        self._gauges = Gauges(options.prefix, options.labels, retention, options.max_series)
        self._server: WSGIServer | None = None

    async def open(self) -> None:
        from prometheus_client import CollectorRegistry, start_http_server

        registry = CollectorRegistry()
        registry.register(self._gauges)
        self._server, _ = start_http_server(self.options.port, self.options.bind, registry)

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        for parcel in parcels:
            if left_out := self._gauges.update(parcel, time.monotonic()):
                why = f"output {self.context.name} already serves max_series ({self.options.max_series})"
                drop("too_many_series", left_out, why, output=self.context.name)
        return ()

    async def tick(self) -> None:
        self._gauges.expire(time.monotonic())

    async def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
