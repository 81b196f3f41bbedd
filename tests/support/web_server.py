"""A scripted HTTP server on loopback, for replies that a real one rarely gives."""

import gzip
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def lines(self):
        return [json.loads(line) for line in self.body.splitlines()]


class WebServer:
    """`answer(request)` gives a status, or a status and a JSON body."""

    def __init__(self, answer=lambda request: 200, tls=None):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.headers["Content-Encoding"] == "gzip":
                    body = gzip.decompress(body)
                requests.append(request := Request(self.command, self.path, self.headers, body))
                reply = answer(request)
                status, content = (reply, {}) if isinstance(reply, int) else reply
                with suppress(ConnectionError):  # The client may have given up.
                    self.send_response(status)
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()
                    self.wfile.write(json.dumps(content).encode())

            do_PUT = do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def bulk_reply(request, status_of=lambda document: 201):
    """Elasticsearch's answer to a bulk request. `status_of` may give a status and an error's type."""
    items = []
    lines = iter(request.lines)
    for action in lines:
        (operation,) = action
        outcome = status_of(None if operation == "delete" else next(lines))
        status, fault = outcome if isinstance(outcome, tuple) else (outcome, "scripted_exception")
        error = {"error": {"type": fault, "reason": "as scripted"}} if status >= 300 else {}
        items.append({operation: {"status": status, **error}})
    return 200, {"items": items}
