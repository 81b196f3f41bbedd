"""Joins the small frames of a tag that arrive in one turn of the loop, from any connections, into one chunk.

Loggers and quiet forwarders send few records at a time.
Routing, decoding and journaling cost mostly by the chunk.
"""

import asyncio
import logging
from collections.abc import Callable

from sidecar import counters
from sidecar.forward.packing import HEADROOM
from sidecar.inputs.receiver import Ack, Receipt
from sidecar.records.chunk import Chunk
from sidecar.store.resends import key_of

type Receipts = dict[bytes, Receipt]
"""By the key under which each is remembered."""

_log = logging.getLogger(__name__)
_MOST_BYTES = 2**19
_MOST_NAMED = 5
_SMALL_CHUNK = 2**16
"""Bytes. Counting and copying a larger one costs more than joining saves."""


class Gatherer:
    def __init__(
        self,
        is_resend: Callable[[bytes, Receipt], bool],
        take: Callable[[Chunk, Receipts], None],
        when_durable: Callable[[Callable[[], None], bool], None],
        sender_matters: Callable[[str], bool],
    ) -> None:
        self._sender_matters = sender_matters
        self._is_resend, self._take, self._when_durable = is_resend, take, when_durable
        self._loop = asyncio.get_running_loop()
        self._payload = bytearray(HEADROOM)
        self._count = 0
        self._form = "", False, False
        """What joined chunks have in common."""
        self._senders: dict[str, None] = {}
        self._receipts: Receipts = {}
        self._acks: list[Ack] = []

    def receive(self, chunk: Chunk, receipt: Receipt | None) -> None:
        key = key_of(receipt) if receipt else b""
        form = chunk.tag, chunk.tagged, chunk.has_lone_times()
        if form != self._form or key in self._receipts or len(self._payload) > _MOST_BYTES:
            self.flush()
        if receipt and self._is_resend(key, receipt):
            counters.count("resent_chunks")
        elif self._may_join(chunk):
            self._form = form
            self._gather(chunk)
            if receipt:
                self._receipts[key] = receipt
        else:
            self.flush()
            self._take(chunk, {key: receipt} if receipt else {})

    def ack_when_durable(self, ack: Ack) -> None:
        if self._count:
            self._acks.append(ack)
        else:
            self._when_durable(ack.send, ack.more_coming)

    def flush(self) -> None:
        if not self._count:
            return
        tag, tagged, _ = self._form
        named = list(self._senders)
        senders = " or ".join(named if len(named) <= _MOST_NAMED else [*named[:_MOST_NAMED], "others"])
        chunk = Chunk(tag, memoryview(self._payload), senders, count=self._count, tagged=tagged)
        receipts, acks = self._receipts, self._acks
        self._payload, self._count = bytearray(HEADROOM), 0
        self._senders, self._receipts, self._acks = {}, {}, []
        try:
            self._take(chunk, receipts)
        except Exception as error:
            _log.exception("could not take records from %s", senders, extra={"rate_key": "not_taken"})
            counters.drop("not_taken", chunk.count(), f"they were not acknowledged: {error}", tag=tag)
            for ack in acks:
                self._loop.call_soon(ack.refuse)  # Its connection may be the one that is being read.
            return
        for ack in acks:
            self._when_durable(ack.send, False)

    def _gather(self, chunk: Chunk) -> None:
        if not self._count:
            self._loop.call_soon(self.flush)
        self._senders[chunk.sender] = None
        self._payload += chunk.entries
        self._count += chunk.count()

    def _may_join(self, chunk: Chunk) -> bool:
        if len(chunk.entries) > (_MOST_BYTES if chunk.tagged else _SMALL_CHUNK):
            return False
        # Counting cuts off a broken end, which would otherwise spoil the entries after it.
        return not self._sender_matters(chunk.tag) and chunk.count() > 0
