import itertools
import random
import re

import pytest

from sidecar.routing.patterns import TagPattern

# What fluentd 1.19's own matcher answers.
MATCHES = [
    ("a.*", "a.b", "a a.b.c ab"),
    ("a*", "a ab", "a.b b"),
    ("a.**", "a a.b a.b.c", "ab b.a"),
    ("**", "a a.b.c", ""),
    ("**.a", "a b.a b.c.a", "ba a.b"),
    ("a.**.b", "a.b a.x.b a.x.y.b", "a.xb ab a.b.c"),
    ("a.{b.**,c}", "a.b a.b.x a.c", "a.c.x a.d"),
    ("{a,b.{c,d}}.x", "a.x b.c.x b.d.x", "b.x"),
    ("a.{b,**}", "a.b a.c.d", "a"),
    ("a b.*", "a b.c", "b a.c"),
    (r"a\*", "a*", "ab"),
    ("a+b", "a+b", "aab"),
    (r"/(?!a\.)(?<rest>.*)/", "b.c ab", "a.b"),
    ("/a/ b", "a b", "ab"),
]


@pytest.mark.parametrize(("pattern", "matching", "others"), MATCHES)
def test_matches_as_fluentd_does(pattern, matching, others):
    tags = matching.split() + others.split()
    assert list(filter(TagPattern(pattern).matches, tags)) == matching.split()


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (" ", "empty"),
        ("a.{b, c}", "closing"),
        ("a,b", "spaces separate"),
        ("app.", '"app.**"'),
        ("/a(/", "not a regular expression"),
        ("/a b/", "closing /"),
        ("{a,b}" * 40, "more than 1024"),
    ],
)
def test_malformed_patterns_are_refused(pattern, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        TagPattern(pattern)


@pytest.mark.parametrize(
    ("earlier", "pattern", "takers"),
    [
        (["**"], "/a.*/", [0]),
        (["x", "a.**"], "a.b.*", [1]),
        (["a.b", "a.c"], "a.{b,c}", [0, 1]),
        (["a", "a.*.**"], "a.**", [0, 1]),
        (["a.*"], "a.**", []),
        (["a", "a.*", "a.*.*"], "a.**", []),
        (["/[^x]+/"], "a.*", []),
    ],
)
def test_hidden_patterns(earlier, pattern, takers):
    assert TagPattern(pattern).hidden_by(list(map(TagPattern, earlier))) == takers


def test_a_pattern_is_hidden_exactly_when_no_tag_gets_past():
    rng = random.Random(5)
    tags = [".".join(parts) for size in range(1, 6) for parts in itertools.product("abz", repeat=size)]

    def pattern():
        return TagPattern(".".join(rng.choices(["a", "b", "*", "**", "{a,b}"], k=rng.randint(1, 2))))

    for _ in range(300):
        *earlier, last = (pattern() for _ in range(4))
        gets_past = any(last.matches(tag) and not any(p.matches(tag) for p in earlier) for tag in tags)
        assert gets_past != bool(last.hidden_by(earlier)), [p.text for p in (*earlier, last)]
