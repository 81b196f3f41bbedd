"""`type: stdout` prints a line per row."""

import sys
from collections.abc import Sequence

from sidecar.plugin import Context, Output, Parcel, Refusal

from .lines import LineFormat, LineOptions


class StdoutOutput(Output[LineOptions]):
    def __init__(self, options: LineOptions, context: Context) -> None:
        super().__init__(options, context)
        self._format = LineFormat(options)

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        for parcel in parcels:
            sys.stdout.buffer.write(self._format.lines(parcel.tag, parcel.runs()))
        sys.stdout.buffer.flush()
        return ()
