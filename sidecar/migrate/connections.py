"""The forward input, and the forward and elasticsearch outputs."""

from typing import Any, get_args

import msgspec

from sidecar.config.inputs import ForwardInput, ServerTls, User
from sidecar.migrate.checking import check_piece
from sidecar.migrate.model import Notes
from sidecar.migrate.options import Options, Unconvertible
from sidecar.migrate.reader import RUBY
from sidecar.outputs.registry import find_output

FLUENTD_PORT = 24224

_NEEDLESS_TO_LISTEN = (
    "backlog|linger_timeout|resolve_hostname|blocking_timeout|chunk_size_warn_limit|skip_invalid_event"
    "|deny_keepalive|send_keepalive_packet"
)
_NEEDLESS_TO_FORWARD = (
    r"heartbeat_\w+|phi_\w+|hard_timeout|expire_dns_cache|dns_round_robin|tls_allow_self_signed_cert"
    r"|ignore_network_errors_at_startup|verify_connection_at_startup|tls_version"
)
_NEEDLESS_TO_INDEX = (
    r"type_name|suppress_type_name|reload_\w+|resurrect_after|reconnect_on_error|log_\w+_400_reason"
    r"|verify_\w+_version_at_startup|default_\w+_version|with_transporter_log|sniffer_class_name|http_backend"
    r"|prefer_oj_serializer|ssl_version|ssl_m.._version|max_retry_\w+|fail_on_\w+|content_type"
)


def _handshake(security: Options) -> dict[str, Any]:
    keys = ["shared_key", "self_hostname"]
    if RUBY in security.element.values.get("self_hostname", ""):  # the host's name, which is the default
        security.skip(keys.pop())
    return {key: security.text(key, "") for key in keys if key in security}


def forward_input(options: Options, notes: Notes) -> dict[str, Any]:
    converted: dict[str, Any] = {"type": "forward", "bind": "0.0.0.0", "port": FLUENTD_PORT}
    converted |= options.shared_with(ForwardInput, but=["type"])
    security = options.section("security")
    converted |= _handshake(security)
    users = [user.shared_with(User) for user in security.sections("user")]
    if security.flag("user_auth"):
        if not users:
            raise Unconvertible("user_auth is on, and there is no <user>")
        converted["users"] = users
    clients = [
        client.text("network", "") or client.text("host", "") for client in security.sections("client")
    ]
    if not security.flag("allow_anonymous_source", True):
        converted["allowed_networks"] = clients
    transport = options.section("transport")
    if transport.element.argument == "tls":
        converted["tls"] = transport.shared_with(ServerTls)
        if not transport.flag("client_cert_auth"):
            converted["tls"].pop("ca_path", None)
        elif "ca_path" not in transport:
            raise Unconvertible("client_cert_auth has no ca_path")
    notes.needless(options.element, options.finish(_NEEDLESS_TO_LISTEN))
    check_piece({"inputs": [converted]})
    return converted


def forward_output(options: Options, notes: Notes) -> dict[str, Any]:
    ours = find_output("forward").options_type
    server_type = next(
        get_args(field.type)[0] for field in msgspec.structs.fields(ours) if field.name == "servers"
    )
    servers = options.sections("server") or ([options] if "host" in options else [])
    converted = {"servers": [server.shared_with(server_type) for server in servers]}
    converted |= options.shared_with(ours) | _handshake(options.section("security"))
    notes.needless(options.element, options.finish(_NEEDLESS_TO_FORWARD))
    return converted


def elasticsearch(options: Options, notes: Notes) -> dict[str, Any]:
    converted = options.shared_with(find_output("elasticsearch").options_type)
    if "hosts" in converted:
        converted.pop("host", None)
    if converted.get("logstash_format") is True:
        converted.pop("index_name", None)
        converted.pop("include_timestamp", None)
    elif "logstash_format" not in converted or converted["logstash_format"] is False:
        converted = {"index_name": "fluentd", "include_timestamp": False} | converted
    if "data_stream_name" in converted:
        converted = {
            key: value for key, value in converted.items() if key not in ("index_name", "include_timestamp")
        }
    notes.needless(options.element, options.finish(_NEEDLESS_TO_INDEX))
    return converted
