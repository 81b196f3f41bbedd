"""`type: null` accepts every row and keeps none."""

from collections.abc import Sequence

from sidecar.plugin import Output, Parcel, Refusal, Section


class NullOutput(Output[Section]):
    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        return ()
