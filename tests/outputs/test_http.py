import json
import time
from urllib.parse import parse_qs

import pytest

from sidecar.outputs.driver import OutputDriver
from tests.support.web_server import WebServer

AWKWARD = 'a "b"\n<!channel> & ${tag} 100%'


def driver_for(server, tmp_path, path="/hook", **options):
    return OutputDriver("http", {"endpoint": server.url + path, **options}, tmp_path)


def request_for(tmp_path, records, **options):
    with WebServer() as server, driver_for(server, tmp_path, **options) as driver:
        assert driver.send("app.web", records, time=1.5) == []
    (request,) = server.requests
    return request


def test_rows_go_as_json_lines(tmp_path):
    request = request_for(
        tmp_path, [{"n": 1}, {"n": 2}], username="me", password="pw", headers={"x-key": "k"}
    )
    assert (request.method, request.body) == ("POST", b'{"n":1}\n{"n":2}\n')
    headers = [request.headers[name] for name in ("Content-Type", "Authorization", "X-Key")]
    assert headers == ["application/x-ndjson", "Basic bWU6cHc=", "k"]


def test_rows_go_as_a_compressed_array(tmp_path):
    options = {
        "json_array": True,
        "compress": "gzip",
        "http_method": "put",
        "time_key": "at",
        "tag_key": "tag",
    }
    request = request_for(tmp_path, [{"n": 1}], **options)
    assert (request.method, request.headers["Content-Encoding"]) == ("PUT", "gzip")
    assert json.loads(request.body) == [{"n": 1, "at": "1970-01-01T00:00:01.500Z", "tag": "app.web"}]


def test_a_slack_alert(tmp_path):
    body = {"text": "<!here> ${n}% on ${tag[1]}: ${record.why}", "blocks": [{"n": "${n}", "on": True}]}
    request = request_for(tmp_path, [{"n": 7, "why": AWKWARD}], body=body, escape="slack")
    assert json.loads(request.body) == {
        "text": '<!here> 7% on web: a "b"\n&lt;!channel&gt; &amp; ${tag} 100%',
        "blocks": [{"n": 7, "on": True}],
    }


@pytest.mark.parametrize(
    ("body", "content_type", "read"),
    [
        ('{"text": "${why}"}', "application/json", lambda body: json.loads(body)["text"]),
        ("text=${why}", "application/x-www-form-urlencoded", lambda body: parse_qs(body)["text"][0]),
        ("${why}", "text/plain", str),
    ],
)
def test_values_stay_text_in_a_text_body(tmp_path, body, content_type, read):
    request = request_for(tmp_path, [{"why": AWKWARD}], body=body, content_type=content_type)
    assert read(request.body.decode()) == AWKWARD


def test_values_stay_text_in_the_url(tmp_path):
    request = request_for(tmp_path, [{"a": "..", "b": "x/y?z"}], path="/in/${a}/${b}?t=${tag}")
    assert request.path == "/in/_/x%2Fy%3Fz?t=app.web"


def test_a_retry_does_not_repeat_alerts(tmp_path):
    statuses = [200, 400, 503, 302, 401, 202]
    with (
        WebServer(lambda request: (statuses.pop(0), f"no {request.path}")) as server,
        driver_for(server, tmp_path, path="/token", body="${n}") as driver,
    ):
        parcel = driver.parcel("t", [{"n": n} for n in range(3)])
        for _ in range(3):
            with pytest.raises(ConnectionError) as failure:
                driver.write(parcel)
        (refusal,) = driver.write(parcel)
    assert [request.body for request in server.requests] == [b"0", b"1", b"2", b"2", b"2", b"2"]
    assert len({request.headers["Idempotency-Key"] for request in server.requests}) == 3
    assert (refusal.record, refusal.reason[:8]) == ({"n": 1}, "HTTP 400")
    assert "token" not in f"{refusal.reason} {failure.value}"


def test_batches_are_capped_and_split_when_too_large(tmp_path):
    def answer(request):
        return 413 if len(request.body) > 40 else 200

    with WebServer(answer) as server, driver_for(server, tmp_path, batch_rows=4) as driver:
        (refusal,) = driver.send("t", [{"n": "x" * 50 if n == 1 else n} for n in range(6)])
    taken = [[line["n"] for line in request.lines] for request in server.requests if answer(request) == 200]
    assert taken == [[0], [2, 3], [4, 5]]
    assert "413" in refusal.reason


def test_the_retried_statuses_can_be_chosen(tmp_path):
    with (
        WebServer(lambda _: 500) as server,
        driver_for(server, tmp_path, retryable_response_codes=[503]) as driver,
    ):
        assert len(driver.send("t", [{}])) == 1


def test_a_silent_server_times_out(tmp_path):
    with (
        WebServer(lambda _: time.sleep(0.3) or 200) as server,
        driver_for(server, tmp_path, open_timeout="50ms", read_timeout="50ms") as driver,
        pytest.raises(ConnectionError, match="did not answer in time"),
    ):
        driver.send("t", [{}])


@pytest.mark.parametrize(
    "endpoint",
    ["127.0.0.1/token", "http://${host}/token", "http://127.0.0.1:token", "http://127.0.0.1/${token"],
)
def test_a_bad_endpoint_is_refused_without_being_shown(tmp_path, endpoint):
    with pytest.raises(ValueError, match="endpoint is not") as failure:
        OutputDriver("http", {"endpoint": endpoint}, tmp_path)
    assert "token" not in str(failure.value)
