import pytest

from sidecar.config.section import Secret, Section, convert, seconds, size_in_bytes


@pytest.mark.parametrize(
    ("text", "value"),
    [(2, 2), ("1.5", 1.5), ("500ms", 0.5), ("2 Min", 120), ("1h30m", 5400), ("1 day 1 sec", 86401)],
)
def test_durations(text, value):
    assert seconds(text) == value


@pytest.mark.parametrize("text", [-1, "-1s", "", "1,5s", "1 month", "1h30", "1.2.3s", "1:30", float("nan")])
def test_bad_durations(text):
    with pytest.raises(ValueError, match=r"duration|unit of time"):
        seconds(text)


@pytest.mark.parametrize(("text", "value"), [(7, 7), ("64k", 65536), ("1.5 MiB", 1572864), ("1GB", 2**30)])
def test_sizes(text, value):
    assert size_in_bytes(text) == value


@pytest.mark.parametrize("text", [-1, "1,000", "ten", "5 x"])
def test_bad_sizes(text):
    with pytest.raises(ValueError, match="not a size"):
        size_in_bytes(text)


def test_a_secret_shows_only_when_asked():
    class Login(Section, frozen=True):
        password: Secret

    login = convert({"password": "hunter2"}, Login)
    assert "hunter2" not in f"{login} {login!r} {login.password}"
    assert login.password.reveal() == "hunter2"
