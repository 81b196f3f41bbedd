"""The SQL functions against DuckDB, on seeded arguments."""

import random

import duckdb
import pytest

from sidecar.functions.timestamps import format_timestamp, parse_timestamp
from tests.support.functions import call

KINDS = {
    "text": lambda r: "".join(r.choices("ab, é成😀%_", k=r.randint(0, 8))),
    "piece": lambda r: "".join(r.choices("ab, ", k=r.randint(1, 2))),
    "like": lambda r: "".join(r.choices("ab%%%_", k=r.randint(0, 5))),
    "count": lambda r: r.randint(0, 9),
    "signed": lambda r: r.randint(-9, 9),
    "float": lambda r: r.randint(-8000, 8000) / 16,
    "positive": lambda r: r.uniform(0.1, 9),
    "time": lambda r: format_timestamp(r.randint(1_640_000_000_000, 1_770_000_000_000)),
}
SAME_NAME = """
    lower text; upper text; length text; reverse text; trim text; ltrim text piece; rtrim text piece; md5 text
    sha256 text; concat text count text; concat_ws piece text text
    substring text count count; substring text signed
    left text signed; right text signed; strpos text piece
    replace text piece text; translate text piece piece
    repeat text signed; lpad text signed piece; rpad text count piece; split_part text piece signed
    string_split text piece; starts_with text piece; ends_with text piece; contains text piece
    abs float; sign float; ceil float; floor float; round float
    round float signed; trunc float; sqrt positive
    ln positive; log10 positive; exp positive; power positive signed; atan2 float float; degrees float
    mod signed positive; greatest signed float; least piece piece; nullif count count
"""
CASES = [
    (name, kinds, None) for name, *kinds in map(str.split, SAME_NAME.strip().replace("\n", ";").split(";"))
]
CASES += [("like", ["text", "like"], "$1 LIKE $2"), ("charindex", ["piece", "text"], "strpos($2, $1)")]
UNITS = ["year", "quarter", "month", "day", "hour", "minute", "second", "millisecond"]


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection


def answers(database, kinds, expression):
    chance = random.Random(expression)
    rows = [[KINDS[kind](chance) for kind in kinds] for _ in range(200)]
    casts = {"count": "::INTEGER", "signed": "::INTEGER", "time": "::TIMESTAMP"}
    columns = ", ".join(f"unnest(?){casts.get(kind, '')} AS c{n}" for n, kind in enumerate(kinds, 1))
    query = f"SELECT {expression.replace('$', 'c')} FROM (SELECT {columns})"
    found = database.execute(query, [list(column) for column in zip(*rows, strict=True)]).fetchall()
    return [(row, answer) for row, (answer,) in zip(rows, found, strict=True)]


@pytest.mark.parametrize(("name", "kinds", "expression"), CASES)
def test_same_answer_as_duckdb(database, name, kinds, expression):
    expression = expression or f"{name}({', '.join(f'${n + 1}' for n in range(len(kinds)))})"
    for arguments, expected in answers(database, kinds, expression):
        assert call(name, *arguments) == (pytest.approx(expected) if type(expected) is float else expected), (
            arguments
        )


@pytest.mark.parametrize("unit", UNITS)
def test_date_arithmetic_agrees_with_duckdb(database, unit):
    for arguments, expected in answers(database, ["time", "time"], f"date_diff('{unit}', $1, $2)"):
        assert call("DATEDIFF", unit, *arguments) == expected
    for arguments, expected in answers(
        database, ["signed", "time"], f"epoch_ms($2 + $1 * INTERVAL 1 {unit})"
    ):
        assert call("DATEADD", unit, *arguments) == format_timestamp(expected)


@pytest.mark.parametrize("unit", [*UNITS[:-1], "week"])
def test_truncation_agrees_with_duckdb(database, unit):
    for (time,), expected in answers(database, ["time"], f"epoch_ms(date_trunc('{unit}', $1))"):
        assert call("date_trunc", unit, time) == format_timestamp(expected)


def test_date_parts_agree_with_duckdb(database):
    parts = (
        "[year($1), quarter($1), month($1), dayofyear($1), day($1), dayofweek($1) + 1, hour($1), minute($1)]"
    )
    for (time,), expected in answers(database, ["time"], parts):
        assert [
            call("DATEPART", unit, time) for unit in ["yy", "qq", "m", "dy", "dd", "dw", "hh", "n"]
        ] == expected
    for (time,), expected in answers(database, ["time"], "[monthname($1), dayname($1)]"):
        assert [call("DATENAME", unit, time) for unit in ("month", "weekday")] == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-01-02T03:04:05Z", "2026-01-02 03:04:05",
        " 2026-01-02t12:04:05.0000001+09:00\n", "2026/1/2 3:04:05",
        "2026-01-02 12:04:05 +0900", "2026-01-02 03:04:05 UTC",
        "[01/Jan/2026:22:04:05 -0500]", "20260102T030405Z",
        1767323045, 1767323045.0, 1767323045000, "1767323045",
    ],
)  # fmt: skip
def test_each_spelling_of_a_time(spelling):
    assert parse_timestamp(spelling) == 1767323045000


@pytest.mark.parametrize(
    "value", [None, True, [], "", "-", "2026-02-30", "01/02/2026", "01/Foo/2026:00:00:00", 1e300]
)
def test_what_is_not_a_time(value):
    assert parse_timestamp(value) is None


def test_fractions_of_seconds_are_exact():
    assert [parse_timestamp(1767323045 + n / 1000) % 1000 for n in range(1000)] == list(range(1000))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20260102", "2026-01-02T00:00:00.000Z"),
        ("20260102030405", "2026-01-02T03:04:05.000Z"),
        ("1767225600.5", "2026-01-01T00:00:00.500Z"),
        ("1767225600500", "2026-01-01T00:00:00.500Z"),
        ("46023", None),
        ("46023.125", None),
        ("20261399", None),
    ],
)
def test_digits_in_text_are_never_mistaken_for_1970(text, expected):
    time = parse_timestamp(text)
    assert (time and format_timestamp(time)) == expected
