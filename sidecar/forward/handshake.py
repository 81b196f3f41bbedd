"""Both sides of the shared-key handshake: HELO from the server, PING from the client, then PONG."""

import hashlib
import hmac
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sidecar.forward.packing import ProtocolError, pack_control

LARGEST_MESSAGE = 4096


class Refused(ProtocolError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "authentication_failed")


def default_hostname(role: str) -> str:
    """A peer with one's own host name is refused, and peers often share a machine."""
    return f"{os.uname().nodename}-sidecar-{role}"


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha512(b"".join(parts)).hexdigest().encode()


def _salt() -> bytes:
    return os.urandom(16)


def _is(message: Any, name: bytes, length: int) -> bool:
    return isinstance(message, list) and len(message) == length and message[0] == name


@dataclass(frozen=True)
class ServerHandshake:
    hostname: bytes
    shared_key: bytes = field(repr=False)
    passwords: Mapping[bytes, bytes] = field(repr=False)
    """By user name. When empty, no user is asked for."""
    nonce: bytes = field(default_factory=_salt)
    user_salt: bytes = field(default_factory=_salt)

    def helo(self) -> bytes:
        options = {"nonce": self.nonce, "auth": self.user_salt if self.passwords else "", "keepalive": True}
        return msgspec.msgpack.encode(["HELO", options])

    def pong(self, ping: Any) -> bytes:
        """Raises Refused; send `refusal` then."""
        if not _is(ping, b"PING", 6) or not all(type(part) is bytes for part in ping[1:4]):
            raise Refused("it sent no PING; this input needs a shared_key")
        _, hostname, salt, key_digest, user, password_digest = ping
        if not hmac.compare_digest(key_digest, _digest(salt, hostname, self.nonce, self.shared_key)):
            raise Refused("shared_key mismatch")
        if self.passwords and not self._knows(user, password_digest):
            raise Refused("username/password mismatch")
        proof = _digest(salt, self.hostname, self.nonce, self.shared_key)
        return pack_control(["PONG", True, "", self.hostname, proof])

    def _knows(self, user: object, digest: object) -> bool:
        if type(user) is not bytes or type(digest) is not bytes:
            return False
        expected = _digest(self.user_salt, user, self.passwords.get(user, b""))
        return hmac.compare_digest(digest, expected) and user in self.passwords

    @staticmethod
    def refusal(error: Refused) -> bytes:
        return pack_control(["PONG", False, str(error), "", ""])


@dataclass
class ClientHandshake:
    hostname: bytes
    shared_key: bytes = field(repr=False)
    username: bytes = b""
    password: bytes = field(default=b"", repr=False)
    salt: bytes = field(default_factory=lambda: _salt().hex()[:16].encode())
    nonce: bytes = b""

    def ping(self, helo: Any) -> bytes:
        options = helo[1] if _is(helo, b"HELO", 2) and isinstance(helo[1], dict) else {}
        self.nonce, user_salt = options.get(b"nonce", b""), options.get(b"auth") or b""
        if not self.nonce or type(self.nonce) is not bytes or type(user_salt) is not bytes:
            raise Refused("the server sent no HELO")
        proof = _digest(self.salt, self.hostname, self.nonce, self.shared_key)
        user = [self.username, _digest(user_salt, self.username, self.password)] if user_salt else ["", ""]
        return pack_control(["PING", self.hostname, self.salt, proof, *user])

    def check(self, pong: Any) -> None:
        if not _is(pong, b"PONG", 5) or not all(type(part) is bytes for part in pong[2:]):
            raise Refused("the server sent no PONG")
        _, accepted, reason, hostname, proof = pong
        if accepted is not True:
            raise Refused(f"the server refused us: {reason.decode(errors='replace')!r}")
        # With our own name, our PING's digest sent back would pass for a proof.
        if hostname == self.hostname:
            raise Refused("the server has our own self_hostname")
        if not hmac.compare_digest(proof, _digest(self.salt, hostname, self.nonce, self.shared_key)):
            raise Refused("the server does not know the shared_key")
