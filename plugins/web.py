"""HTTP requests, shared by the elasticsearch and http outputs."""

import io
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sidecar.plugin import Secret

if TYPE_CHECKING:
    from ssl import SSLContext

_LARGEST_REPLY = 64 << 20
_EXCERPT = 300
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[^\x00-\x08\x0a-\x1f\x7f]*", re.ASCII)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes

    def __str__(self) -> str:
        excerpt = " ".join(self.body[:_EXCERPT].decode(errors="replace").split())
        return f"HTTP {self.status} {excerpt}".rstrip()


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()


def revealed_headers(headers: Mapping[str, Secret]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER.fullmatch(f"{name}:{value.reveal()}"):
            raise ValueError(f'the header "{name}" has a character that HTTP does not allow')
    return {name.title(): value.reveal() for name, value in headers.items()}


class Client:
    """Follows no redirect, since that would take rows and credentials to another address."""

    def __init__(self, tls: SSLContext, *, connect_timeout: float, timeout: float) -> None:
        import aiohttp

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=connect_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def request(self, method: str, url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        """Raises ConnectionError, which names only the server: the rest of a URL may be secret."""
        import aiohttp
        from yarl import URL

        server = URL(url).origin()
        try:
            async with self._session.request(
                method, url, data=io.BytesIO(body), headers=headers, allow_redirects=False
            ) as response:
                received = bytearray()
                while len(received) < _LARGEST_REPLY and (block := await response.content.readany()):
                    received += block
                return Reply(response.status, bytes(received))
        except TimeoutError:
            raise ConnectionError(f"{server} did not answer in time") from None
        except aiohttp.ClientConnectorError as error:
            raise ConnectionError(f"cannot connect to {server}: {error.os_error}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionError(f"the request to {server} failed: {type(error).__name__}") from None

    async def close(self) -> None:
        await self._session.close()
