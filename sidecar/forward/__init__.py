"""fluentd's Forward protocol, as functions on bytes. The listener and the `forward` output share it.

The names exported here are public, for plugins that speak the protocol.
"""

from sidecar.forward.client import OWN_ID_PREFIX, Replies, entry_ends, packed_frame
from sidecar.forward.handshake import ClientHandshake, default_hostname
from sidecar.forward.packing import ProtocolError

__all__ = [
    "OWN_ID_PREFIX",
    "ClientHandshake",
    "ProtocolError",
    "Replies",
    "default_hostname",
    "entry_ends",
    "packed_frame",
]
