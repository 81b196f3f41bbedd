import pytest

from tests.support.pipeline import sidecar

BATCH = "sql: 'SELECT count(*) FROM www.win:time_batch(1 sec)'"


def check(tmp_path, text):
    (tmp_path / "c.yaml").write_text("api:\n" + text)
    return sidecar("check", tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("inputs: [{port: 1}, {port: 1}]", "two inputs listen on 127.0.0.1:1"),
        ("outputs: {a: {type: file, path: x}, b: {type: file, path: ./x}}", "outputs.b: a writes this file"),
        (
            "routes: [{match: a, outputs: [o]}]\noutputs: {o: {type: forward, servers: [{port: 24225}]}}",
            "outputs.o: port 24225 is this sidecar's input",
        ),
        ("inputs: [{tls: {cert_path: absent.pem}}]", "absent.pem"),
        ("queries: {q: {sql: \"SELECT lookup('absent.tsv', k) FROM www\"}}", "column 8: lookup: cannot read"),
        (
            "queries: {q: {sql: 'SELECT a FROM t.win:ext_timed_batch(a, 1)', lateness: 5}}",
            "waits for nothing",
        ),
        (f"queries: {{q: {{{BATCH}, lateness: 5}}}}", "queries.q.lateness: this query runs on the arrival"),
        (f"queries: {{q: {{{BATCH}, retention: 5}}}}", "queries.q.retention: this query runs on the arrival"),
        (f"queries: {{q: {{{BATCH}, zero_rows: 5}}}}", "queries.q.zero_rows: this needs a tumbling"),
    ],
)
def test_what_could_not_take_effect_is_a_fault(tmp_path, text, words):
    result = check(tmp_path, text)
    assert result.exit_code == 1
    assert words in result.output


def test_an_externally_timed_batch_takes_a_retention(tmp_path):
    query = "sql: 'SELECT count(*) FROM www.win:ext_timed_batch(t, 1 sec)'"
    assert check(tmp_path, f"queries: {{q: {{{query}, retention: 5}}}}").exit_code == 0
