"""The elasticsearch output against a real OpenSearch."""

import random
import threading
import time

import pytest

from sidecar.outputs.driver import OutputDriver
from tests.support.opensearch import OpenSearch
from tests.support.server import Sidecar, wait_until

pytestmark = pytest.mark.xdist_group("opensearch")


@pytest.fixture(scope="module")
def search():
    with OpenSearch() as server:
        yield server


def driver_for(search, directory, **options):
    return OutputDriver("elasticsearch", {"hosts": [search.url], **options}, directory)


@pytest.mark.parametrize("operation", ["index", "create"])
def test_equal_rows_stay_distinct_and_repeats_do_not(search, tmp_path, operation):
    options = {"index": f"equal-{operation}", "write_operation": operation, "compression_level": "best_speed"}
    for sidecar in ("one", "two", "one"):
        with driver_for(search, tmp_path / sidecar, **options) as driver:
            assert driver.send("t", [{"n": 1}, {"n": 1}], time=1) == []
            assert driver.send("t", [{"n": 2}], time=1, query="q", keys=["k"]) == []
    assert sorted(document["n"] for document in search.documents(options["index"])) == [1, 1, 1, 1, 2, 2]


def test_ordinary_column_names_index(search, tmp_path):
    results = [
        {"user": "a", "user.name": "b", "avg(reqtime)": 0.5, "percentile(x, 99.9)": 1, "count(*)": 2},
        {"p": {"99": 1, "99.9": 2}, "_id": "x", "_type": "y", "_version": 3, "_source": 4, "": 5, "a..b": 6},
    ]
    raw = {"labels": {"app": "a", "app.kubernetes.io/name": "b"}, ".": 1, "x.": 2, "nan": float("nan")}
    with driver_for(search, tmp_path, index="names") as driver:
        assert driver.send("t", results, query="q") == []
        assert driver.send("t", [raw]) == []
    assert len(search.documents("names")) == 3


def test_revisions_overwrite_and_retractions_delete_in_any_order(search, tmp_path):
    chance = random.Random(4)
    with driver_for(search, tmp_path, index="revised", include_timestamp=False) as driver:
        parcels, latest = [], {}
        for revision in range(20):
            window, keys = chance.choice([60, 120]), chance.sample("abcdef", 3)
            rows = [{"key": key, "window": window, "_revision": revision} for key in keys]
            rows = [row | {"_retracted": True} if chance.random() < 0.3 else row for row in rows]
            latest |= {(window, row["key"]): row for row in rows}
            parcels.append(driver.parcel("t", rows, time=window, query="q", keys=keys))
        assert driver.write(*parcels[:10]) == []
        for parcel in parcels[5:] + chance.sample(parcels, 10):  # a recovery, then requests that were delayed
            assert driver.write(parcel) == []
    found = {(row["window"], row["key"]): row for row in search.documents("revised")}
    assert found == {key: row for key, row in latest.items() if "_retracted" not in row}
    assert 0 < len(found) < len(latest)


def test_a_data_stream_is_created_and_appends_revisions(search, tmp_path):
    rows = [{"n": 1}, {"n": 2, "_revision": 1}, {"n": 2, "_revision": 2, "_retracted": True}]
    for _ in range(2):
        with driver_for(search, tmp_path, data_stream_name="stream-${tag}") as driver:
            for row in rows:
                assert driver.send("web", [row], time=60, query="q", keys=["k"]) == []
    assert search.call("GET", "/_data_stream/stream-web")["data_streams"]
    assert sorted(document.get("_revision", 0) for document in search.documents("stream-web")) == [0, 1, 2]


def test_a_pipeline_runs_and_the_timestamp_is_a_date(search, tmp_path):
    search.call(
        "PUT", "/_ingest/pipeline/mark", {"processors": [{"set": {"field": "marked", "value": True}}]}
    )
    with driver_for(search, tmp_path, logstash_format=True, pipeline="mark") as driver:
        driver.send("t", [{}], time=1767355445.678, query="q", keys=["k"])
    index = "logstash-2026.01.02"
    assert search.documents(index) == [{"@timestamp": "2026-01-02T12:04:05.678000000Z", "marked": True}]
    assert (
        search.call("GET", f"/{index}/_mapping")[index]["mappings"]["properties"]["@timestamp"]["type"]
        == "date"
    )


def test_a_request_that_is_too_large_is_split(search, tmp_path):
    rows = [{"n": n, "padding": " " * (2_000_000 if n == 3 else 300_000)} for n in range(8)]
    with driver_for(search, tmp_path, index="large") as driver:
        (refusal,) = driver.send("t", rows)
    assert (refusal.record["n"], refusal.reason[:8]) == (3, "HTTP 413")
    assert sorted(document["n"] for document in search.documents("large")) == [0, 1, 2, 4, 5, 6, 7]


def test_an_archived_index_refuses_its_rows_and_a_full_disk_delays_them(search, tmp_path):
    search.call("PUT", "/blocked-old", {"settings": {"index.blocks.write": True}})
    search.call("PUT", "/blocked-full", {"settings": {"index.blocks.read_only_allow_delete": True}})
    with driver_for(search, tmp_path, index="blocked-${to}") as driver:
        parcel = driver.parcel("t", [{"to": "old"}, {"to": "full"}])
        with pytest.raises(ConnectionError):
            driver.write(parcel)
        search.call("PUT", "/blocked-full/_settings", {"index.blocks.read_only_allow_delete": None})
        assert [refusal.record for refusal in driver.write(parcel)] == [{"to": "old"}]
    assert len(search.documents("blocked-full")) == 1


def config_for(search, index, **queries):
    return {
        "routes": [{"match": "raw query.**", "outputs": ["search"]}],
        "queries": {name: {"sql": sql} for name, sql in queries.items()},
        "outputs": {
            "search": {"type": "elasticsearch", "hosts": [search.url], "index": index + "-${tag[-1]}"}
        },
    }


def test_a_mapping_conflict_dead_letters_only_its_row(search, tmp_path):
    search.call("PUT", "/conflict-raw", {"mappings": {"properties": {"status": {"type": "integer"}}}})
    with Sidecar(tmp_path, config_for(search, "conflict")) as sidecar:
        sidecar.send("raw", [{"status": 200}, {"status": "-"}, {"status": 404}])
        (letter,) = wait_until(sidecar.dead_letters, describe=sidecar.log)
    assert (letter["tag"], letter["record"]) == ("raw", {"status": "-"})
    assert "mapper_parsing_exception" in letter["reason"]
    assert sorted(document["status"] for document in search.documents("conflict-raw")) == [200, 404]


def test_a_late_record_revises_its_windows_document(search, tmp_path):
    sql = "SELECT path, count(*) AS n FROM www GROUP BY path, TumblingWindow(second, 1) HAVING count(*) < 3"
    config = config_for(search, "late", hits=sql)
    config["queries"]["hits"]["lateness"] = 0
    then = time.time() - 10

    def counts():
        return sorted((document["path"], document["n"]) for document in search.documents("late-hits"))

    with Sidecar(tmp_path, config) as sidecar:
        sidecar.send("www", [{"path": path} for path in "abbc"], at=then)
        wait_until(lambda: counts() == [("a", 1), ("b", 2), ("c", 1)], describe=sidecar.log)
        sidecar.kill()
        sidecar.start()
        sidecar.send("www", [{"path": path} for path in "ab"], at=then)
        wait_until(lambda: counts() == [("a", 2), ("c", 1)], describe=sidecar.log)


def test_one_document_per_row_through_an_outage_and_kills(search, tmp_path):
    config = config_for(search, "crash", copy="SELECT n FROM www")
    # Every number comes twice, so equal rows must stay apart.
    chunks = [[{"n": chunk * 50 + n // 2} for n in range(100)] for chunk in range(60)]
    expected = sorted(row["n"] for chunk in chunks for row in chunk)
    outage = threading.Timer(0.02, search.kill)

    def numbers(index):
        return sorted(document["n"] for document in search.documents(index))

    with Sidecar(tmp_path, config) as sidecar:
        for position, chunk in enumerate(chunks):
            sidecar.send("raw", chunk)
            sidecar.send("www", chunk)
            if position == 5:
                wait_until(lambda: numbers("crash-copy"), describe=sidecar.log)
            if position in (12, 35, 52):
                sidecar.kill()
                sidecar.start()
            if position == 20:
                outage.start()
            if position == 45:
                outage.join()
                sidecar.wait_for_log("output search failed")
                search.start()
        for index in ("crash-raw", "crash-copy"):
            wait_until(lambda index=index: set(numbers(index)) == set(expected), 60, sidecar.log)
        assert sidecar.stop() == 0
    assert numbers("crash-raw") == numbers("crash-copy") == expected
    assert sidecar.dead_letters() == []
