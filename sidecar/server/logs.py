"""Log lines for journald or a terminal, rate-limited, with the latest kept for the API."""

import logging
import os
import re
import sys
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

BURST = 10
PERIOD = 60.0
"""At most `BURST` lines of a kind are written in this many seconds."""
_MOST_KINDS = 1000
_LONGEST_LINE = 2000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class Line(NamedTuple):
    time: float
    level: str
    text: str


recent: deque[Line] = deque(maxlen=1000)


@dataclass(slots=True)
class _Allowance:
    since: float
    seen: int = 0
    latest: logging.LogRecord | None = None


def kind_of(record: logging.LogRecord) -> object:
    """Its `rate_key`, or for a warning or an error without one, its format string. None is not limited."""
    return getattr(record, "rate_key", str(record.msg) if record.levelno >= logging.WARNING else None)


class Handler(logging.Handler):
    def __init__(self, *, journald: bool) -> None:
        super().__init__()
        self._journald = journald
        self._kinds: dict[object, _Allowance] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if (kind := kind_of(record)) is not None:
            if kind not in self._kinds and len(self._kinds) >= _MOST_KINDS:
                kind = "other"
            allowance = self._kinds.setdefault(kind, _Allowance(time.monotonic()))
            allowance.seen += 1
            allowance.latest = record
            if allowance.seen > BURST:
                return
        self._write(record)

    def summarise(self, older_than: float = PERIOD) -> None:
        """Start afresh the kinds whose period is over, saying how many lines were held back."""
        assert self.lock
        with self.lock:
            for kind, allowance in list(self._kinds.items()):
                if time.monotonic() - allowance.since >= older_than:
                    del self._kinds[kind]
                    if allowance.latest and allowance.seen > BURST:
                        self._write(allowance.latest, f"(the last of {allowance.seen - BURST} held back) ")

    def _write(self, record: logging.LogRecord, note: str = "") -> None:
        try:
            # Senders' text can be in a message: it must not pass for another line, or steer a terminal.
            text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], note + self.format(record))
            text = "\n  ".join(line[:_LONGEST_LINE] for line in text.split("\n"))
            recent.append(Line(record.created, record.levelname.lower(), text))
            sys.stderr.write(self._decorate(record, text) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)

    def _decorate(self, record: logging.LogRecord, text: str) -> str:
        if self._journald:
            priority = f"<{_PRIORITIES.get(record.levelno, 7)}>"
            return priority + text.replace("\n", "\n" + priority)
        stamp = time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(record.created))
        return f"{stamp} [{record.levelname.lower()}] {text}"


def install() -> Handler:
    stream = os.fstat(sys.stderr.fileno())
    handler = Handler(journald=os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}")
    send_to(handler)
    return handler


def send_to(handler: logging.Handler) -> None:
    logging.basicConfig(handlers=[handler], level=logging.WARNING, format="%(message)s", force=True)
    for package in "sidecar", "sidecar_plugins":
        logging.getLogger(package).setLevel(logging.INFO)
    logging.captureWarnings(True)
