"""Reading requests within limits of size, time and memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from aiohttp import web

LARGEST_CALL = 2**20
"""For all but `send`."""
_SMALL = 8 * 2**20
_MOST_SMALL_AT_ONCE = 32
_SILENCE = 30


class Bodies:
    """Large requests take turns, so that many senders cannot fill the memory."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._small, self._large = asyncio.Semaphore(_MOST_SMALL_AT_ONCE), asyncio.Lock()

    @asynccontextmanager
    async def read(self, request: web.BaseRequest, limit: int) -> AsyncIterator[bytes]:
        limit, announced = min(limit, self.limit), request.content_length
        _check_size(announced or 0, limit)
        exact = announced is not None and "Content-Encoding" not in request.headers
        most = (announced or 0) if exact else limit * request.can_read_body
        async with nullcontext() if most <= 65536 else self._small if most <= _SMALL else self._large:
            yield await _read(request, limit)


async def _read(request: web.BaseRequest, limit: int) -> bytes:
    parts, size = list[bytes](), 0
    try:
        while True:
            async with asyncio.timeout(_SILENCE):
                if not (part := await request.content.readany()):
                    return b"".join(parts)
            parts.append(part)
            _check_size(size := size + len(part), limit)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text=f"nothing more came for {_SILENCE} s") from None
    except ConnectionError, web.RequestPayloadError:
        raise web.HTTPBadRequest(text="the body is cut short or badly encoded") from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise web.HTTPRequestEntityTooLarge(
            limit, size, text=f"this request may have {limit:,} bytes at most"
        )
