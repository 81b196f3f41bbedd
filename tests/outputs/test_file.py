import csv
import gzip
import json
import os
import time
from datetime import UTC, datetime

import msgpack
import pytest

from sidecar.outputs.contract import Parcel
from sidecar.outputs.driver import OutputDriver

NOON = datetime(2026, 1, 2, 12, 4, 5, 678000, UTC).timestamp()
DAY = 86400


def written(tmp_path, options, records, tag="app.web"):
    with OutputDriver("file", {"path": "out.log", **options}, tmp_path) as driver:
        assert driver.send(tag, records, time=NOON) == []
    return (tmp_path / "out.log").read_bytes().decode()


def files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"timezone": "+09:00"}, '2026-01-02T21:04:05+09:00\tapp.web\t{"a":1,"b":"é"}'),
        ({"timezone": "America/New_York"}, '2026-01-02T07:04:05-05:00\tapp.web\t{"a":1,"b":"é"}'),
        ({"utc": True, "delimiter": "SPACE"}, '2026-01-02T12:04:05Z app.web {"a":1,"b":"é"}'),
        (
            {"timezone": "Asia/Tokyo", "time_format": "%s.%L %6N %%"},
            '1767355445.678 678000 %\tapp.web\t{"a":1,"b":"é"}',
        ),
        ({"output_time": False}, 'app.web\t{"a":1,"b":"é"}'),
        ({"format": "json"}, '{"a":1,"b":"é"}'),
        (
            {"format": "json", "utc": True, "time_key": "at", "tag_key": "tag"},
            '{"a":1,"b":"é","at":"2026-01-02T12:04:05Z","tag":"app.web"}',
        ),
        ({"format": "ltsv"}, "a:1\tb:é"),
        ({"format": "csv", "fields": ["b", "gone", "a"]}, '"é","","1"'),
        ({"format": "csv", "fields": ["b", "a"], "force_quotes": False, "delimiter": "TAB"}, "é\t1"),
        ({"format": "single_value", "message_key": "b"}, "é"),
        ({"format": "single_value"}, ""),
    ],
)
def test_formats(tmp_path, options, line):
    assert written(tmp_path, options, [{"a": 1, "b": "é"}] * 3) == f"{line}\n" * 3


def test_the_default_zone_is_the_machines(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        text = written(tmp_path, {}, [{}])
    time.tzset()
    assert text == "2026-01-02T21:04:05+09:00\tapp.web\t{}\n"


@pytest.mark.parametrize("format_name", ["out_file", "json", "ltsv"])
def test_a_senders_text_cannot_forge_a_line(tmp_path, format_name):
    text = written(tmp_path, {"format": format_name}, [{"k\n:": "a\nb\r\tc:d"}], tag="x\n\ty")
    assert len(text.splitlines()) == 1
    assert text.count("\t") == (2 if format_name == "out_file" else 0)


def test_csv_cells_stay_text(tmp_path):
    record = {"a": "=1+1", "b": "-", "c": -5, "d": 'x,"\ny', "e": {"f": [1]}}
    text = written(tmp_path, {"format": "csv", "fields": ["a", "b", "c", "d", "e.f"]}, [record])
    assert list(csv.reader(text.splitlines(keepends=True))) == [["'=1+1", "-", "-5", 'x,"\ny', "[1]"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "csv"}, "needs fields"),
        ({"fields": ["a"]}, "fields needs format: csv"),
        ({"timezone": "Asia/Tokio"}, "Asia/Tokio"),
        ({"compress": "gzip"}, "needs a time in the path"),
        ({"path": "x.%Q"}, "%Q"),
        ({"path": "x.${tag"}, "no closing"),
        ({"path": "x.*.log"}, "%Y%m%d"),
        ({"path": "out/"}, "directory"),
    ],
)
def test_bad_options_are_refused_at_load(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        OutputDriver("file", {"path": "out.log", **options}, tmp_path)


def test_placeholders_follow_the_rows_time_zone_tag_and_fields(tmp_path):
    path = "out/%Y%m%d/${tag[-1]}-${record.host}-${k8s.pod}.log"
    with OutputDriver("file", {"path": path, "timezone": "+14:00"}, tmp_path) as driver:
        driver.send("app.web", [{"host": "a", "k8s": {"pod": 7}}, {"host": "b"}], time=NOON)
    assert files(tmp_path / "out") == ["20260103/web-a-7.log", "20260103/web-b-_.log"]


def test_each_raw_record_goes_to_the_slice_of_its_own_time(tmp_path):
    stamps = [msgpack.ExtType(0, (int(NOON) + days * DAY).to_bytes(4) + bytes(4)) for days in (0, 1, 0)]
    entries = b"".join(msgpack.packb([stamp, {"n": n}]) for n, stamp in enumerate(stamps))
    with OutputDriver("file", {"path": "%d.log", "utc": True, "format": "ltsv"}, tmp_path) as driver:
        driver.write(Parcel("raw", 3, entries))
    assert [(tmp_path / name).read_text() for name in ("02.log", "03.log")] == ["n:0\nn:2\n", "n:1\n"]


def test_placeholders_cannot_leave_the_directory(tmp_path):
    names = ["..", ".", "", "../up", "/abs", "a/../../b", "nul\0", "%Y", "${tag}", "é" * 900, "é" * 901, None]
    with OutputDriver("file", {"path": "top/out/${a}${b}/${tag}", "format": "json"}, tmp_path) as driver:
        for name in names:
            assert driver.send(name or "t", [{"a": name, "b": name}]) == []
    found = files(tmp_path / "top")
    assert all(name.startswith("out/") and name.count("/") == 2 for name in found)
    assert sum((tmp_path / "top" / name).read_text().count("\n") for name in found) == len(names)


def test_a_name_that_can_never_be_written_refuses_only_its_rows(tmp_path):
    (tmp_path / "out/taken").mkdir(parents=True)
    with OutputDriver("file", {"path": "out/${name}"}, tmp_path) as driver:
        (refusal,) = driver.send("t", [{"name": "taken"}, {"name": "free"}])
    assert refusal.record == {"name": "taken"}
    assert "Is a directory" in refusal.reason
    assert files(tmp_path / "out") == ["free"]


@pytest.mark.parametrize("path", ["out/t", "out/${tag}", "out/${tag}/t"])
def test_a_blocked_directory_is_waited_out(tmp_path, path):
    (tmp_path / "out").touch()
    with OutputDriver("file", {"path": path, "format": "ltsv"}, tmp_path) as driver:
        parcel = driver.parcel("t", [{"n": 1}])
        with pytest.raises(OSError):
            driver.write(parcel)
        (tmp_path / "out").unlink()
        driver.write(parcel)
    assert (tmp_path / path.replace("${tag}", "t")).read_text() == "n:1\n"


def test_no_file_stays_open(tmp_path):
    with OutputDriver("file", {"path": "out/${n}"}, tmp_path) as driver:
        before = len(os.listdir("/dev/fd"))
        driver.send("t", [{"n": n} for n in range(50)])
        assert len(os.listdir("/dev/fd")) <= before
    assert len(files(tmp_path / "out")) == 50


def test_logrotate_may_rename_or_copy_and_truncate(tmp_path):
    live = tmp_path / "out.log"
    with OutputDriver("file", {"path": "out.log", "format": "ltsv"}, tmp_path) as driver:
        driver.send("t", [{"n": 1}])
        renamed = live.rename(tmp_path / "out.log.1")
        driver.send("t", [{"n": 2}])
        copied = live.read_text()
        os.truncate(live, 0)
        driver.send("t", [{"n": 3}])
    assert [renamed.read_text(), copied, live.read_text()] == ["n:1\n", "n:2\n", "n:3\n"]


def test_an_unfinished_foreign_line_is_not_joined_to_a_row(tmp_path):
    (tmp_path / "out.log").write_text("earlier")
    assert written(tmp_path, {"format": "json"}, [{}]) == "earlier\n{}\n"


def test_permissions(tmp_path):
    options = {"path": "a/b/out.log", "file_permission": "0600", "dir_permission": "700"}
    with OutputDriver("file", options, tmp_path) as driver:
        driver.send("t", [{}])
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("a", "a/b/out.log")] == [0o700, 0o600]


def test_a_pipe_can_be_the_path(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (
        open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader,
        OutputDriver("file", {"path": "pipe", "format": "ltsv"}, tmp_path) as driver,
    ):
        driver.send("t", [{"n": 1}])
        assert reader.read() == "n:1\n"


def test_the_link_stays_on_the_live_slice(tmp_path):
    options = {"path": "out/%Y%m%d.log", "symlink_path": "now/${tag}", "format": "ltsv"}
    now = time.time()
    with OutputDriver("file", options, tmp_path) as driver:
        for days in (-2, 0, -1, 9):
            driver.send("t", [{"days": days}], time=now + days * DAY)
            if days == -2:
                assert (tmp_path / "now/t").read_text() == "days:-2\n"
    assert (tmp_path / "now/t").read_text() == "days:0\n"


def test_finished_slices_are_compressed_and_late_rows_join_them(tmp_path):
    options = {"path": "out/%Y.log", "compress": "gzip", "timekey_wait": 0, "format": "json", "utc": True}
    with OutputDriver("file", options, tmp_path) as driver:
        driver.send("t", [{"n": 0}], time=NOON - 365 * DAY)
        driver.send("t", [{"n": "live"}])
        driver.tick()
        driver.send("t", [{"n": 1}], time=NOON - 365 * DAY)
    with OutputDriver("file", options, tmp_path) as driver:
        driver.tick()
    assert files(tmp_path / "out") == ["2025.log.gz", f"{datetime.now(UTC).year}.log"]
    with gzip.open(tmp_path / "out/2025.log.gz") as lines:
        assert [json.loads(line) for line in lines] == [{"n": 0}, {"n": 1}]


def test_a_backfill_is_not_compressed_while_it_is_being_written(tmp_path):
    with OutputDriver("file", {"path": "out/%Y.log", "compress": "gzip"}, tmp_path) as driver:
        driver.send("t", [{}], time=NOON - 365 * DAY)
        driver.tick()
    assert files(tmp_path / "out") == ["2025.log"]


def test_stdout_takes_the_same_formats(tmp_path, capfd):
    with OutputDriver("stdout", {"utc": True}, tmp_path) as driver:
        driver.send("t", [{"n": 1}], time=NOON)
    assert capfd.readouterr().out == '2026-01-02T12:04:05Z\tt\t{"n":1}\n'
