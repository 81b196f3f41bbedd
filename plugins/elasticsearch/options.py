"""The elasticsearch output's options, named as in fluent-plugin-elasticsearch."""

from typing import Annotated, Literal

import msgspec

from sidecar.plugin import Duration, Secret, Section, Size, seconds

_EXCLUSIVE = (
    ("hosts", "host"),
    ("user", "api_key"),
    ("index", "index_name", "data_stream_name"),
    ("data_stream_name", "logstash_format"),
    ("data_stream_name", "target_index_key"),
)
_NEEDS = {"password": "user", "client_key": "client_cert", "client_key_pass": "client_cert"}


class ElasticsearchOptions(Section, frozen=True, kw_only=True):
    hosts: tuple[Secret, ...] = ()
    """Secret, as a URL may hold a password. `scheme`, `port` and `path` fill in what one leaves out."""
    host: str | None = None
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    scheme: Literal["http", "https"] = "http"
    path: str = ""
    user: str | None = None
    password: Secret | None = None
    api_key: Secret | None = None
    custom_headers: dict[str, Secret] = {}
    ssl_verify: bool = True
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    client_key_pass: Secret | None = None
    request_timeout: Duration = "30s"
    compression_level: Literal["no_compression", "best_speed", "default_compression", "best_compression"] = (
        "no_compression"
    )
    bulk_message_request_threshold: Size = "5MiB"

    index: str | None = None
    index_name: str | None = None
    """fluentd's name for `index`."""
    data_stream_name: str | None = None
    target_index_key: str | None = None
    logstash_format: bool = False
    logstash_prefix: str = "logstash"
    logstash_prefix_separator: str = "-"
    logstash_dateformat: str = "%Y.%m.%d"
    utc_index: bool = True
    timezone: str | None = None
    pipeline: str | None = None
    write_operation: Literal["index", "create"] = "index"

    id_key: str | None = None
    include_timestamp: bool = True
    time_key: str | None = None
    time_precision: Annotated[int, msgspec.Meta(ge=0, le=9)] = 9
    include_tag_key: bool = False
    tag_key: str = "tag"
    remove_keys: tuple[str, ...] = ()
    replace_dots: Literal["results", "all", "clashing"] = "results"

    def __post_init__(self) -> None:
        for names in _EXCLUSIVE:
            if len(given := [name for name in names if getattr(self, name)]) > 1:
                raise ValueError(f"give {given[0]} or {given[1]}, not both")
        for name, needed in _NEEDS.items():
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"{name} needs {needed}")
        if self.data_stream_name and not self.include_timestamp:
            raise ValueError("a data stream needs include_timestamp")
        if not seconds(self.request_timeout):
            raise ValueError("request_timeout must be above 0")
