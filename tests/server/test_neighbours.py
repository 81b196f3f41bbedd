import json

from tests.support.pipeline import sidecar
from tests.support.server import TO_FILE, Sidecar, free_port

COUNT = {"count": {"sql": "SELECT count(*) AS n FROM www.win:length_batch(2)"}}
LOOKUP = {"names": {"sql": "SELECT lookup_tsv('names.tsv', k) AS name FROM www"}}


def test_resent_results_are_not_taken_for_a_loop(tmp_path):
    config = {
        "queries": {"q": {"sql": "SELECT k FROM www"}},
        "routes": [{"match": "query.**", "outputs": ["out", "up"]}],
        "outputs": {
            "out": {"type": "file", "path": "out.log"},
            "up": {"type": "forward", "servers": [{"port": free_port()}]},
        },
    }
    with Sidecar(tmp_path, config) as server:
        server.send("www", [{"k": 1}])
        server.wait_for_rows(1)
        [(time, tag, record)] = server.lines()
        line = f"{time}\t{tag}\t{json.dumps(record)}\n"
        assert sidecar("send", "--port", server.port, input=line).exit_code == 0
        assert server.wait_for_rows(2) == [{"k": 1}] * 2
        assert not server.dead_letters()


def test_a_query_removed_with_its_lookup_file_costs_no_other_its_windows(tmp_path):
    (tmp_path / "names.tsv").write_text("a\tb\n")
    with Sidecar(tmp_path, TO_FILE | {"queries": COUNT | LOOKUP}) as server:
        server.send("www", [{"k": "a"}])
        server.stop()
        (tmp_path / "names.tsv").unlink()
        server.configure(TO_FILE | {"queries": COUNT})
        server.start().send("www", [{"k": "a"}])
        assert "the saved query names can no longer run" in server.log()
        server.kill()
        server.start().send("www", [{"k": "a"}] * 2)
        assert server.wait_for_rows(2, "query.count") == [{"n": 2}] * 2


def test_a_journal_is_not_replayed_without_one_of_its_queries(tmp_path):
    (tmp_path / "names.tsv").write_text("a\tb\n")
    with Sidecar(tmp_path, TO_FILE | {"queries": COUNT | LOOKUP}) as server:
        server.stop()
        server.start().send("www", [{"k": "a"}])
        server.kill()
        (tmp_path / "names.tsv").unlink()
        server.configure(TO_FILE | {"queries": COUNT})
        assert server.start(wait=False).process.wait(20) == 1
        assert "put it back for one start and stop" in server.log()
