"""`type: stdout` prints a line per row."""

from collections.abc import Sequence

from sidecar.plugin import Context, Output, Parcel, Refusal

from .lines import LineFormat, LineOptions

_STANDARD_OUTPUT = 1


class StdoutOutput(Output[LineOptions]):
    def __init__(self, options: LineOptions, context: Context) -> None:
        super().__init__(options, context)
        self._format = LineFormat(options)

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        # Not sys.stdout: blocked on a full pipe, this thread would hold its lock through the process's exit.
        with open(_STANDARD_OUTPUT, "wb", closefd=False) as stream:
            stream.writelines(self._format.lines(parcel.tag, parcel.runs()) for parcel in parcels)
        return ()
