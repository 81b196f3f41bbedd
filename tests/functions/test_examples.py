"""Functions that neither Java nor DuckDB has. The expected values follow each system's documentation."""

import pytest

from sidecar.functions.timestamps import parse_timestamp as ms
from tests.support.functions import call

URL = "http://me:pw@example.com:80/a/b?x=1#top"
BOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
NOON = ms("2026-01-16T12:30:29.500Z")


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("like", [404, "4%"], True),
        ("like", ["5%", "5!%", "!"], True),
        ("like", ["a" * 5000, "%a" * 30 + "%b"], False),
        ("regexp", [200, r"2\d\d"], True),
        ("regexp", ["a200", r"2\d\d"], False),
        ("regexp_extract", ["id=42", r"id=(?<id>\d+)", "id"], "42"),
        ("regexp_extract_all", ["1 22", r"\d+"], ["1", "22"]),
        ("first_match", [404, "^2", "^404$", "^4"], 2),
        ("regexmatch", ["abc", "c"], 3),
        ("round", [2.675, 2], 2.68),
        ("round", ["15", -1], 20),
        ("greatest", ["9", None, "10"], "10"),
        ("nullif", ["200", 200], None),
        ("nullif", ["007", "7"], "007"),
        ("concat", ["a", None, 1, True], "a1true"),
        ("datediff", ["wk", "2026-01-03T23:59:59Z", "2026-01-04"], 1),
        ("datepart", ["week", "2026-01-04"], 2),
        ("hour", [NOON, "Asia/Tokyo"], 21),
        ("to_timestamp", ["16.01.2026", "dd.MM.yyyy", "+09:00"], "2026-01-15T15:00:00.000Z"),
        ("DATETIMEFROMPARTS", [2026, 2, 30], None),
        ("GetArrayElements", [["a"]], [{"ArrayIndex": 0, "ArrayValue": "a"}]),
        ("GetRecordProperties", [{"a": 1}], [{"PropertyName": "a", "PropertyValue": 1}]),
        ("GetRecordPropertyValue", [{"a": {"b": 1}}, "a.b"], 1),
        ("GetArrayElement", [["a"], -1], None),
        (".get", [["a"], 1], None),
        (".get", [{"k": 1}, "k"], 1),
        (".distinctOf", [[1, True, 1, [1], [1]]], [1, True, [1]]),
        (".takeLast", [[1, 2, 3], 2], [2, 3]),
        (".except", [[1, 2, 1], [2]], [1, 1]),
        (".mostFrequent", [["a", "b", "b"]], "b"),
        (".average", [[1, "2", None]], 1.5),
        (".contains", [["200"], 200], True),
        (".roundFloor", [NOON, "min"], ms("2026-01-16T12:30Z")),
        (".roundCeiling", [ms("2026-01-16"), "day"], ms("2026-01-17")),
        (".roundHalf", [NOON, "sec"], ms("2026-01-16T12:30:30Z")),
        (".roundHalf", [NOON, "min"], ms("2026-01-16T12:30Z")),
        (".roundHalf", [NOON, "month"], ms("2026-01-01")),
        (".withTime", [NOON, 1, None, 3, 4], ms("2026-01-16T01:30:03.004Z")),
        (".withDate", [NOON, 2002, 4, 30], ms("2002-05-30T12:30:29.500Z")),
        (".withMin", [NOON, "day"], ms("2026-01-01T12:30:29.500Z")),
        (".between", [5, 9, 5], True),
        (".between", [5, 5, 9, False, True], False),
        (".after", [5, 5], False),
        (".before", [5, 9, 1, 3], False),
        (".setScale", [2.5, 0, "HALF_EVEN"], 2.0),
        ("dateformat", [1470803400000, "yyyy-MM-dd HH:mm:ss", "JST"], "2016-08-10 13:30:00"),
        ("splituri", [URL, "userinfo"], "me:pw"),
        ("splituri", [URL, "port"], "80"),
        ("splituri", [URL, "path"], "/a/b"),
        ("splituri", [URL, "opaque"], ""),
        ("splituri", ["/a?x=1", "query"], "x=1"),
        ("splituri", ["/a?x=1", "host"], ""),
        ("splituri", ["mailto:a@b", "opaque"], "a@b"),
        ("splituri", ["http://a b/", "host"], None),
        ("splitquery", ["q=%E8%8C%B6+x;r", "q"], "茶 x"),
        ("splitquery", ["q=1&r", "r"], ""),
        ("splitquery", ["q=1&q=2", "q"], ["1", "2"]),
        ("splitquery", ["q=1", "r"], None),
        ("isCrawler", [BOT], True),
        ("isPC", [BOT], False),
        ("isIn", [{"category": "pc"}, ["pc", "misc"]], True),
        ("in_cidr", ["::ffff:10.1.2.3", "192.0.2.0/24", ["10.0.0.0/8"]], True),
        ("in_cidr", ["2001:db8::1", "10.0.0.0/8"], False),
        ("is_private_ip", ["192.0.2.1"], False),
        ("ip_prefix", ["192.0.2.77", 24], "192.0.2.0/24"),
        ("tag_part", ["a.b.c", -1], "c"),
        ("tag_part", ["a.b.c", 3], None),
        ("json_extract", ['{"a": [{"b": 2}]}', "$.a[0].b"], 2),
        ("parse_json", ["[" * 200 + "]" * 200], None),
        ("parse_json", ["[" * 200_000], None),
    ],
)
def test_example(name, arguments, expected):
    result = call(name, *arguments)
    assert (result, type(result)) == (expected, type(expected))
