"""Who may call. The Host and Origin checks keep out web pages that a user on an allowed machine opens."""

import hmac
import ipaddress
import logging
import socket
from urllib.parse import urlsplit

from aiohttp import web

from sidecar import counters
from sidecar.config.api import Api

_log = logging.getLogger(__name__)


class Guard:
    def __init__(self, options: Api) -> None:
        self._token = options.token and f"Bearer {options.token.reveal()}".encode()
        self._networks = [ipaddress.ip_network(text, strict=False) for text in options.allowed_networks]
        own = socket.gethostname()
        names = "localhost", own, own.partition(".")[0], options.bind, *options.allowed_hosts
        self._hosts = {name.lower().rstrip(".") for name in names}

    def check(self, request: web.Request, *, public: bool) -> None:
        """Raises the HTTP error. A `public` path shows nothing of the data, and needs no credentials."""
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host is not None and not self._is_own(host):
            why = f"the Host {host[:200]} is not a name of this server; add it to api.allowed_hosts if it is"
            raise _refused(request, "host", web.HTTPForbidden(text=why))
        if origin is not None and origin.partition("://")[2].lower() != (host or "?").lower():
            why = f"requests from pages at {origin[:200]} are refused"
            raise _refused(request, "origin", web.HTTPForbidden(text=why))
        if public or self._is_admitted(request):
            return
        if self._token:
            why = "this needs the header Authorization: Bearer TOKEN, with the value of api.token"
            raise _refused(
                request, "token", web.HTTPUnauthorized(text=why, headers={"WWW-Authenticate": "Bearer"})
            )
        raise _refused(
            request, "network", web.HTTPForbidden(text="this address is not in api.allowed_networks")
        )

    def _is_own(self, host: str) -> bool:
        """An address is always taken: only a name can be made to point here by someone else."""
        try:
            name = (urlsplit(f"//{host}").hostname or "").rstrip(".")
            return name in self._hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def _is_admitted(self, request: web.Request) -> bool:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if self._token and hmac.compare_digest(given, self._token):
            return True
        if not request.remote:
            return False
        peer = ipaddress.ip_address(request.remote)
        peer = getattr(peer, "ipv4_mapped", None) or peer
        return any(peer in network for network in self._networks) or (peer.is_loopback and not self._token)


def _refused(request: web.Request, reason: str, error: web.HTTPException) -> web.HTTPException:
    counters.count("refused_requests", reason=reason)
    _log.warning("API request from %s refused: %s", request.remote, error.text, extra={"rate_key": "api"})
    return error
