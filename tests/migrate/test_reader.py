import random

import pytest

from sidecar.migrate import patterns
from sidecar.migrate.options import Unconvertible
from sidecar.migrate.reader import RUBY, Reader, SourceError
from sidecar.routing.patterns import tag_pattern


def read(folder, text):
    (folder / "td.conf").write_bytes(text.encode())
    return Reader().read(folder / "td.conf")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("", ""),
        ("  # no value", ""),
        ("\ta b  # コメント", "a b"),
        (" a#b", "a#b"),
        (r" ^\d+$", r"^\d+$"),
        (" [a-z]+ x", "[a-z]+ x"),
        (" [0-9]+", "[0-9]+"),
        (r' "a\t\"b\" # c" # d', 'a\t"b" # c'),
        (r" 'it\'s #{x}'", "it's #{x}"),
        (' "a" b', '"a" b'),
        (' ["a", # first\n "b#"]', '["a", \n "b#"]'),
        (""" "#{ENV['A']}:#{ENV["B"] || 9200}" """, "${env:A}:${env:B:-9200}"),
        (""" "#{ENV.fetch('A', 'x')}" """, "${env:A:-x}"),
        (' "a#{system("touch x")}"', "a" + RUBY),
        (" ${file:/etc/secret}", "$${file:/etc/secret}"),
    ],
)
def test_values(tmp_path, written, value):
    [match] = read(tmp_path, f"\ufeff<match a  b> # c\r\n  key{written}\r\n  next 1\r\n</match>").children
    assert (match.argument, match.values) == ("a  b", {"key": value, "next": "1"})


def test_includes_are_read_in_order_where_they_stand(tmp_path):
    (tmp_path / "d").mkdir()
    for name in "ba":
        (tmp_path / f"d/{name}.conf").write_text(
            f"\n<match {name}>\n@include ../shared\ninclude x,y\n</match>"
        )
    (tmp_path / "shared").write_text("type null")
    a, b = read(tmp_path, "include d/*.conf").children
    assert (a.argument, b.argument, a.place) == ("a", "b", f"{tmp_path}/d/a.conf:2")
    assert a.values == {"type": "null", "include": "x,y"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n<match a>\n", "td.conf:2: <match> is never closed"),
        ("<match a>\n<store>\n</match>", "td.conf:3: </match> closes nothing; </store> comes first"),
        ("<match a\n", "td.conf:1: a section's heading"),
        ("routes:\n", "td.conf:1: expected <source>"),
        ("@include td.conf", "includes itself"),
        ("<a>\n" * 100, "nested more than"),
    ],
)
def test_a_broken_file_is_refused_at_its_line(tmp_path, text, message):
    with pytest.raises(SourceError, match=message):
        read(tmp_path, text)


def test_an_intersection_matches_what_both_patterns_match():
    chance = random.Random(1)
    tags = {".".join(chance.choices(["a", "b", "ab", "c"], k=chance.randint(1, 4))) for _ in range(400)}
    worked_out = 0
    for _ in range(400):
        a, b = (
            ".".join(
                chance.choices(["a", "b", "*", "**", "{a,c}", "a*", "*b", "a**"], k=chance.randint(1, 3))
            )
            for _ in "ab"
        )
        if "**.**" in f"{a} {b}":  # which fluentd reads oddly
            continue
        try:
            both = patterns.intersection(a, b)
        except Unconvertible:
            continue
        worked_out += 1
        expected = {tag for tag in tags if tag_pattern(a).matches(tag) and tag_pattern(b).matches(tag)}
        assert {tag for tag in tags if both and tag_pattern(both).matches(tag)} == expected, (a, b, both)
    assert worked_out > 300
