"""What the output sends, and how it takes each answer. test_opensearch.py has a real server."""

import base64
import ssl

import pytest
import trustme

from sidecar.outputs.driver import OutputDriver
from tests.support.server import free_port
from tests.support.web_server import WebServer, bulk_reply

EVENING = 1767384245.678  # 2026-01-02T20:04:05.678Z


def driver_for(server, tmp_path, **options):
    return OutputDriver("elasticsearch", {"hosts": [server.url], **options}, tmp_path)


def sent(tmp_path, record, query=None, **options):
    """The index and the document that one row becomes."""
    with WebServer(bulk_reply) as server, driver_for(server, tmp_path, **options) as driver:
        assert driver.send("App.web", [record], time=EVENING, query=query) == []
    action, document = server.requests[0].lines
    return action["index"]["_index"], document


def numbers(request):
    return [line["n"] for line in request.lines if "n" in line]


@pytest.mark.parametrize(
    ("options", "record", "index"),
    [
        ({}, {}, "fluentd"),
        ({"index": "stats-%Y.%m.%d"}, {}, "stats-2026.01.02"),
        ({"index_name": "${tag}-%d", "timezone": "Asia/Tokyo"}, {}, "app.web-03"),
        ({"index": "x-${record.team}"}, {"team": 'A b,c/*"'}, "x-a_b_c___"),
        ({"logstash_format": True, "index": "overridden"}, {}, "logstash-2026.01.02"),
        (
            {"logstash_format": True, "logstash_prefix": "${tag[1]}"},
            {"@timestamp": "2020-05-06T07:08:09Z"},
            "web-2020.05.06",
        ),
        ({"index": "x-%Y", "time_key": "at"}, {"at": 1000000000}, "x-2001"),
        ({"target_index_key": "to"}, {"to": "Chosen"}, "chosen"),
    ],
)
def test_index_names(tmp_path, options, record, index):
    assert sent(tmp_path, record, **options)[0] == index


@pytest.mark.parametrize(
    ("options", "record", "document"),
    [
        ({}, {"a": 1}, {"a": 1, "@timestamp": "2026-01-02T20:04:05.678000000Z"}),
        ({"time_precision": 0}, {}, {"@timestamp": "2026-01-02T20:04:05Z"}),
        ({}, {"@timestamp": "2020-05-06T07:08:09+09:00"}, {"@timestamp": "2020-05-06T07:08:09+09:00"}),
        (
            {"time_key": "t", "time_precision": 3},
            {"t": 1e9},
            {"t": 1e9, "@timestamp": "2001-09-09T01:46:40.000Z"},
        ),
        (
            {"include_timestamp": False, "include_tag_key": True, "remove_keys": ["a"]},
            {"a": 1},
            {"tag": "App.web"},
        ),
    ],
)
def test_documents(tmp_path, options, record, document):
    assert sent(tmp_path, record, **options)[1] == document


@pytest.mark.parametrize(
    ("query", "options", "record", "document"),
    [
        (
            "q",
            {},
            {"a.b": 1, "a_b": 2, "p": {"99": 3, "99.9": 4}},
            {"a_b_": 1, "a_b": 2, "p": {"99": 3, "99_9": 4}},
        ),
        (None, {}, {"http.status": 1, "u": 2, "u.name": 3}, {"http.status": 1, "u": 2, "u_name": 3}),
        (
            None,
            {},
            {"_id": 1, "": 2, "l": [{"a..b": 3, "_id": 4}]},
            {"_id_": 1, "_": 2, "l": [{"a__b": 3, "_id": 4}]},
        ),
        (None, {"replace_dots": "all"}, {"a.b": 1}, {"a_b": 1}),
        ("q", {"replace_dots": "clashing"}, {"a.b": 1, "a": {"c": 2}}, {"a.b": 1, "a": {"c": 2}}),
    ],
)
def test_field_names(tmp_path, query, options, record, document):
    assert sent(tmp_path, record, query, include_timestamp=False, **options)[1] == document


@pytest.mark.parametrize(
    "record", [{"to": ".kibana"}, {"to": "_all"}, {}, {"to": "x" * 300}, {"to": "a", "id": "x" * 513}]
)
def test_a_row_that_would_spoil_the_request_is_refused_alone(tmp_path, record):
    with WebServer(bulk_reply) as server, driver_for(server, tmp_path, index="${to}", id_key="id") as driver:
        refusals = driver.send("t", [record, {"to": "fine", "n": 1}])
    assert [refusal.record for refusal in refusals] == [record]
    assert numbers(server.requests[0]) == [1]


def test_only_the_items_that_may_pass_are_retried(tmp_path):
    outcomes = {0: [201], 1: [429, 201], 2: [400], 3: [409], 4: [503, (403, "security_exception"), 201]}

    def answer(request):
        return bulk_reply(request, lambda document: outcomes[document["n"]].pop(0))

    with WebServer(answer) as server, driver_for(server, tmp_path) as driver:
        parcel = driver.parcel("t", [{"n": n} for n in outcomes])
        for _ in range(2):
            with pytest.raises(ConnectionError, match="must be sent again"):
                driver.write(parcel)
        (refusal,) = driver.write(parcel)
    assert [numbers(request) for request in server.requests] == [[0, 1, 2, 3, 4], [1, 4], [4]]
    assert (refusal.record, refusal.reason) == ({"n": 2}, "fluentd: 400 scripted_exception: as scripted")


@pytest.mark.parametrize("reply", [200, 302, 400, 401, 429, 500, 503])
def test_a_failed_request_is_retried_with_the_same_ids(tmp_path, reply):
    replies = [lambda request: reply, bulk_reply]
    with WebServer(lambda request: replies.pop(0)(request)) as server, driver_for(server, tmp_path) as driver:
        parcel = driver.parcel("t", [{"n": 1}])
        with pytest.raises(ConnectionError, match=str(reply)):
            driver.write(parcel)
        assert driver.write(parcel) == []
    assert server.requests[0].body == server.requests[1].body


def test_requests_stay_under_the_threshold(tmp_path):
    with (
        WebServer(bulk_reply) as server,
        driver_for(server, tmp_path, bulk_message_request_threshold="1k") as driver,
    ):
        driver.send("t", [{"n": n} for n in range(50)])
    assert all(len(request.body) <= 1024 for request in server.requests)
    assert [n for request in server.requests for n in numbers(request)] == list(range(50))


def test_hosts_take_turns_and_a_dead_one_is_passed_over(tmp_path):
    with WebServer(bulk_reply) as first, WebServer(bulk_reply) as second:
        hosts = [f"127.0.0.1:{free_port()}, 127.0.0.1:{first.port}", second.url + "/behind/"]
        with OutputDriver("elasticsearch", {"hosts": hosts}, tmp_path) as driver:
            for n in range(6):
                driver.send("t", [{"n": n}])
    assert first.requests
    assert second.requests[0].path.startswith("/behind/_bulk?")
    assert len(first.requests + second.requests) == 6


@pytest.mark.parametrize(
    ("options", "login", "scheme", "credentials"),
    [
        ({"user": "me", "password": "pä:ss"}, "", "Basic", "me:pä:ss"),
        ({}, "me:p%40ss@", "Basic", "me:p@ss"),
        ({"api_key": "id:key"}, "", "ApiKey", "id:key"),
        ({"api_key": "aWQ6a2V5"}, "", "ApiKey", "id:key"),
    ],
)
def test_credentials(tmp_path, options, login, scheme, credentials):
    with WebServer(bulk_reply) as server:
        options = {"hosts": [f"http://{login}127.0.0.1:{server.port}"], **options}
        with OutputDriver("elasticsearch", options, tmp_path) as driver:
            driver.send("t", [{}])
    assert (
        server.requests[0].headers["Authorization"]
        == f"{scheme} {base64.b64encode(credentials.encode()).decode()}"
    )


def test_errors_do_not_show_a_password(tmp_path):
    with pytest.raises(ValueError, match="host 1 is not") as at_load:
        OutputDriver("elasticsearch", {"hosts": ["http://me:hunter2/@127.0.0.1"]}, tmp_path)
    options = {"hosts": [f"http://me:hunter2@127.0.0.1:{free_port()}"]}
    with (
        OutputDriver("elasticsearch", options, tmp_path) as driver,
        pytest.raises(ConnectionError) as at_write,
    ):
        driver.send("t", [{}])
    assert "hunter2" not in f"{at_load.value} {at_write.value} {driver.output.options}"


def test_tls_is_verified_and_can_show_a_client_certificate(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("sidecar").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    with WebServer(bulk_reply, tls) as server:
        with driver_for(server, tmp_path) as driver, pytest.raises(ConnectionError, match="verify failed"):
            driver.send("t", [{"n": 0}])
        with driver_for(server, tmp_path, ca_file="ca.pem") as driver, pytest.raises(ConnectionError):
            driver.send("t", [{"n": 1}])
        with driver_for(server, tmp_path, ca_file="ca.pem", client_cert="client.pem") as driver:
            driver.send("t", [{"n": 2}])
        with driver_for(server, tmp_path, ssl_verify=False, client_cert="client.pem") as driver:
            driver.send("t", [{"n": 3}])
    assert [numbers(request) for request in server.requests] == [[2], [3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"index": "a b"}, "not a valid index name"),
        ({"index": "a", "data_stream_name": "b"}, "not both"),
        ({"password": "x"}, "password needs user"),
        ({"hosts": ["ftp://127.0.0.1"]}, "host 1 is not an address"),
        ({"custom_headers": {"X": "a\r\nb"}}, 'the header "X"'),
    ],
)
def test_bad_options_are_refused_at_load(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        OutputDriver("elasticsearch", options, tmp_path)
