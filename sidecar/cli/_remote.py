"""What the commands that talk to a running server have in common."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import click

_TIMEOUT = 30
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Unreachable(click.ClickException):
    pass


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None

    def call(self, path: str, **arguments: object) -> Any:
        """A POST if there are arguments."""
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        body = json.dumps(arguments).encode() if arguments else None
        try:
            request = Request(self.url + path, body, headers | {"Content-Type": "application/json"})
            with build_opener(ProxyHandler({})).open(request, timeout=_TIMEOUT) as response:
                return json.load(response)
        except HTTPError as error:
            raise click.ClickException(_cause(error)) from None
        except OSError as error:
            cause = getattr(error, "reason", error)
            raise Unreachable(
                f"cannot reach {self.url} ({cause}); does the server's config have api:?"
            ) from None
        except (ValueError, HTTPException) as error:
            raise click.ClickException(harmless(f"{self.url} is not a sidecar's API: {error}")) from None


def _cause(error: HTTPError) -> str:
    if error.code == 401:
        return "the server wants its token: set SIDECAR_TOKEN"
    if error.code == 404:
        return f"there is no {error.url}; --url takes the API's port (26578), not the RPC port"
    text = error.read().decode(errors="replace")
    return json.loads(text).get("message", text) if error.headers.get_content_subtype() == "json" else text


def with_remote(command: Callable[..., None]) -> Callable[..., None]:
    """Passes a `Remote` first. The token comes from the environment, where `ps` does not show it."""

    @click.option(
        "--url",
        envvar="SIDECAR_URL",
        default="http://127.0.0.1:26578",
        show_default=True,
        show_envvar=True,
        help="The server's API. Its token, if it has one, is read from SIDECAR_TOKEN.",
    )
    @wraps(command)
    def run(url: str, **options: object) -> None:
        url = url if "://" in url else f"http://{url}"
        command(Remote(url.rstrip("/"), os.environ.get("SIDECAR_TOKEN")), **options)

    return run


def harmless(text: str) -> str:
    """Senders choose tags and field names, which must not steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
