"""Which chunks have been counted, so that one sent again is acknowledged and dropped."""

from collections.abc import Hashable
from hashlib import blake2b

import msgspec

from sidecar.inputs.receiver import Receipt

_KEY_SIZE = 16


def key_of(receipt: Receipt) -> bytes:
    host = receipt.host if receipt.content_hash else None
    identity = msgspec.msgpack.encode((receipt.id, receipt.part, receipt.tag, host))
    return blake2b(identity, digest_size=_KEY_SIZE).digest()


class Resends:
    """Holds between `capacity` and twice that many keys, and forgets the older half at once.

    Each key maps to the connection that last brought it, where its id is a hash of the content:
    on the same connection that means equal records, not a resend. No connection outlasts a restart.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._newer: dict[bytes, Hashable] = {}
        self._older: dict[bytes, Hashable] = {}

    def is_resend(self, key: bytes, receipt: Receipt) -> bool:
        known = self._newer if key in self._newer else self._older
        if key not in known:
            return False
        if not receipt.content_hash:
            return True
        earlier, known[key] = known[key], receipt.connection
        return earlier != receipt.connection

    def remember(self, key: bytes, receipt: Receipt | None = None) -> None:
        if len(self._newer) >= self.capacity:
            self._older, self._newer = self._newer, {}
        self._newer[key] = receipt.connection if receipt and receipt.content_hash else None

    def snapshot(self) -> tuple[bytes, bytes]:
        return b"".join(self._older), b"".join(self._newer)

    def restore(self, halves: tuple[bytes, bytes]) -> None:
        self._older, self._newer = (
            dict.fromkeys(keys[at : at + _KEY_SIZE] for at in range(0, len(keys), _KEY_SIZE))
            for keys in halves
        )
