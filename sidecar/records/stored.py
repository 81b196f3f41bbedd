"""From a batch to the journal and back."""

from functools import lru_cache
from typing import Any

import msgspec

from sidecar.records.batch import Batch, ListedTimes, Path, Rows, Times
from sidecar.records.columns import Columns
from sidecar.records.projection import Projection
from sidecar.records.times import PackedTimes
from sidecar.values import Kind


class _Stored(msgspec.Struct, array_like=True):
    rows: msgspec.Raw
    tag: str
    shape: list[tuple[Path, str]]
    sender: str
    keys: list[str] | None
    times: list[int] | None
    packed_times: PackedTimes | None


_encode = msgspec.msgpack.Encoder().encode
_decode_stored = msgspec.msgpack.Decoder(_Stored).decode
_KINDS = {kind.value: kind for kind in Kind} | {"struct": Kind.ANY}
"""Format 1 calls some nested maps structs."""


def pack_batch(batch: Batch) -> bytes:
    packed = batch.times if isinstance(batch.times, PackedTimes) else None
    listed = None if packed or batch.times is None else list(batch.times.millis())
    return _encode((batch.rows, batch.tag, batch.shape, batch.sender, batch.keys, listed, packed))


@lru_cache(maxsize=1024)
def _rows_decoder(projection: Projection) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(list[projection.row_type] | Columns)  # type: ignore[name-defined]


def unpack_batch(projection: Projection, data: bytes | memoryview | msgspec.Raw) -> Batch:
    stored = _decode_stored(data)
    times: Times | None = stored.packed_times if stored.times is None else ListedTimes(stored.times)
    rows: Rows = _rows_decoder(projection).decode(stored.rows)
    shape = frozenset((path, _KINDS[kind]) for path, kind in stored.shape)
    return Batch(rows, stored.tag, shape, times, stored.sender, stored.keys)
