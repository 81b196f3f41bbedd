"""Reaching a cluster through whichever of its hosts answers."""

import gzip
import time
from base64 import b64encode
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sidecar.plugin import Secret, client_tls, seconds

from ..web import Client, Reply, basic_authorization, revealed_headers
from .options import ElasticsearchOptions

_GZIP_LEVELS = {"no_compression": 0, "best_speed": 1, "default_compression": 6, "best_compression": 9}
_UNAVAILABLE = (502, 503, 504)
_REST_SECONDS = 30
_CONNECT_SECONDS = 5


@dataclass
class _Host:
    url: str
    headers: dict[str, str] = field(repr=False)
    rests_until: float = 0


class Cluster:
    def __init__(self, options: ElasticsearchOptions) -> None:
        self._options = options
        listed = [text.strip() for entry in options.hosts for text in entry.reveal().split(",")]
        addresses = [text for text in listed if text] or [options.host or "localhost"]
        self._hosts = deque(_host(text, number, options) for number, text in enumerate(addresses, 1))
        self._client: Client | None = None

    def open(self, base_dir: Path) -> None:
        options = self._options
        tls = client_tls(
            base_dir,
            verify=options.ssl_verify,
            ca_file=options.ca_file,
            certificate=options.client_cert,
            key=options.client_key,
            passphrase=options.client_key_pass,
        )
        self._client = Client(tls, connect_timeout=_CONNECT_SECONDS, timeout=seconds(options.request_timeout))

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def request(self, method: str, path: str, body: bytes = b"", kind: str = "json") -> Reply:
        """Hosts take turns; one that failed lately is tried last."""
        assert self._client
        headers = {"Content-Type": f"application/{kind}"}
        if body and (level := _GZIP_LEVELS[self._options.compression_level]):
            body = gzip.compress(body, level)
            headers["Content-Encoding"] = "gzip"
        self._hosts.rotate(-1)
        now = time.monotonic()
        faults = []
        for host in sorted(self._hosts, key=lambda host: host.rests_until > now):
            try:
                reply = await self._client.request(method, host.url + path, body, host.headers | headers)
                if reply.status not in _UNAVAILABLE:
                    return reply
                faults.append(f"{host.url}: {reply}")
            except ConnectionError as error:
                faults.append(str(error))
            host.rests_until = time.monotonic() + _REST_SECONDS
        raise ConnectionError("; ".join(faults))


def _host(text: str, number: int, options: ElasticsearchOptions) -> _Host:
    is_url = "://" in text
    try:
        url = urlsplit(text if is_url else f"{options.scheme}://{text}")
        port = url.port or options.port or (None if is_url else 9200)
        is_valid = url.scheme in ("http", "https") and url.hostname and not (url.query or url.fragment)
    except ValueError:
        is_valid = False
    if not is_valid or " " in text:
        raise ValueError(f"host {number} is not an address such as https://search.example.com:9200")
    address = url.netloc.rpartition("@")[2] + (f":{port}" if port and not url.port else "")
    path = (url.path.strip("/") or options.path).strip("/")
    headers = dict(options.custom_headers)
    if url.username:
        headers["Authorization"] = Secret(
            basic_authorization(unquote(url.username), unquote(url.password or ""))
        )
    elif authorization := _authorization(options):
        headers["Authorization"] = Secret(authorization)
    return _Host(f"{url.scheme}://{address}/{path}".rstrip("/"), revealed_headers(headers))


def _authorization(options: ElasticsearchOptions) -> str | None:
    if options.api_key:
        key = options.api_key.reveal()
        return "ApiKey " + (b64encode(key.encode()).decode() if ":" in key else key)
    if options.user:
        return basic_authorization(options.user, options.password.reveal() if options.password else "")
    return None
