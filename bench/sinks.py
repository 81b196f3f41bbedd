"""Loopback receivers that do as little as they can, so that an output's own cost shows."""

import gzip
import http.server
import io
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgpack


class Sink(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler: type[socketserver.BaseRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self.counts: list[int] = []
        self.forward_streams: list[list[bytes]] = []

    def rows(self) -> int:
        return sum(self.counts)

    def forward_entries(self) -> int:
        """Walks every entry received. `rows` trusts each frame's `size`, to be quick during the run."""
        total = 0
        for stream in self.forward_streams:
            for _, entries, *_ in msgpack.Unpacker(io.BytesIO(b"".join(stream)), raw=True):
                if isinstance(entries, bytes):
                    entries = msgpack.Unpacker(io.BytesIO(entries), raw=True)
                total += sum(1 for _ in entries)
        return total


class ForwardHandler(socketserver.BaseRequestHandler):
    server: Sink

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream: list[bytes] = []
        self.server.forward_streams.append(self._stream)
        frames = msgpack.Unpacker(self, read_size=1 << 20)
        with suppress(msgpack.OutOfData, ConnectionError):
            while frames.read_array_header():
                frames.skip()  # the tag
                frames.skip()  # the entries
                options = frames.unpack()
                self.server.counts.append(options["size"])
                self.request.sendall(msgpack.packb({"ack": options["chunk"]}))

    def read(self, size: int) -> bytes:
        self._stream.append(self.request.recv(size))
        return self._stream[-1]


class HttpHandler(http.server.BaseHTTPRequestHandler):
    """Takes JSON batches and Elasticsearch bulk requests, and counts the rows by their `path` column."""

    server: Sink
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.counts.append(body.count(b'"path":'))
        reply = b'{"errors":false}'
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


@contextmanager
def serving(handler: type[socketserver.BaseRequestHandler]) -> Iterator[Sink]:
    with Sink(handler) as sink:
        threading.Thread(target=sink.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield sink
        finally:
            sink.shutdown()
