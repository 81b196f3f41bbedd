"""Norikra's msgpack-RPC over HTTP. Errors travel with status 200, under the class names that Ruby raises."""

from typing import Annotated, Any

import msgpack
import msgspec
from aiohttp import web
from msgspec import Raw

from sidecar.api.backend import Refusal, Unavailable
from sidecar.api.bodies import LARGEST_CALL, Bodies
from sidecar.api.calls import ServerFault, call, guarded
from sidecar.api.norikra import CALLS, Norikra
from sidecar.values import clean

_CONTENT_TYPE = "application/x-msgpack"
_ERRORS = {Refusal: "ClientError", ServerFault: "ServerError", Unavailable: "ServiceUnavailableError"}
_ENVELOPE = msgspec.msgpack.Decoder(
    tuple[
        Annotated[int, msgspec.Meta(ge=0, le=0)], int, Raw, Annotated[list[Raw], msgspec.Meta(max_length=8)]
    ]
)


class Rpc:
    def __init__(self, norikra: Norikra, bodies: Bodies) -> None:
        self._norikra, self._bodies = norikra, bodies

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._show_life), web.post("/", self._answer)]

    async def _show_life(self, request: web.Request) -> web.Response:
        return web.Response(text="Norikra alive!")

    async def _answer(self, request: web.Request) -> web.Response:
        if request.content_type != _CONTENT_TYPE:
            raise web.HTTPBadRequest(text=f"the content type must be {_CONTENT_TYPE}")
        async with self._bodies.read(request, self._bodies.limit) as body:
            if not body:
                raise web.HTTPLengthRequired(text="the body is empty")
            try:
                _, serial, method, arguments = _ENVELOPE.decode(body)
            except (msgspec.DecodeError, RecursionError) as error:
                raise web.HTTPBadRequest(
                    text=f"the body is not [0, id, method, [arguments]]: {error}"
                ) from None
            try:
                reply = [1, serial, None, await self._call(_plain(method), arguments, request.remote or "")]
            except (Refusal, ServerFault, Unavailable) as error:
                reply = [1, serial, f"Norikra::RPC::{_ERRORS[type(error)]}", str(error)]
        return web.Response(body=msgspec.msgpack.encode(reply), content_type=_CONTENT_TYPE)

    async def _call(self, name: Any, arguments: list[Raw], sender: str) -> Any:
        if name == "send":
            if len(arguments) != 2:
                raise Refusal("send takes a target and an array of records")
            return await guarded(name, self._norikra.send(_plain(arguments[0]), arguments[1], sender))
        if not isinstance(name, str) or name not in CALLS:
            raise Refusal(f"there is no method {name!r:.100}")
        return await call(getattr(self._norikra, name), [_plain(argument) for argument in arguments])


def _plain(packed: Raw) -> Any:
    """Ruby sends text of unknown encoding as bin, which `clean` reads as text."""
    if len(packed) > LARGEST_CALL:
        raise Refusal(f"an argument may have {LARGEST_CALL:,} bytes at most")
    try:
        return clean(msgpack.unpackb(packed, strict_map_key=False, unicode_errors="replace"))
    except (ValueError, TypeError, RecursionError) as error:
        raise Refusal(f"an argument cannot be read: {error}") from None
