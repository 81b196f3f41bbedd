import urllib.request
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from sidecar import counters
from sidecar.outputs.driver import OutputDriver
from sidecar.outputs.parcels import result_parcel
from sidecar_plugins.prometheus.gauges import Gauges
from tests.support.server import Sidecar, free_port, wait_until


def served(tmp_path, records, details, **options):
    port = free_port()
    with OutputDriver("prometheus", {"port": port, **options}, tmp_path) as driver:
        driver.send("app.web", records, **details)
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            families = list(text_string_to_metric_families(reply.read().decode()))
    assert {family.type for family in families} == {"gauge"}
    return [(sample.name, sample.labels, sample.value) for family in families for sample in family.samples]


def test_group_keys_are_labels_and_numbers_are_gauges(tmp_path):
    labels = {"status": "200", "req_path": '/"a"\n'}
    row = {"status": 200, "req.path": '/"a"\n', "avg(t)": 0.5, "p": {"95": "7"}, "note": "x", "none": None}
    assert served(tmp_path, [row], {"query": "top-pages", "group_columns": ("status", "req.path")}) == [
        ("top_pages_avg_t", labels, 0.5),
        ("top_pages_p", labels | {"key": "95"}, 7),
    ]


def test_a_server_passes_on_the_querys_group_keys(tmp_path):
    port = free_port()
    sql = "SELECT status AS code, count(*) AS n FROM www.win:length_batch(3) GROUP BY status"
    config = {
        "routes": [{"match": "query.**", "outputs": ["gauges"]}],
        "queries": {"hits": {"sql": sql}},
        "outputs": {"gauges": {"type": "prometheus", "port": port}},
    }

    def scrape():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            return sorted(line for line in reply.read().decode().splitlines() if line[0] != "#")

    with Sidecar(tmp_path, config) as server:
        server.send("www", [{"status": 200}, {"status": 500}, {"status": 200}])
        assert wait_until(scrape) == ['hits_n{code="200"} 2.0', 'hits_n{code="500"} 1.0']


def test_raw_records_are_labelled_by_their_text_or_as_told(tmp_path):
    row = {"host": "a", "cpu": 1, "load": "2"}
    assert served(tmp_path, [row], {}) == [
        ("app_web_cpu", {"host": "a"}, 1),
        ("app_web_load", {"host": "a"}, 2),
    ]
    assert served(tmp_path, [row], {}, labels=["cpu"], prefix="x_") == [("x_app_web_load", {"cpu": "1"}, 2)]


def test_series_beyond_the_limit_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(counters, "totals", {})
    rows = [{"g": g, "n": 1} for g in "abcde"]
    assert len(served(tmp_path, rows, {}, max_series=2)) == 2
    assert counters.totals["dropped_records"] == {(("reason", "too_many_series"), ("output", "test")): 3}


class Windows:
    def __init__(self, retention=None, most=10):
        self.gauges = Gauges("", None, retention, most)

    def emit(self, end, group, n, now=None, **marks):
        parcel = result_parcel("t", "q", end * 1000, [{"g": group, "n": n, **marks}], [group], ("g",))
        self.gauges.update(parcel, now or end)

    def at(self, now):
        self.gauges.expire(now)
        return {
            sample.labels["g"]: sample.value for family in self.gauges.collect() for sample in family.samples
        }


def test_revisions_change_only_the_latest_window():
    windows = Windows()
    windows.emit(60, "a", 1)
    windows.emit(120, "a", 2)
    windows.emit(60, "a", 9, now=121, _revision=1)
    windows.emit(60, "a", 9, now=122, _revision=2, _retracted=True)
    assert windows.at(123) == {"a": 2}
    windows.emit(120, "a", 3, now=124, _revision=1)
    assert windows.at(125) == {"a": 3}
    windows.emit(120, "a", 3, now=126, _revision=2, _retracted=True)
    windows.emit(60, "a", 9, now=127, _revision=3)
    assert windows.at(128) == {}


def test_a_quiet_group_expires_at_the_querys_pace_and_frees_its_room():
    windows = Windows(most=2)
    windows.emit(600, "quiet", 1)
    for end in (600, 1200, 1800):
        windows.emit(end, "busy", end)
    assert windows.at(2399) == {"quiet": 1, "busy": 1800}
    assert windows.at(2401) == {"busy": 1800}
    windows.emit(600, "quiet", 2, now=2402, _revision=1)
    windows.emit(2400, "new", 5, now=2402)
    assert windows.at(2403) == {"busy": 1800, "new": 5}


def test_retention_can_be_fixed():
    windows = Windows(retention=5)
    windows.emit(60, "a", 1)
    assert (windows.at(64), windows.at(66)) == ({"a": 1}, {})
