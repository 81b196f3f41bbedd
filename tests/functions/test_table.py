"""What holds for every function: no exception, clean results, early errors and bounded work."""

import random
from pathlib import Path

import msgpack
import pytest

from sidecar.functions import binding, manual, regexes
from sidecar.functions.table import VARYING, all_functions
from sidecar.functions.units import UNITS
from sidecar.values import Kind, clean
from tests.support.functions import bound, call

MANUAL = Path(__file__).parents[2] / "docs/functions.md"
AWKWARD = [
    None, True, 0, 1, -1, 3, 0xD800, 2**63 - 1, -(2**63), 2**64 - 1, 0.5, 1e308, "", "a", "7", "day", "%s",
    "😀",
    "\0", "(", "2026-01-01", "UTC", "UP", [], [1, "a", None, [2]], {}, {"a": {"b": 1}}, {"months": "x"},
    {"date_pattern": "y"}, {"number_pattern": 1},
]  # fmt: skip
TYPES = {Kind.STRING: (str,), Kind.NUMBER: (int, float), Kind.BOOLEAN: (bool,)}


def test_any_arguments_give_a_clean_value_of_the_stated_kind():
    chance = random.Random(1)
    for function in all_functions():
        for _ in range(0 if function.reads_files else 120):
            arguments = chance.choices(
                AWKWARD, k=chance.randint(function.min_args, function.max_args or function.min_args)
            )
            constants = [chance.choice([argument, VARYING, VARYING]) for argument in arguments]
            try:
                bound_call = function.bind(constants, lambda: None)
            except ValueError:
                continue
            result = bound_call(*arguments)
            assert msgpack.unpackb(msgpack.packb(result)) == result == clean(result), (
                function.name,
                arguments,
            )
            assert result is None or type(result) in TYPES.get(function.returns, (type(result),))


@pytest.mark.parametrize(
    ("name", "constants", "message"),
    [
        ("regexp", [VARYING, "(a"], "bad regular expression"),
        ("regexp", [VARYING, "((a{999}){999}){999}"], "counting repeats"),
        (".replaceAll", [VARYING, "(a)", "$2"], "no group 2"),
        ("dateadd", ["minuet", 1, VARYING], 'did you mean "minute"'),
        ("new SimpleDateFormat", ["yyyy-MM-ddTHH"], "quote it as 'T'"),
        (".format", [VARYING, "qq"], "bad date pattern"),
        ("String.format", ["100%", VARYING], "write %%"),
        ("dateformat", [VARYING, "y", "../Tokio"], "unknown time zone"),
        ("in_cidr", [VARYING, "10.0.0/8"], "10.0.0/8"),
        ("splituri", [VARYING, "hots"], "only scheme"),
        ("left", [VARYING, "x"], "'x' is not an integer"),
        ("lookup_tsv", [VARYING, "key"], "constant"),
        ("lookup_tsv", ["no-such.tsv", VARYING], "No such file"),
    ],
)
def test_a_bad_constant_shows_at_binding(name, constants, message):
    with pytest.raises(ValueError, match=message):
        bound(name, *constants)


def test_faults_count_each_time_and_null_is_not_one():
    parse, faults = bound("Integer.parseInt", VARYING)
    assert [parse(value) for value in ("1", 1, 1.0, True, "-", "-", [], None)] == [1, 1, *[None] * 6]
    assert len(faults) == 5


def test_only_short_values_are_remembered():
    seen = []
    recall = binding.memoised(seen.append, 0, print)
    for value in ["a", "a", "b" * 1000, "b" * 1000]:
        recall(value)
    assert list(map(len, seen)) == [1, 1000, 1000]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("repeat", ["ab", 2**40]),
        ("lpad", ["a", 2**40]),
        ("replace", ["a" * 9999, "a", "b" * 9999]),
        (".replaceAll", ["a" * 9999, "", "b" * 9999]),
        ("String.format", ["%2000000000s", "a"]),
        ("array_join", [["a"] * 9999, "b" * 9999]),
    ],
)
def test_results_are_bounded(name, arguments):
    assert call(name, *arguments) is None


def test_a_stream_of_hopeless_lines_gets_one_allowance_and_good_lines_still_match(monkeypatch):
    monkeypatch.setattr(regexes, "_shared_allowance", regexes._Allowance(1.0, 0.1))
    spent = []
    spend = regexes._Allowance.spend
    monkeypatch.setattr(regexes._Allowance, "spend", lambda self, taken: spent.append(spend(self, taken)))
    matches, faults = bound("regexp", VARYING, r"(a|aa)+\d+")
    for number in range(300):
        assert matches("a" * 60 + f"{number}!") is None
        assert matches(f"aaa{number}") is True
    assert len(faults) == 300
    assert len(spent) < 10


def test_the_manual_is_current():
    page = MANUAL.read_text(encoding="utf-8")
    assert page == manual.with_tables(page), "run: python -m sidecar.functions.manual docs/functions.md"
    assert all(function.summary for function in all_functions() if function.timeout is None)
    for unit in UNITS:
        assert f"| `{unit.name}` | {', '.join(f'`{word}`' for word in unit.abbreviations)} |" in page
