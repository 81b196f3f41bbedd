from pathlib import Path

from tests.support.pipeline import sidecar

CONF = Path(__file__).parents[2] / "conf"


def test_a_tag_is_followed_to_its_outputs():
    assert sidecar("explain", CONF / "norikra.yaml", "--tag", "event.access").stdout.splitlines() == [
        "tag event.access: routes[0] (match: event.**)",
        "  -> target access",
        "    -> query status_counts",
        "      -> tag norikra.status_counts: routes[1] (match: norikra.**)",
        "        -> output fluentd",
        "    -> query failed_logins",
        "      -> target failures",
        "        -> query password_guessing",
        "          -> tag query.password_guessing: no route takes the rows, so they wait for a fetch",
    ]


def test_near_misses_are_pointed_out():
    config = CONF / "norikra.yaml"
    assert (
        'no query reads; did you mean "access"?' in sidecar("explain", config, "--tag", "event.acess").stdout
    )
    assert 'did you mean "failed_logins"?' in sidecar("explain", config, "failed_login").stderr


def test_one_query_shows_its_code():
    shown = sidecar("explain", CONF / "norikra.yaml", "status_counts").stdout
    assert "def " in shown
    assert "failed_logins" not in shown
