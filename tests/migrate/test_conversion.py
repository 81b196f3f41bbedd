"""Whole configs. `Migration` also runs `sidecar check` on each result."""

import re
from pathlib import Path

import pytest

from tests.support.migration import START, Migration, sidecar

AGGREGATOR = Path(__file__).with_name("aggregator")
COUNT = "SELECT count(*) AS n FROM {}.win:time_batch(1 min, 0L)"


def conf(text):
    """Lets a test put several settings on one line, separated by semicolons."""
    return re.sub(r" *; *|(?<=>) +| +(?=<)", "\n", text)


FORWARD = "<source> @type forward </source>\n"
FETCH = "<source> @type norikra <fetch> method sweep; tag query_name; tag_prefix out </fetch> </source>\n"
NORIKRA = "<match event.**> @type norikra; target_map_tag; remove_tag_prefix event </match>\n"
QUERIES = {"hits": (None, COUNT.format("www"))}


def test_the_aggregator_gives_its_original_tags_and_rows(tmp_path):
    migration = Migration(tmp_path, AGGREGATOR / "td-agent.conf", AGGREGATOR / "stats.json")
    events = [("event.www", {"path": "/", "status": status, "reqtime": "0.5"}) for status in ("503", 200)]
    events += [("api.rest.v1", {"status": status}) for status in (200, 404, 403, 301)]
    rows = migration.replay(events, 60)
    assert ("data.errors", {"cnt": 1}) in rows
    assert ("data.graphs.www_paths", {"path": "/", "count": 2, "avg(reqtime)": 0.5}) in rows
    codes = dict(rows)["codes.api.rest.v1"]
    assert [codes[f"{name}_count"] for name in ("2xx", "404", "4xx", "5xx", "unmatched")] == [1, 1, 1, 0, 1]
    assert (codes["4xx_rate"], codes["4xx_percentage"], len(codes)) == (0.01, 25.0, 15)

    config = migration.config
    assert config["inputs"] == [{"type": "forward", "bind": "0.0.0.0", "port": 24224}]
    assert config["targets"]["www"]["fields"] == {"status": "integer", "size": "integer", "reqtime": "float"}
    assert (config["routes"][1]["exclude"], config["routes"][1]["whole_to_outputs"]) == (["password"], True)
    assert config["outputs"]["forward"]["servers"][1] == {"host": "127.0.0.1", "port": 24231, "standby": True}
    assert config["outputs"]["elasticsearch"]["password"] == "${env:ES_PASSWORD:-}"
    assert config["outputs"]["file"]["path"] == "/var/log/td-agent/summary.%Y%m%d%H_0.log"
    assert "api" not in config


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ("path /d/x", "/d/x.%Y%m%d_0.log"),
        ("path /d/x.*.txt; append", "/d/x.%Y%m%d.txt"),
        ("path /d/%Y%m%d/x; append true", "/d/%Y%m%d/x.log"),
        ("path /d/${tag}; <buffer tag,time> timekey 1h </buffer>", "/d/${tag}.%Y%m%d%H_0.log"),
        ("path /d/${tag}; add_path_suffix false; append; <buffer tag> </buffer>", "/d/${tag}"),
    ],
)
def test_files_keep_their_names(tmp_path, options, path):
    migration = Migration(tmp_path, conf(f"<match a> @type file; {options} </match>"))
    assert migration.config["outputs"]["file"] == {"type": "file", "path": path}


def test_results_go_back_for_an_output_that_stays(tmp_path):
    migration = Migration(
        tmp_path, conf(FORWARD + FETCH + NORIKRA + "<match out.**> @type s3 </match>"), QUERIES
    )
    assert migration.routes == [("event.**", "${tag}"), ("out.hits", "fluentd")]
    assert migration.config["outputs"]["fluentd"]["servers"] == [{"host": "127.0.0.1", "port": 24224}]
    assert migration.config["inputs"] == [{"type": "forward", "bind": "127.0.0.1", "port": 24225}]
    assert "td.conf:17: <match out.**> s3: the sidecar has no such plugin" in migration.notes
    assert "<match event.**>\n    @type forward" in migration.notes


@pytest.mark.parametrize(
    "rules",
    [
        "<filter out.*> @type grep </filter> <match out.**> @type stdout </match>",
        "<match out.**> @type copy <store> @type stdout </store> <store> @type s3 </store> </match>",
    ],
)
def test_results_that_need_fluentd_never_come_back(tmp_path, rules):
    migration = Migration(tmp_path, conf(FETCH + NORIKRA + rules), QUERIES)
    assert migration.routes == [("event.**", "${tag}"), ("out.hits", "fluentd")]
    assert "the results of hits reach it by way of" in migration.notes
    assert "bind 127.0.0.1\n    port 24226" in migration.notes


def test_a_copy_is_split_and_feeds_several_counters(tmp_path):
    migration = Migration(
        tmp_path,
        conf("""
        <match flowcount monitor> @type stdout </match>
        <match **> @type copy
          <store> @type flowcounter; aggregate all </store>
          <store> @type numeric_monitor; aggregate all; monitor_key ms </store>
          <store> @type norikra; target_map_tag </store>
          <store> @type s3 </store>
        </match>"""),
        QUERIES,
    )
    assert ("**", "${tag}", "flowcounter_input", "numeric_monitor_input") in migration.routes
    rows = dict(migration.replay([("www", {"ms": 2})], 60))
    assert (rows["flowcount"]["count"], rows["monitor"]["max"], rows["query.hits"]) == (1, 2, {"n": 1})
    assert migration.routes[0] == ("query.hits", "${tag}")  # which leaves it in the pool
    assert migration.config["api"] == {}


def test_a_counter_that_counts_its_own_results_stays(tmp_path):
    migration = Migration(tmp_path, conf("<match **> @type flowcounter </match>"))
    assert "circulate forever" in migration.notes
    assert "queries" not in migration.config


def test_relabel_is_followed_and_a_label_has_no_fallback(tmp_path):
    migration = Migration(
        tmp_path,
        conf("""
        <match app.**> @type relabel; @label @APP </match>
        <match **> @type stdout </match>
        <match never> @type stdout </match>
        <label @APP> <match *.error> @type file; path e </match> </label>"""),
    )
    assert migration.routes == [("app.error", "file"), ("app.**", "discard"), ("**", "stdout")]
    assert re.search("no record reaches them:\n.*<match never>", migration.notes)


def test_labels_are_told_apart_by_tag_or_else_one_stays(tmp_path):
    labels = "".join(
        f"<label @{name}> <match **> @type file; path {name} </match> </label>\n" for name in "AB"
    )
    tails = "".join(f"<source> @type tail; tag {name.lower()}.*; @label @{name} </source>\n" for name in "AB")
    assert Migration(tmp_path, conf(tails + labels)).routes == [("a.**", "file"), ("b.**", "file_2")]
    migration = Migration(tmp_path, conf(tails.replace("tail", "http") + labels))
    assert migration.routes == [("**", "file")]
    assert "only labels tell its records from those of" in migration.notes


def test_forest_keeps_its_paths_and_tags(tmp_path):
    migration = Migration(
        tmp_path,
        conf("""
        <match svc.*.*> type forest; subtype file; remove_prefix svc
          <template> path /d/${tag_parts[0]}/__TAG__; append; buffer_path /b/${hostname} </template>
          <case db.**> path /db/${escaped_tag} </case>
        </match>"""),
    )
    assert migration.routes == [("svc.db.*", "file"), ("svc.*.*", "file_2")]
    assert [output["path"] for output in migration.config["outputs"].values()] == [
        "/db/${tag[0]}_${tag[1]}.%Y%m%d.log",
        "/d/${tag[0]}/${tag}.%Y%m%d.log",
    ]
    assert (
        migration.config["routes"][0].items() >= {"remove_tag_prefix": "svc", "output_tag": "${tag}"}.items()
    )


def test_norikra_filter_runs_its_queries_for_each_target(tmp_path):
    query = (
        f"<query> name n_${{target}}; tag count.${{target}}; expression {COUNT.format('${target}')} </query>"
    )
    migration = Migration(
        tmp_path,
        conf(f"""
        <match event.**> type norikra_filter; target_map_tag; remove_tag_prefix event
          <server> path /opt/norikra </server>
          <default> {query} </default>
          <target a.b> include ms; {query.replace("count.", "own.").replace("n_", "m_")} </target>
        </match>
        <match app> type flowcounter </match>
        <match count.** own.** flowcount> type stdout </match>"""),
        {"n_www": (None, COUNT.format("www"))},
    )
    rows = migration.replay([("event.www", {}), ("event.a.b", {}), ("app", {})], 60)
    assert sorted(tag for tag, _ in rows) == ["count.a_b", "count.www", "flowcount", "own.a.b"]
    assert "the escaped name" in migration.notes


def test_results_that_looped_through_fluentd_feed_their_target(tmp_path):
    fetch = "<fetch> method event; target hits; tag string event.totals; interval 1s </fetch>"
    queries = QUERIES | {"again": ("g", "SELECT n + 1 AS m FROM totals")}
    by_field = "<fetch> method sweep; target g; tag field m; tag_prefix m.; interval 1s </fetch>"
    migration = Migration(
        tmp_path, conf(f"<source> @type norikra {fetch} {by_field} </source>\n{NORIKRA}"), queries
    )
    assert migration.replay([("event.www", {})], 60) == [("event.totals", {"n": 1}), ("m.2", {"m": 2})]


def test_without_stats_the_fetches_stay_and_use_the_api(tmp_path):
    migration = Migration(tmp_path, conf(FETCH + NORIKRA))
    assert migration.config["api"] == {}
    assert "Point these at 127.0.0.1:26571" in migration.notes


def test_a_query_that_cannot_run_is_commented_out(tmp_path):
    migration = Migration(
        tmp_path, conf(FETCH + NORIKRA), QUERIES | {"odd": (None, "SELECT my_udf(x)\nFROM www")}
    )
    assert list(migration.config["queries"]) == ["hits"]
    assert "my_udf" in migration.path.read_text()
    assert "<query odd> is commented out" in migration.notes


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('@type file; path "/d/#{`touch ran`}"', "path is computed by Ruby"),
        ("@type file; path x; format msgpack", "format"),
        ("@type elasticsearch; password hunter2; template_file t.json", "nothing for template_file"),
        ("@type forward", "servers"),
        ("@type groupcounter; group_by_expression ${a.split[0]}", "holds Ruby"),
        ("@type datacounter; count_key a; pattern1 x (", "bad regular expression"),
        ("@type relabel; @label @NOWHERE", "not defined"),
    ],
)
def test_what_cannot_be_converted_is_listed_with_its_line(tmp_path, body, reason):
    migration = Migration(tmp_path, conf(f"\n<match a> {body} </match>"))
    assert re.search(rf"Staying in fluentd:\n  td.conf:2: <match a> \w+: .*{reason}", migration.notes)
    assert migration.routes == []
    assert "hunter2" not in migration.notes


def test_a_secured_listener_stays_as_secure(tmp_path):
    security = 'shared_key 0123; self_hostname "#{Socket.gethostname}"; allow_anonymous_source no'
    security += " <client> network 10.0.0.0/8 </client>"
    text = f"<source> @type forward <security> {security} </security> </source>"
    [listener] = Migration(tmp_path, conf(text)).config["inputs"]
    assert (listener["shared_key"], listener["allowed_networks"]) == ("0123", ["10.0.0.0/8"])


def test_an_unread_include_keeps_fluentd(tmp_path):
    migration = Migration(
        tmp_path, conf("@include http://conf.example/x\n" + FORWARD + FETCH + NORIKRA), QUERIES
    )
    assert migration.routes[-1] == ("out.hits", "fluentd")
    assert "td.conf:1: @include" in migration.notes


def test_a_wrong_stats_file_is_named(tmp_path):
    (tmp_path / "stats.json").write_text('{"queries": [{"name": "a"}]}')
    result = sidecar("migrate", AGGREGATOR / "td-agent.conf", "--stats", tmp_path / "stats.json")
    assert result.exit_code == 1
    assert "stats.json: this is not Norikra's stats file" in result.stderr


@pytest.mark.parametrize(("column", "is_converted"), [("max(ts) AS ts", True), ("max(ts)", False)])
def test_time_key_becomes_the_records_time_unless_a_column_is_named_after_it(tmp_path, column, is_converted):
    store = NORIKRA.replace("</match>", "<default> time_key ts </default> </match>")
    queries = {"q": (None, f"SELECT 'ts' AS k, {column} FROM www.win:ext_timed(ts, 1 min)")}
    migration = Migration(tmp_path, conf(FETCH + store), queries)
    rows = migration.replay([("event.www", {})], 1)
    assert rows == [("out.q", {"k": "ts", "ts": (START + 1) * 1000})] * is_converted
    assert ("Point these at" in migration.notes) != is_converted


def test_default_field_types_reach_every_target_that_a_query_reads(tmp_path):
    store = NORIKRA.replace(
        "</match>", "<default> field_integer n </default> <target b*> field_float n </target> </match>"
    )
    queries = {"q": (None, "SELECT a.n FROM a.win:length(1), b1.win:length(1)")}
    targets = Migration(tmp_path, conf(store), queries).config["targets"]
    assert targets == {"a": {"fields": {"n": "integer"}}, "b1": {"fields": {"n": "float"}}}


@pytest.mark.parametrize("text", ["", "# <match a>\n"])
def test_a_file_without_sections_is_refused(tmp_path, text):
    (path := tmp_path / "td.conf").write_text(text)
    result = sidecar("migrate", path)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "has no <source> or <match>" in result.stderr


@pytest.mark.parametrize("server", ["host localhost", "host 0.0.0.0", "port 24224"])
def test_a_forward_to_fluentds_own_source_stays(tmp_path, server):
    text = f"""
        <source> @type sample; tag a </source>
        <source> @type forward; @label @raw </source>
        <label @raw> <match b> @type stdout </match> </label>
        <match a> @type forward <server> {server} </server> </match>"""
    migration = Migration(tmp_path, conf(text))
    assert "it sends to this fluentd's own forward source" in migration.notes
    assert [each["port"] for each in migration.config["inputs"]] == [24225]
