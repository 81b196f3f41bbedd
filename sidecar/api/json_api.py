"""Calls as JSON over HTTP: Norikra's under /api, and any other set in the same manner."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.api.backend import Refusal, Unavailable
from sidecar.api.bodies import LARGEST_CALL, Bodies
from sidecar.api.calls import Method, ServerFault, by_name, call, guarded
from sidecar.api.norikra import CALLS, Norikra
from sidecar.forward.packing import pack

LARGEST_SEND = 32 * 2**20
"""JSON is decoded whole, which takes many times its size."""
_READING = frozenset(["targets", "fields", "see", "logs", "engine_statistics"])
_ERRORS = {
    Refusal: (400, "Norikra::ClientError"),
    ServerFault: (500, "Norikra::ServerError"),
    Unavailable: (503, "Norikra::ServiceUnavailableError"),
}

type Arguments = list[Any] | dict[str, Any]


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def json_handler(
    bodies: Bodies, answer: Callable[[Arguments, web.Request], Awaitable[Any]], limit: int = LARGEST_CALL
) -> Handler:
    """Arguments come in the body, even for GET, or in the URL."""

    async def handle(request: web.Request) -> web.Response:
        try:
            async with bodies.read(request, limit) as body:
                result = await answer(_arguments(body, dict(request.query)), request)
        except (Refusal, ServerFault, Unavailable) as error:
            status, name = _ERRORS[type(error)]
            return json_response({"error": name, "message": str(error)}, status)
        return json_response({"result": result} if isinstance(result, bool) else result)

    return handle


def method_handler(bodies: Bodies, method: Method) -> Handler:
    return json_handler(bodies, lambda arguments, _: call(method, arguments))


def _arguments(body: bytes, in_url: dict[str, str]) -> Arguments:
    if not body.strip():
        return in_url
    try:
        arguments: Arguments = msgspec.json.decode(body.decode("utf-8-sig", "replace"), type=list | dict)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal(f"the body is not a JSON object or array: {error}") from None
    if isinstance(arguments, dict):
        return in_url | arguments
    if in_url:
        raise Refusal("with arguments in the URL, the body must be an object")
    return arguments


def norikra_routes(norikra: Norikra, bodies: Bodies) -> list[web.RouteDef]:
    async def send(arguments: Arguments, request: web.Request) -> bool:
        named = by_name("send", ["target", "events"], arguments)
        sending = norikra.send(named.get("target"), pack(named.get("events")), request.remote or "")
        return await guarded("send", sending)

    async def running(arguments: Arguments, request: web.Request) -> Any:
        return [query for query in await call(norikra.queries, arguments) if not query["suspended"]]

    return [
        web.post("/api/send", json_handler(bodies, send, LARGEST_SEND)),
        web.get("/api/queries", json_handler(bodies, running)),
        *(
            web.route(
                "GET" if name in _READING else "POST",
                f"/api/{name}",
                method_handler(bodies, getattr(norikra, name)),
            )
            for name in sorted((CALLS | _READING) - {"queries"})
        ),
    ]
