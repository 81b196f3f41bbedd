"""Sending bulk requests, and deciding for each item whether it is delivered, refused or retried."""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import msgspec

from sidecar.plugin import Context, Output, Parcel, Refusal, size_in_bytes

from ..web import Reply
from .actions import Action, ActionBuilder
from .cluster import Cluster
from .options import ElasticsearchOptions

_log = logging.getLogger("sidecar.elasticsearch")


class _Fault(msgspec.Struct):
    type: str = ""
    reason: str | None = None
    caused_by: _Fault | None = None

    def __str__(self) -> str:
        return f"{self.type}: {self.reason}" + (f" ({self.caused_by})" if self.caused_by else "")


class _Item(msgspec.Struct, gc=False):
    status: int
    error: _Fault | str = ""


class _BulkReply(msgspec.Struct):
    errors: bool = True
    items: list[dict[str, _Item]] = []


@dataclass
class _Delivery:
    """What is left of one write. It outlives an exception, so that a retry sends only the rest."""

    sequences: list[int]
    waiting: deque[Action]
    refusals: list[Refusal]


class ElasticsearchOutput(Output[ElasticsearchOptions]):
    def __init__(self, options: ElasticsearchOptions, context: Context) -> None:
        super().__init__(options, context)
        self._cluster = Cluster(options)
        self._builder = ActionBuilder(options, context.origin)
        self._request_size = size_in_bytes(options.bulk_message_request_threshold)
        self._delivery: _Delivery | None = None
        self._streams: set[str] = set()
        parameters = {"filter_path": "errors,items.*.status,items.*.error"}
        if options.pipeline:
            parameters["pipeline"] = options.pipeline
        self._bulk_path = "/_bulk?" + urlencode(parameters)

    async def open(self) -> None:
        self._cluster.open(self.context.base_dir)

    async def close(self) -> None:
        await self._cluster.close()

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        sequences = [parcel.sequence for parcel in parcels]
        if not self._delivery or self._delivery.sequences != sequences:
            actions, refusals = self._builder.build(parcels)
            self._delivery = _Delivery(sequences, deque(actions), refusals)
        delivery = self._delivery
        if self.options.data_stream_name:
            for name in {action.index for action in delivery.waiting} - self._streams:
                await self._create_data_stream(name)
        while delivery.waiting:
            await self._send_next(delivery)
        self._delivery = None
        return delivery.refusals

    async def _send_next(self, delivery: _Delivery, most: int | None = None) -> None:
        """Send the actions at the head of the queue, removing those that are settled."""
        batch = self._head(delivery.waiting, most)
        body = b"".join([action.lines for action in batch])
        reply = await self._cluster.request("POST", self._bulk_path, body, "x-ndjson")
        if reply.status == 200:
            self._settle(delivery, batch, _items(reply, len(batch)))
        elif reply.status != 413 and b"action_request_validation_exception" not in reply.body:
            raise ConnectionError(str(reply))
        elif len(batch) == 1:
            delivery.refusals.append(delivery.waiting.popleft().row.refuse(str(reply)))
        else:
            await self._send_next(delivery, len(batch) // 2)
            await self._send_next(delivery, len(batch) - len(batch) // 2)

    def _head(self, waiting: deque[Action], most: int | None) -> list[Action]:
        batch: list[Action] = []
        size = 0
        for action in waiting:
            size += len(action.lines)
            if batch and (size > self._request_size or len(batch) == most):
                break
            batch.append(action)
        return batch

    def _settle(self, delivery: _Delivery, batch: list[Action], items: list[_Item]) -> None:
        again: list[Action] = []
        for action, item in zip(batch, items, strict=True):
            delivery.waiting.popleft()
            if _is_delivered(action, item):
                continue
            reason = f"{action.index}: {item.status} {item.error}"
            if self._may_pass(item):
                again.append(action)
                cause = reason
            else:
                delivery.refusals.append(action.row.refuse(reason))
        if again:
            delivery.waiting.extendleft(reversed(again))
            raise ConnectionError(f"{len(again)} of {len(batch)} rows must be sent again; {cause}")

    def _may_pass(self, item: _Item) -> bool:
        """Whether the fault is the cluster's, and not the row's."""
        text = str(item.error)
        if item.status in (408, 429) or item.status >= 500:
            return True
        if text.startswith("cluster_block_exception"):
            return "allow delete" in text or "allow-delete" in text  # a full disk, not an archived index
        if text.startswith("validation_exception"):
            return "shards" in text
        # Missing rights or a missing index: unless a sender chose the name, every row would be refused.
        return item.status in (401, 403, 404) and not self._builder.senders_name_indices

    async def _create_data_stream(self, name: str) -> None:
        """Without a matching template, the first row would quietly create a plain index."""
        quoted = quote(name, safe="")
        reply = await self._cluster.request("PUT", f"/_data_stream/{quoted}")
        if b"no matching index template" in reply.body:
            template = msgspec.json.encode({"index_patterns": [name], "data_stream": {}})
            reply = await self._cluster.request("PUT", f"/_index_template/{quoted}", template)
        if reply.status not in (200, 400, 403):
            raise ConnectionError(f"cannot create the data stream {name}: {reply}")
        if reply.status == 400 and b"resource_already_exists_exception" not in reply.body:
            _log.warning(
                "cannot create the data stream %s: %s", name, reply, extra={"rate_key": "data_stream"}
            )
        self._streams.add(name)


def _items(reply: Reply, expected: int) -> list[_Item]:
    try:
        bulk = msgspec.json.decode(reply.body, type=_BulkReply)
    except msgspec.DecodeError:
        bulk = _BulkReply()
    if not bulk.errors:
        return [_Item(200)] * expected
    items = [item for by_operation in bulk.items for item in by_operation.values()]
    if len(items) != expected:
        raise ConnectionError(f"the answer is not a bulk reply for {expected} rows: {reply}")
    return items


def _is_delivered(action: Action, item: _Item) -> bool:
    """A conflict means that this row, or a later revision of it, is there already."""
    return item.status < 300 or item.status == 409 or (item.status == 404 and action.operation == "delete")
