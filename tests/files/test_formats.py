import gzip
import json

import pytest

from tests.support.files import query, refusal, rows

RECORDS = [{"name": "さくら", "n": "1"}, {"name": 'a, "b"', "n": "22"}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = 'name,n\nさくら,1\n"a, ""b""",22\n'
SAME = [
    ("a.jsonl", LINES),
    ("a.json", json.dumps(RECORDS)),
    ("a.json", json.dumps(RECORDS, indent=2)),
    ("a", "\n".join(json.dumps(record, indent=1) for record in RECORDS)),
    ("a.log", "".join(f"2026-01-01T00:00:00+09:00\tapp\t{line}\n" for line in LINES.splitlines())),
    ("a.ltsv", 'name:さくら\tn:1\nname:a, "b"\tn:22\n'),
    ("a.log", 'name:さくら\tn:1\nname:a, "b"\tn:22\n'),
    ("a.csv", CSV),
    ("A.CSV", ' Name ; N ;\nさくら;1;\n;;\n"a, ""b""";22;\n'),
    ("a.csv", "sep=|\n" + 'name|n\nさくら|1\na, "b"|22'),
    ("a.csv", "Visitors,\n\n" + CSV.replace("1\n", "1\nname,n\n")),
    ("a.tsv", 'name\tn\nさくら\t1\na, "b"\t22\n'),
]
SAVED = {
    "plain": lambda name, text: (name, text),
    "windows": lambda name, text: (name, "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"),
    "gzip": lambda name, text: (f"{name}.gz", gzip.compress(text.encode())),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("name", "text"), SAME)
def test_every_format_gives_the_same_records(tmp_path, name, text, saved):
    name, content = SAVED[saved](name, text)
    assert rows(tmp_path, f"SELECT name, n FROM dfs.`{name}`", files={name: content}) == RECORDS


@pytest.mark.parametrize("indent", [None, 1])
def test_documents_may_be_cut_anywhere_by_a_block(tmp_path, monkeypatch, indent):
    records = [{"s": '\\"é😀]' * n, "v": [True, None, -1.5e-7, 10**n]} for n in range(12)]
    for size in range(1, 40, 3):
        monkeypatch.setattr("sidecar.files.documents.BLOCK_SIZE", size)
        assert (
            rows(tmp_path, "SELECT * FROM dfs.a", files={"a": json.dumps(records, indent=indent)}) == records
        )


def test_spaces_around_a_cell_count_only_inside_quotes(tmp_path):
    files = {"a.csv": ' a b , " c ",5 \n'}
    assert rows(tmp_path, "SELECT * FROM dfs.`a.csv`", files=files) == [{"columns": ["a b", " c ", "5"]}]


def test_numbers_in_a_local_spelling_are_pointed_out(tmp_path):
    result = query(tmp_path, "SELECT sum(n) FROM dfs.`a.csv`", files={"a.csv": "k;n\nx;5\ny;1.200\n"})
    assert 'a.csv:3: "1.200" may not be read as it was meant' in result.stderr


def test_a_field_may_change_its_kind_in_any_block(tmp_path, monkeypatch):
    monkeypatch.setattr("sidecar.files.lines.BLOCK_SIZE", 1)
    records = [{"n": 1}, {"n": 2}, {"n": "3"}, {"n": 4}, {"n": None}, {}, {"n": True}, {"n": 5}]
    assert rows(tmp_path, "SELECT sum(n) AS n FROM dfs.a", files={"a": records}) == [{"n": 15}]


def test_untidy_json_is_read_by_the_usual_rules(tmp_path):
    data = b'{"user-id": 1, "v": NaN}\n{"user_id": 2, "v": "\xff"}\n'
    assert rows(tmp_path, "SELECT user_id, v FROM dfs.a", files={"a": data}) == [
        {"user_id": 1, "v": None},
        {"user_id": 2, "v": "\ufffd"},
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"n": 1}\n\n{"n": \n{"n": 2}\n', "a.json:3: not JSON"),
        ("a.json", '{"n": 7, "cut\n{"n": 1}\n{"n": 2}\n', "a.json:1: not JSON"),
        ("a.json", '7, "cut": 1}\n{"n": 1}\n{"n": 2}\n', "a.json:1: not JSON"),
        ("a.json", '[{"n": 1},\n 5,\n {"n": 2}]', "a.json:2: this is not a JSON object"),
        ("a.ltsv", "n:1\noops\nn:2\n", "a.ltsv:2: expected LTSV"),
        ("a.csv", 'n,m\n1,"x\ny"\n5,6,7\n2,z\n', "a.csv:4: the row has 3 cell(s), and the header 2"),
        ("a.csv", 'n,m\n1,x\n5,"y"z\n2,z\n', "a.csv:3: a quote is misplaced"),
    ],
)
def test_a_bad_line_is_named_and_costs_only_itself(tmp_path, name, text, message):
    result = query(tmp_path, f"SELECT sum(n) AS n FROM dfs.`{name}`", files={name: text})
    assert (result.exit_code, result.stdout) == (1, '{"n":3}\n')
    assert message in result.stderr
    assert "skipped 1 unreadable line" in result.stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '[\n{"n": 1},\n{"n": 2}\n', "a.json:4: not JSON"),
        ("a.json", '{\n "n": 1,\n "m": oops\n}', "a.json:3: not JSON"),
        ("a.json", "[" * 500_000, "nested too deeply"),
        ("a.json", LINES.encode("utf-16"), "save it as UTF-8"),
        ("a.csv", CSV.encode("shift_jis"), "a.csv:2: this is not UTF-8"),
        ("a.csv", 'n,m\n1,"x\n2,y\n', "a.csv:2: a quote is left open"),
        ("a.csv", "n,n\n1,2\n", 'two columns are named "n"'),
        ("a.csv", "1,2\n", 'no column is named "n"; without a header, write columns[0]'),
        ("a.txt", "n,m\n1,2\n", "is named *.csv"),
        ("a.gz", gzip.compress(LINES.encode())[:-9], "ended before"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_trusted_gives_no_rows(tmp_path, name, content, message):
    assert message in refusal(tmp_path, f"SELECT sum(n) FROM dfs.`{name}`", files={name: content})


@pytest.mark.parametrize(
    ("text", "columns", "options", "expected", "note"),
    [
        ("1,x\n", "*", [], [{"columns": ["1", "x"]}], ""),
        ("a,b\n1,x\n", "columns[1] AS c", [], [{"c": "b"}, {"c": "x"}], ""),
        ("a,b\n1,x\n", "columns[1] AS c", ["--header"], [{"c": "x"}], ""),
        ("a,b\n1,x\n", "a, columns[1] AS c", [], [{"a": "1", "c": "x"}], ""),
        ("a,b\n1,x\n", "*", [], [{"a": "1", "b": "x"}], "read as a header"),
        ("a,b\n1,x\n", "count(*) AS n", ["--no-header"], [{"n": 2}], ""),
        ("a,b\nc,d\n", "count(*) AS n", [], [{"n": 2}], "read as a row"),
        ("a,b\nc,d\n", "*", ["--header"], [{"a": "c", "b": "d"}], ""),
        ("a,price\nc,d\n", "a, prise", [], [{"a": "c", "prise": None}], 'did you mean "price"'),
    ],
)
def test_whether_csv_has_a_header(tmp_path, text, columns, options, expected, note):
    result = query(tmp_path, f"SELECT {columns} FROM dfs.`a.csv`", *options, files={"a.csv": text})
    assert list(map(json.loads, result.stdout.splitlines())) == expected
    assert note in result.stderr if note else not result.stderr


@pytest.mark.parametrize(
    ("path", "expected"),
    [("/logs", [1, 2, 3]), ("logs/*.json", [1]), ("logs/**/*.json", [1, 3]), ("logs/b[1]", [2])],
)
def test_folders_and_globs(tmp_path, path, expected):
    files = {"logs/a.json": [{"n": 1}], "logs/b[1]": [{"n": 2}], "logs/c/d.json": [{"n": 3}], "logs/e": ""}
    files |= {"logs/_SUCCESS": "done", "logs/.hidden/x.json": [{"n": 4}]}
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/current").symlink_to("a.json")
    assert [row["n"] for row in rows(tmp_path, f"SELECT n FROM dfs.`{path}`", files=files)] == expected


@pytest.mark.parametrize("path", ["../other.json", "/../*.json", "link", ".", "*"])
def test_paths_stay_under_the_root(tmp_path, path):
    (tmp_path / "other.json").write_text(LINES)
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to("../other.json")
    assert "leads outside" in refusal(root, f"SELECT * FROM dfs.`{path}`")


def test_a_missing_file_is_named_with_the_nearest(tmp_path):
    assert 'did you mean "visits.json"' in refusal(
        tmp_path, "SELECT * FROM dfs.`visit.json`", files={"visits.json": ""}
    )
