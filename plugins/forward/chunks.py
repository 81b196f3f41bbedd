"""Cuts parcels into chunks.

A chunk never spans parcels, and its id comes from its parcel's number and its rows' places. So a chunk
that is sent again has the same id and the same rows, however the writes were grouped, after a crash too.
"""

from base64 import b64encode
from bisect import bisect_right
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise

from sidecar.forward import OWN_ID_PREFIX, entry_ends, packed_frame
from sidecar.plugin import Parcel, Refusal, size_in_bytes

from .options import ForwardOptions


@dataclass(frozen=True, slots=True)
class Chunk:
    id: bytes
    turn: int
    """Chooses its server."""
    frame: bytes


def cut(parcel: Parcel, origin: str, options: ForwardOptions) -> tuple[list[Chunk], list[Refusal]]:
    limit = size_in_bytes(options.chunk_limit_size)
    chunks: list[Chunk] = []

    def add(entries: bytes, first: int, last: int) -> None:
        identity = f"{origin}:{parcel.sequence}:{first}:{last}".encode()
        chunk_id = OWN_ID_PREFIX + b64encode(blake2b(identity, digest_size=16).digest())
        entries = _with_integer_times(entries) if options.time_as_integer else entries
        asked = chunk_id if options.require_ack_response else None
        frame = packed_frame(parcel.tag, entries, last - first, asked, options.compress == "gzip")
        chunks.append(Chunk(chunk_id, parcel.sequence + len(chunks), frame))

    if len(parcel.entries) <= limit:
        if parcel.count:
            add(parcel.entries, 0, parcel.count)
        return chunks, []

    refusals: list[Refusal] = []
    edges, first = [0, *entry_ends(parcel.entries)], 0
    while first < len(edges) - 1:
        last = max(bisect_right(edges, edges[first] + limit) - 1, first + 1)
        entries = parcel.entries[edges[first] : edges[last]]
        if len(entries) <= limit:
            add(entries, first, last)
        else:
            [row] = Parcel(parcel.tag, 1, entries).rows()
            refusals.append(row.refuse(f"its {len(entries)} bytes are over the chunk_limit_size of {limit}"))
        first = last
    return chunks, refusals


def _with_integer_times(entries: bytes) -> bytes:
    """Each entry starts with three constant bytes, four of seconds and four of nanoseconds."""
    return b"".join(
        b"\x92\xce" + entries[start + 3 : start + 7] + entries[start + 11 : end]
        for start, end in pairwise([0, *entry_ends(entries)])
    )
