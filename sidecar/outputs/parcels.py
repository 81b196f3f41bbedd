"""Building parcels from query results."""

from collections.abc import Sequence

from sidecar.outputs.contract import Parcel
from sidecar.outputs.entries import pack_entries
from sidecar.values import Record


def result_parcel(
    tag: str,
    query: str | None,
    time_ms: int,
    rows: Sequence[Record],
    keys: list[str] | None = None,
    group_columns: tuple[str, ...] | None = None,
) -> Parcel:
    entries = pack_entries(time_ms * 1_000_000, rows)
    return Parcel(tag, len(rows), entries, query, keys, group_columns=group_columns)
