import pytest

from sidecar import counters
from sidecar.config.schema import Route
from sidecar.routing.fields import field_filter
from sidecar.routing.router import Router


@pytest.mark.parametrize(
    ("tag", "target"),
    [
        ("app.access", "app_access"),
        ("a-b", "a_b"),
        ("3f2a", "Fluentd3f2a"),
        ("a.", "a_Generated"),
        ("", "FluentdGenerated"),
    ],
)
def test_a_tag_without_a_route_is_escaped_as_the_norikra_plugin_does(tag, target):
    assert Router([], 10).destination(tag).targets == (target,)


def test_the_first_match_names_the_target():
    routes = [
        Route(match="event.db", target="slow_log"),
        Route(match="event.**", remove_tag_prefix="event", target="${tag}"),
        Route(match="k8s.**", target="${tag[-1]}_${tag[1]}"),
        Route(match="**", outputs=("archive",)),
    ]
    tags = ["event.db", "event.www.jp", "k8s.prod.cart", "other"]
    targets = [Router(routes, 10).destination(tag).targets for tag in tags]
    assert targets == [("slow_log",), ("www_jp",), ("cart_prod",), ()]


def test_records_name_their_targets():
    destination = Router([Route(match="a", target="${record.pod.app}")], 10).destination("a")
    records = [{"pod": {"app": "my-cart"}}, {"pod.app": 7}, {"pod": {}}, {"pod": {"app": None}}]
    assert destination.targets_of("a", records) == ["my_cart", "Fluentd7", None, None]


def test_routing_stays_right_past_the_limit_on_tags():
    router = Router([], 100)
    assert [router.destination(f"t.{n}").targets for n in range(250)] == [(f"t_{n}",) for n in range(250)]
    assert counters.totals["tag_memo_overflows"] == {(): 2}


def test_exclude_beats_include():
    keep = field_filter(["user*", "a.b"], ["*_token"])
    assert list(filter(keep, ["user", "user_id", "user_token", "a.b", "axb", "path"])) == [
        "user",
        "user_id",
        "a.b",
    ]
