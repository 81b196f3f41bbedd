"""Runs one output in a test the way the server does, without a server."""

import asyncio
import time as clock
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from sidecar.config.section import convert
from sidecar.outputs.contract import Context, Output, Parcel, PermanentError, Refusal
from sidecar.outputs.parcels import result_parcel
from sidecar.outputs.registry import find_output
from sidecar.values import Record


class OutputDriver:
    """Use it in a `with` block. Relative paths start at `directory`, which also holds the output's state.

    A second driver on the same directory stands for a restart of the server.
    """

    def __init__(self, output: str | type[Output[Any]], options: Mapping[str, Any], directory: Path) -> None:
        output_class = find_output(output) if isinstance(output, str) else output
        origin = uuid.uuid5(uuid.NAMESPACE_URL, directory.absolute().as_uri()).hex
        self.context = Context("test", origin, directory, directory / "output-state")
        self.output = output_class(convert(options, output_class.options_type), self.context)
        self.next_sequence = 0
        self._runner = asyncio.Runner()

    def __enter__(self) -> Self:
        self.context.state_dir.mkdir(parents=True, exist_ok=True)
        self._runner.run(self.output.open())
        return self

    def __exit__(self, *exception: object) -> None:
        with self._runner:
            self._runner.run(self.output.close())

    def parcel(
        self,
        tag: str,
        records: Iterable[Record],
        *,
        time: float | None = None,
        query: str | None = None,
        keys: list[str] | None = None,
        group_columns: tuple[str, ...] | None = None,
    ) -> Parcel:
        """The next parcel. `time` is in epoch seconds, and `keys` make the rows revisable."""
        time_ms = round((clock.time() if time is None else time) * 1000)
        parcel = result_parcel(tag, query, time_ms, list(records), keys, group_columns)
        parcel.sequence = self.next_sequence
        self.next_sequence += 1
        return parcel

    def write(self, *parcels: Parcel) -> Sequence[Refusal]:
        """Returns what would be dead-lettered, and raises what would be retried."""
        try:
            return list(self._runner.run(self.output.write(parcels)))
        except PermanentError as error:
            return [row.refuse(str(error)) for parcel in parcels for row in parcel.rows()]

    def send(self, tag: str, records: Iterable[Record], **details: Any) -> Sequence[Refusal]:
        """`parcel`, then `write`."""
        return self.write(self.parcel(tag, records, **details))

    def tick(self) -> None:
        self._runner.run(self.output.tick())
