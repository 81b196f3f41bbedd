from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ApiServer
from tests.support.server import wait_until

CRASHING = """
import os, pathlib, time
from sidecar.plugin import function

@function(pure=False, timeout=60)
def crash(folder: str) -> int:
    pathlib.Path(folder, "began").touch()
    while not pathlib.Path(folder, "go").exists():
        time.sleep(0.01)
    os._exit(1)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preview")
    (folder / "plugins").mkdir()
    (folder / "plugins" / "crashing.py").write_text(CRASHING)
    (folder / "pages.csv").write_text("path,title\n/1,Odd\n")
    with ApiServer(
        folder, {"plugin_dirs": ["plugins"], "tables": {"pages": {"path": "pages.csv"}}}
    ) as running:
        running.send("app.www", [{"path": f"/{n % 2}", "size": n} for n in range(250)])
        yield running


def preview(server, sql):
    return server.json("POST", "/v1/preview", {"sql": sql})


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT path, sum(size) AS n, max(record_tag()) AS t FROM app_www.win:time_batch(1 hour) GROUP BY path",
        "SELECT path, sum(size) AS n, max(record_tag()) AS t FROM ${target} GROUP BY path, TumblingWindow(hour, 1)",
    ],
)
def test_a_draft_runs_on_the_sample_and_registers_nothing(server, sql):
    outcome = preview(server, sql)["outcome"]
    assert sorted(tuple(row.values()) for _, row in outcome["rows"]) == [
        ("/0", sum(range(0, 250, 2)), "app.www"),
        ("/1", sum(range(1, 250, 2)), "app.www"),
    ]
    assert server.rpc("queries") == []
    assert b"records_to_target" not in server.request("GET", "/metrics")[1]


def test_a_draft_can_join_a_table(server):
    outcome = preview(server, "SELECT p.title FROM app_www w JOIN pages p ON w.path = p.path")["outcome"]
    assert [row for _, row in outcome["rows"]] == [{"title": "Odd"}] * 125


def test_faults_and_doubts_are_placed(server):
    mistake = preview(server, "SELECT path,\n  summ(size) FROM app_www")["outcome"]["mistake"]
    assert (mistake["line"], mistake["column"]) == (2, 3)
    assert '"sum"' in mistake["message"]
    assert preview(server, "SELECT pth FROM app_www")["absences"][0]["nearest"] == "path"
    assert preview(server, "SELECT a FROM app_ww")["silent"] == {"app_ww": "app_www"}
    outcome = preview(server, "SELECT size FROM app_www")["outcome"]
    assert (len(outcome["rows"]), outcome["has_more"]) == (200, True)


def test_a_draft_that_hangs_and_dies_does_not_touch_the_server(server):
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(preview, server, f"SELECT crash('{server.folder}') AS x FROM app_www")
        wait_until((server.folder / "began").exists)
        server.send("other", [{}])
        (server.folder / "go").touch()
        assert "was stopped" in asking.result()["outcome"]["mistake"]["message"]
    assert preview(server, "SELECT size FROM app_www")["outcome"]["rows"]
