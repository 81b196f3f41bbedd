import pytest

from sidecar.language.errors import QueryError
from sidecar.language.planner import plan_query

RECOGNIZE = "SELECT * FROM t MATCH_RECOGNIZE (MEASURES"


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("SELECT a\nFROM t.»win:time_bach(1 min)", 'did you mean "win:time_batch"?'),
        ("SELECT a FROM t »WHER a > 1", 'did you mean "WHERE"?'),
        ("SELECT »cuont(*) FROM t", 'did you mean "count"?'),
        ("SELECT a FROM t WHERE »sum(a) > 1", "cannot stand in WHERE"),
        ("SELECT a FROM t.win:time(»0 sec)", "at least 1 msec"),
        ("SELECT a FROM »t, u.win:length(1)", "needs a window"),
        ("SELECT (SELECT a FROM »u) FROM t", "a subquery needs a window"),
        ("SELECT a FROM t.»stat:uni(a)", "stat:uni is not supported"),
        ("»INSERT INTO u SELECT a FROM t", "LOOPBACK"),
        ("»CREATE WINDOW w.win:keepall() AS t", "only SELECT"),
        ("»@Hint('x') SELECT a FROM t", "annotations"),
        ("SELECT a.anyOf(x =»> x > 1) FROM t", "lambdas"),
        ("SELECT a FROM t OUTPUT »WHEN count_insert > 1", "OUTPUT WHEN"),
        ("SELECT a FROM t OUTPUT AT »(61, *, *, *, *)", "the minutes run from 0 to 59"),
        ("SELECT 1 FROM pattern [timer:at»(0, 0, 30, 2, *)]", "such a day"),
        ("SELECT 1 FROM pattern [timer:at»(0, 0, 15 weekday, *, *)]", "not supported"),
        ("SELECT 1 FROM pattern [»timer:schedule('R/PT1M')]", "timer:schedule is not supported"),
        ("SELECT 1 FROM pattern [a=t WHERE »timer:withn(1 sec)]", 'did you mean "timer:within"?'),
        ("SELECT 1 FROM pattern [every »not t]", "true before any event"),
        ("SELECT 1 FROM pattern [every timer:interval(»0)]", "at least 1 msec"),
        ("SELECT 1 FROM pattern [[1:3] »a=t]", "needs UNTIL"),
        ("SELECT 1 FROM pattern [a=t -> »a=u]", "two targets"),
        ("SELECT 1 FROM pattern [a=t(v = »b.v) -> b=t]", '"b" is not known yet'),
        ("SELECT »v FROM pattern [a=t]", "a.v"),
        ("SELECT »a.v FROM pattern [[2] a=t]", "a[0].v"),
        ("SELECT 1 FROM pattern [a=t(v = (»SELECT max(v) FROM u))]", "put it in WHERE"),
        (f"{RECOGNIZE} A.v AS v PATTERN (A) DEFINE »B AS true)", "not in the PATTERN"),
        (f"{RECOGNIZE} »count(*) AS n PATTERN (A+))", "count(A.id)"),
        (f"{RECOGNIZE} A.v AS v PATTERN (A+) DEFINE A AS »sum(A.v) < 9)", "cannot stand in DEFINE"),
        (f"{RECOGNIZE} A.v AS v PATTERN ((»A{{999}}){{999}}))", "more than 1,000"),
        (f"{RECOGNIZE} A.v AS peak PATTERN (A)) WHERE »peek > 1", 'did you mean "peak"?'),
    ],
)
def test_a_fault_is_named_at_its_place(marked, message):
    with pytest.raises(QueryError) as caught:
        plan_query(marked.replace("»", ""))
    before = marked.partition("»")[0].split("\n")
    assert message in caught.value.message
    assert (caught.value.line, caught.value.column) == (len(before), len(before[-1]) + 1)


def test_a_short_query_that_would_expand_without_end_is_refused():
    with pytest.raises(QueryError, match="parts"):
        plan_query("SELECT " + "(" * 18 + "a" + " > ANY (1, 2, 3))" * 18 + " FROM t")
