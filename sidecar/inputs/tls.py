"""TLS for one connection.

The event loop's own TLS discards what it has not yet delivered when a sender hangs up while reading is
paused. Senders that ask for no ack write and hang up all the time, so that would lose their records.
"""

import ssl
from collections.abc import Callable

from sidecar.forward.packing import ProtocolError

SCRATCH = memoryview(bytearray(2**17))
"""Every connection reads its encrypted bytes into this, and passes them to `feed` at once."""


class TlsStream:
    def __init__(self, context: ssl.SSLContext, write: Callable[[bytes], None]) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._write = write
        self.established = False
        self.ended = False

    def feed(self, size: int) -> None:
        self._incoming.write(SCRATCH[:size])

    @property
    def has_pending(self) -> bool:
        return bool(self._incoming.pending or self._tls.pending())

    def decrypt_into(self, space: memoryview) -> int:
        size = 0
        try:
            if not self.established:
                self._tls.do_handshake()
                self.established = True
            while size < len(space) and not self.ended:
                read: int = self._tls.read(len(space) - size, space[size:])  # type: ignore[assignment]
                self.ended = not read
                size += read
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            if not size:
                step = "TLS" if self.established else "the TLS handshake"
                raise ProtocolError(f"{step} failed: {error.reason}", "tls_failed") from None
            self.ended = True
        finally:
            self._flush()
        return size

    def send(self, data: bytes) -> None:
        try:
            self._tls.write(data)
        except ssl.SSLError:
            return  # The stream is already broken, which reading reports.
        self._flush()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._write(self._outgoing.read())
