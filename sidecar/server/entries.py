"""The kinds of journal entry. `now` is the server's clock, in epoch milliseconds."""

import msgspec

from sidecar.pipeline.rules import Rules
from sidecar.server.additions import Additions


class _Entry(msgspec.Struct, array_like=True, gc=False):
    now: int


class Received(_Entry, tag=1):
    admitted: bytes
    resend_keys: list[bytes]


class Advanced(_Entry, tag=2):
    """The clock alone produced something. Advances that produce nothing are not recorded."""


class Applied(_Entry, tag=3):
    rules: Rules
    additions: Additions


class TableLoaded(_Entry, tag=4):
    name: str
    records: bytes


class Fetched(_Entry, tag=5):
    queries: list[str]


class Numbered(_Entry, tag=6):
    """The highest numbers found on disk. They are ahead of the journal only if it was damaged."""

    parcels: dict[str, int]
    letters: int


class Heard(_Entry, tag=7):
    message: bytes


type Entry = Received | Advanced | Applied | TableLoaded | Fetched | Numbered | Heard
