"""Forward frames as real senders lay them out, encoded ahead of the run."""

import base64
import gzip
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgpack

from bench.records import Record

type Framing = Callable[[str, Sequence[Record], int], Frame]

pack: Callable[[Any], bytes] = msgpack.Packer(unicode_errors="surrogateescape").pack


@dataclass(frozen=True)
class Frame:
    """All of a frame but its chunk id, which must be new each time it is sent."""

    head: bytes
    body: bytes
    records: int
    options: dict[str, Any] = field(default_factory=dict)
    id_suffix: str = ""

    def chunk_id(self, serial: int) -> str:
        return base64.b64encode(serial.to_bytes(16)).decode() + self.id_suffix

    def parts(self, chunk_id: str) -> list[bytes]:
        return [self.head, self.body, pack(self.options | {"chunk": chunk_id})]

    def retagged(self, tag: str) -> Frame:
        """The same entries under another tag. Not for Message mode, which repeats the tag in the body."""
        return replace(self, head=_head(tag))

    def restamped(self, old_second: int, new_second: int) -> Frame:
        """The same entries at another time. Not for compressed frames."""
        return replace(self, body=self.body.replace(_seconds(old_second), _seconds(new_second)))


def _head(tag: str) -> bytes:
    return b"\x93" + pack(tag)


def _seconds(second: int) -> bytes:
    return b"\xd7\x00" + struct.pack(">I", second)


def _event_time(second: int, index: int) -> bytes:
    return _seconds(second) + struct.pack(">I", index * 500)


def _str32(payload: bytes) -> bytes:
    return b"\xdb" + struct.pack(">I", len(payload)) + payload


def entries(records: Sequence[Record], second: int) -> bytes:
    return b"".join(b"\x92" + _event_time(second, i) + pack(record) for i, record in enumerate(records))


def packed(tag: str, records: Sequence[Record], second: int) -> Frame:
    """fluentd's PackedForward."""
    options = {"size": len(records), "compressed": "text"}
    return Frame(_head(tag), _str32(entries(records, second)), len(records), options, "\n")


def gzipped(tag: str, records: Sequence[Record], second: int) -> Frame:
    """fluentd's CompressedPackedForward, at zlib's default level."""
    body = _str32(gzip.compress(entries(records, second), 6))
    return Frame(_head(tag), body, len(records), {"size": len(records), "compressed": "gzip"}, "\n")


def fluent_bit(tag: str, records: Sequence[Record], second: int) -> Frame:
    """Fluent Bit's Forward mode: `[[time, metadata], record]` entries, both maps with 32-bit headers."""
    body = [b"\xdc" + struct.pack(">H", len(records))]
    for index, record in enumerate(records):
        body += b"\x92\x92", _event_time(second, index), struct.pack(">BIBI", 0xDF, 0, 0xDF, len(record))
        body += (pack(name) + pack(value) for name, value in record.items())
    return Frame(_head(tag), b"".join(body), len(records), {"size": len(records), "fluent_signal": 0})


def messages(tag: str, records: Sequence[Record], second: int) -> Frame:
    """A run of Message-mode frames as loggers send them. Only the last asks for an ack."""
    *earlier, last = (pack(tag) + pack(second) + pack(record) for record in records)
    return Frame(b"", b"".join(b"\x93" + message for message in earlier) + b"\x94" + last, len(records))
