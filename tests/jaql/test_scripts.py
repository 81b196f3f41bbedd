import json

import pytest

from tests.support.files import query, refusal, rows

ORDERS = [
    {"id": 1, "shop": "a", "total": 30, "items": [{"sku": "x", "n": 1}, {"sku": "y", "n": 2}]},
    {"id": 2, "shop": "b", "total": 10, "items": []},
    {"id": 3, "shop": "a", "total": 20, "items": [{"sku": "x", "n": 4}], "note": "gift"},
    {"id": 4, "shop": "d", "total": 20},
]
SHOPS = [{"shop": "a", "city": "Kobe"}, {"shop": "b", "city": "Nara"}, {"shop": "c", "city": "Otsu"}]
FILES = {"orders": ORDERS, "shops": SHOPS}
VARIABLES = '$o = read(hdfs("orders")); $s = read(hdfs("shops"));\n'

SCRIPTS = {
    "$o": ORDERS,
    "$o -> filter $.total > 10 and not $.shop == 'd' -> transform $.id": [1, 3],
    "$o -> filter each e (e.shop in ['b', 'd']) -> transform each e { e.id }": [{"id": 2}, {"id": 4}],
    "$o -> filter not isnull $.note -> transform $['id']": [3],
    "$least = 25; $o -> filter $.total >= $least -> transform [$.id, $least]": [[1, 25]],
    "$s -> top 1 -> transform { $.*, city: strToUpperCase($.city), 'a b': { all: $ } }": [
        {"shop": "a", "city": "KOBE", "a b": {"all": SHOPS[0]}}
    ],
    "$s -> transform { $.*, n: 1 } -> filter $.city == 'Nara' -> transform $.n": [1],
    "$o -> transform if ($.total > 20) 'big' else if ($.total > 10) 'mid'": ["big", None, "mid", "mid"],
    "$o -> sort by [$.total desc, $.id desc] -> transform $.id": [1, 4, 3, 2],
    "$o -> sort by [$.id desc] -> sort by [$.total] -> transform $.id": [2, 4, 3, 1],
    "$o -> top 2 by [$.total] -> transform $.id": [2, 3],
    "$o -> top 2 -> filter $.total < 30 -> transform $.id": [2],
    "$o -> top 3 -> sort by [$.total] -> top 2 -> transform $.id": [2, 3],
    "$o -> expand $.items -> transform $.n": [1, 2, 4],
    "$o -> transform $.items -> expand -> filter $.n > 1": [{"sku": "y", "n": 2}, {"sku": "x", "n": 4}],
    "$o -> expand $.items[*].sku": ["x", "y", "x"],
    "$o -> expand unroll $.items -> transform [$.id, $.items.sku]": [[1, "x"], [1, "y"], [3, "x"]],
    "$o -> expand each o (o.items -> filter $.n > 1 -> transform [o.id, $.n])": [[1, 2], [3, 4]],
    "$o -> top 1 -> transform [count($.items), sum($.items[*].n), $.items[1].sku]": [[2, 3, "y"]],
    "$o -> group by $k = $.shop into [$k, count($), count($[*].note), sum($[*].total)]": [
        ["a", 2, 2, 50], ["b", 1, 1, 10], ["d", 1, 1, 20]
    ],
    "$o -> group by $k = $.shop into { $k, ids: $[*].id, first: $[0].id } -> filter count($.ids) > 1": [
        {"k": "a", "ids": [1, 3], "first": 1}
    ],
    "$s -> top 1 -> group by $.shop into $": [[SHOPS[0]]],
    "$o -> group each o by k = { o.shop, big: o.total > 20 } as g into [k.shop, k.big, count(g)] -> top 2": [
        ["a", True, 1], ["b", False, 1]
    ],
    "$o -> group into [max($[*].total), count($ -> filter $.total == 20), count(distinct($[*].shop))]": [[30, 2, 3]],
    "$o -> group by $t = $.total into { n: count($) } -> group by $n = $.n into [$n, count($)]": [[1, 2], [2, 1]],
    "$o -> group into 'one'": ["one"],
    "$o -> count(); count($s); $o -> transform $.total -> sum()": [4, 3, 80],
    "$o -> transform $.shop -> distinct()": ["a", "b", "d"],
    "join $o, $s where $o.shop == $s.shop and $o.total < 30 into [$o.id, $s.city]": [[2, "Nara"], [3, "Kobe"]],
    "join preserve $o, $s where $o.shop == $s.shop into { $o.id, shop: $s } -> filter $.id > 2": [
        {"id": 3, "shop": SHOPS[0]}, {"id": 4, "shop": None}
    ],
    "join $o, preserve $s where $o.shop == $s.shop into [$o.id, $s.shop]": [[1, "a"], [3, "a"], [2, "b"], [None, "c"]],
    "join preserve $o, preserve $s where $o.shop == $s.shop into [$o.id, $s.shop]": [
        [1, "a"], [3, "a"], [2, "b"], [None, "c"], [4, None]
    ],
    "join o in $o, s in $s, n in [1, 2] where n == o.id and o.shop == s.shop into [n, s.city]": [[1, "Kobe"], [2, "Nara"]],
    "join a in $o, b in ($o -> filter $.id > 3) where a.total == b.total into [a.id, b.id]": [[3, 4], [4, 4]],
    "[3, 1, 1 + 1,] -> sort by [$] -> transform $ * -2": [-2, -4, -6],
    "$l = [{ a: 1 }, { a: null, top: [true] }]; $l; 1 + 1; { filter: 'x' }": [
        {"a": 1}, {"a": None, "top": [True]}, 2, {"filter": "x"}
    ],
    "$o = $o -> top 1; $o = $o -> transform $.id; $o; /* no more */ quit; $s": [1],
    "[] -> count()": [0],
    "[{ t: 1 }, { t: 9 }, { t: 11 }] -> window tumbling(second, 10) timestamp by $.t -> group into count($)": [2, 1],
}  # fmt: skip


@pytest.mark.parametrize("script", SCRIPTS)
def test_script(tmp_path, script):
    assert rows(tmp_path, VARIABLES + script, files=FILES) == SCRIPTS[script]


@pytest.mark.parametrize("name", ["out/x", "x.json.gz"])
@pytest.mark.parametrize(
    "values", [[{"a": 1}, {"b": [2]}], [1, "two", {"a": 3}], [[1, 2], [3]], [[1, 2]], ["x"], []]
)
def test_what_is_written_is_read_back(tmp_path, name, values):
    assert rows(tmp_path, f'{json.dumps(values)} -> write(hdfs("{name}")); read(hdfs("{name}"))') == values


def test_a_file_can_be_replaced_by_what_is_read_from_it_unless_lines_would_be_lost(tmp_path):
    script = 'read(hdfs("n")) -> transform $ + 1 -> write(hdfs("n"))'
    assert rows(tmp_path, script, files={"n": "1\n2\n"}) == []
    assert (tmp_path / "n").read_text() == "2\n3\n"
    assert "n:3: not JSON" in query(tmp_path, script, files={"n": "1\n2\n{\n"}).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("n", "1\n2\n{\n")]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("$o -> filtre $.a", 'line 2, column 7: unexpected "filtre"; did you mean "filter"?'),
        ("$oo -> top 1", '"$oo" is not defined here; did you mean "$o"?'),
        ("$o -> filter total > 1", "a field is written $.total"),
        ("$o -> transform { 1 }", "needs a name"),
        ("$o -> filter $.id in $s", "$s is a pipeline"),
        ("$o -> window 1 min", "needs a group stage"),
        ("$o -> window 1 min -> group into count($)", "needs the records' times"),
        ("$o -> transform median($.total)", "takes a group's values"),
        ("$unused = $o -> transform $nothing; $o", '"$nothing" is not defined'),
        ("$o -> write(hdfs('../x'))", "leads outside"),
        ("$o -> write(hdfs('x.csv'))", "JSON lines"),
        ("$o; $o -> transform nope($)", 'unknown function "nope"'),
        ("$a = 1;" + "$a = [$a, $a];" * 40, "too large"),
        ("$a = 1;" + "$a = [$a];" * 2000, "too large"),
        ("$o = join a in $o, b in $o where a.id == b.id into a;" * 20, "more than 60 stages"),
    ],
)
def test_faults_are_named_before_anything_runs(tmp_path, script, message):
    assert message in refusal(tmp_path, VARIABLES + script, files=FILES)


def test_stages_that_each_mention_the_last_twice_stay_small(tmp_path):
    assert rows(tmp_path, "[{ a: 1 }]" + " -> transform { a: $.a + $.a }" * 50) == [{"a": 2**50}]
