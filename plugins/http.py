"""`type: http` posts rows as JSON batches, or one templated body per row."""

import gzip
import html
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import batched, groupby
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

import msgspec

from sidecar.plugin import (
    Context,
    Duration,
    Output,
    Parcel,
    Refusal,
    Row,
    Secret,
    Section,
    Template,
    client_tls,
    seconds,
)

from .web import Client, basic_authorization, revealed_headers

type Filler = Callable[[Row], Any]

# With these, the fault lies with the endpoint or the config, so the rows wait until it is mended.
_MENDABLE = (401, 403, 404, 405, 407, 408, 425, 429)
_SLACK_HOSTS = ("hooks.slack.com", "slack.com")
_ROW_TIME = Template("${time}")
_json = msgspec.json.Encoder()


class HttpOptions(Section, frozen=True, kw_only=True):
    endpoint: Secret
    """Secret, as a webhook's URL is its password."""
    http_method: Literal["post", "put"] = "post"
    content_type: str | None = None
    headers: dict[str, Secret] = {}
    username: str | None = None
    password: Secret | None = None
    json_array: bool = False
    batch_rows: Annotated[int, msgspec.Meta(ge=1)] = 1000
    time_key: str | None = None
    tag_key: str | None = None
    body: str | dict[str, Any] | list[Any] | None = None
    escape: Literal["none", "slack", "html", "url", "json"] | None = None
    """Applied to the values that fill `body`. The default follows the endpoint and content type."""
    compress: Literal["text", "gzip"] = "text"
    open_timeout: Duration = "10s"
    read_timeout: Duration = "60s"
    retryable_response_codes: tuple[int, ...] | None = None
    tls_verify_mode: Literal["peer", "none"] = "peer"
    tls_ca_cert_path: str | None = None
    tls_client_cert_path: str | None = None
    tls_private_key_path: str | None = None
    tls_private_key_passphrase: Secret | None = None

    def __post_init__(self) -> None:
        if self.password and not self.username:
            raise ValueError("password needs username")
        if self.tls_private_key_path and not self.tls_client_cert_path:
            raise ValueError("tls_private_key_path needs tls_client_cert_path")
        if self.body is None and self.escape:
            raise ValueError("escape needs body")
        if self.body is not None and (self.json_array or self.time_key or self.tag_key):
            raise ValueError("json_array, time_key and tag_key shape batches, and body replaces those")
        if not (seconds(self.open_timeout) and seconds(self.read_timeout)):
            raise ValueError("open_timeout and read_timeout must be above 0")


@dataclass(frozen=True, slots=True)
class _Request:
    url: str
    rows: Sequence[tuple[str, Row]]
    """Each with its position in the output's queue."""


class HttpOutput(Output[HttpOptions]):
    def __init__(self, options: HttpOptions, context: Context) -> None:
        super().__init__(options, context)
        self._endpoint = _endpoint(options.endpoint.reveal())
        self._headers = {"Content-Type": _content_type(options)} | revealed_headers(options.headers)
        if options.username:
            password = options.password.reveal() if options.password else ""
            self._headers["Authorization"] = basic_authorization(options.username, password)
        if options.compress == "gzip":
            self._headers["Content-Encoding"] = "gzip"
        self._fill = None
        if options.body is not None:
            self._fill = _filler(options.body, _escape(options, self._headers["Content-Type"]))
        self._client: Client | None = None
        self._sequences: list[int] = []
        self._waiting: deque[_Request] = deque()
        self._refusals: list[Refusal] = []

    async def open(self) -> None:
        options = self.options
        tls = client_tls(
            self.context.base_dir,
            verify=options.tls_verify_mode == "peer",
            ca_file=options.tls_ca_cert_path,
            certificate=options.tls_client_cert_path,
            key=options.tls_private_key_path,
            passphrase=options.tls_private_key_passphrase,
        )
        connecting = seconds(options.open_timeout)
        self._client = Client(
            tls, connect_timeout=connecting, timeout=connecting + seconds(options.read_timeout)
        )

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        # A retry goes on where it stopped, so that alerts already sent are not sent again.
        if (sequences := [parcel.sequence for parcel in parcels]) != self._sequences:
            self._waiting, self._refusals = deque(self._requests(parcels)), []
            self._sequences = sequences
        while self._waiting:
            await self._send_next()
        return self._refusals

    def _requests(self, parcels: Sequence[Parcel]) -> Iterator[_Request]:
        rows = [(f"{p.sequence}-{position}", row) for p in parcels for position, row in enumerate(p.rows())]
        size = 1 if self._fill else self.options.batch_rows
        for url, same_url in groupby(rows, lambda pair: _render(self._endpoint, pair[1])):
            yield from (_Request(url, batch) for batch in batched(same_url, size, strict=False))

    async def _send_next(self) -> None:
        assert self._client
        request = self._waiting[0]
        rows = [row for _, row in request.rows]
        body = self._body(rows)
        if self.options.compress == "gzip":
            body = gzip.compress(body, 6)
        span = f"{self.context.origin} {request.rows[0][0]} {request.rows[-1][0]}"
        headers = {"Idempotency-Key": blake2b(span.encode(), digest_size=16).hexdigest()} | self._headers
        reply = await self._client.request(self.options.http_method, request.url, body, headers)
        # Error pages often quote the URL.
        fault = re.sub(r"\S*/\S*", "…", str(reply))
        if reply.status >= 300 and self._is_retryable(reply.status):
            raise ConnectionError(fault)
        self._waiting.popleft()
        if reply.status == 413 and len(rows) > 1:
            half = len(rows) // 2
            self._waiting.extendleft(
                _Request(request.url, part) for part in (request.rows[half:], request.rows[:half])
            )
        elif reply.status >= 300:
            self._refusals += (row.refuse(fault) for row in rows)

    def _is_retryable(self, status: int) -> bool:
        if self.options.retryable_response_codes is not None:
            return status in self.options.retryable_response_codes
        if status == 404 and self._endpoint.reads_data:
            return False
        return status in _MENDABLE or not 400 <= status < 500

    def _body(self, rows: list[Row]) -> bytes:
        options = self.options
        if self._fill:
            filled = self._fill(rows[0])
            return filled.encode() if isinstance(options.body, str) else _json.encode(filled)
        for row in rows:
            if options.time_key:
                row.record[options.time_key] = _render(_ROW_TIME, row)
            if options.tag_key:
                row.record[options.tag_key] = row.tag
        records = [row.record for row in rows]
        return _json.encode(records) if options.json_array else _json.encode_lines(records)


def _render(template: Template, row: Row) -> str:
    return template.render(row.tag, row.nanoseconds, row.record)


def _endpoint(text: str) -> Template:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "$" not in url.hostname:
            return Template(text, escape=_url_part, strftime=False)
    except ValueError:
        pass  # Its message would quote the secret.
    raise ValueError("endpoint is not an http or https URL, with valid placeholders only after the host")


def _url_part(text: str) -> str:
    return quote(text, safe="") if text.strip(".") else "_"


def _content_type(options: HttpOptions) -> str:
    if options.content_type:
        return options.content_type
    if isinstance(options.body, str):
        return "text/plain; charset=utf-8"
    return "application/json" if options.json_array or options.body is not None else "application/x-ndjson"


def _escape(options: HttpOptions, content_type: str) -> Callable[[str], str]:
    """A sender's text must not become markup, a Slack mention, or more of the request's structure."""
    escapes: dict[str, Callable[[str], str]] = {
        "none": str,
        "slack": lambda text: html.escape(text, quote=False),
        "html": html.escape,
        "url": lambda text: quote(text, safe=""),
        "json": lambda text: _json.encode(text).decode()[1:-1],
    }
    is_slack = urlsplit(options.endpoint.reveal()).hostname in _SLACK_HOSTS
    inner = escapes[options.escape or ("slack" if is_slack else "none")]
    syntaxes = {"json": "json", "urlencoded": "url", "html": "html", "xml": "html"}
    syntax = next((name for word, name in syntaxes.items() if word in content_type.lower()), "none")
    if not isinstance(options.body, str) or options.escape in (syntax, "none"):
        return inner
    return lambda text: escapes[syntax](inner(text))


def _filler(body: Any, escape: Callable[[str], str], is_top: bool = True) -> Filler:
    match body:
        case str():
            template = Template(body, escape=escape, strftime=False)
            fill = template.render if is_top else template.value
            return lambda row: fill(row.tag, row.nanoseconds, row.record)
        case dict():
            members = {key: _filler(value, escape, False) for key, value in body.items()}
            return lambda row: {key: fill(row) for key, fill in members.items()}
        case list():
            items = [_filler(value, escape, False) for value in body]
            return lambda row: [fill(row) for fill in items]
    return lambda row: body
