"""Fields that the plugin kept from Norikra never reach a converted query."""

import pytest

from tests.migrate.test_conversion import FETCH, conf
from tests.support.migration import Migration

RECORD = {"path": "/", "status": 200, "password": "p", "secret_key": "k", "user.id": 7}
EVERYTHING = {"all": (None, "SELECT * FROM www")}
STATUSES = "@type datacounter; count_key status; tag codes; aggregate all; pattern1 ok ^2"


def migrate(folder, filters, other_store=None):
    store = f"@type norikra; target_string www <default> {filters} </default>"
    if other_store:
        store = f"@type copy <store> {store} </store> <store> {other_store} </store>"
    text = f"{FETCH}<match www> {store} </match> <match out.** codes> @type stdout </match>"
    return Migration(folder, conf(text), EVERYTHING)


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ("exclude password; exclude_regexp ^secret_", "path status user.id"),
        (r"include *; exclude_regexp ^(pass|secret_).*$", "path status user.id"),
        (r"exclude_regexp word|\.id$", "path status secret_key"),
        ("include path; include_regexp ^sta", "path status"),
        ("exclude *; exclude_regexp a; include_regexp ^path$", "path"),
    ],
)
def test_regexps_choose_the_same_fields(tmp_path, filters, kept):
    rows = migrate(tmp_path, filters).replay([("www", RECORD)], 1)
    assert rows == [("out.all", {name: RECORD[name] for name in kept.split()})]


@pytest.mark.parametrize("filters", ["include path", "exclude password,secret_key,user.id"])
def test_a_counter_beside_it_gets_its_own_field_and_no_more(tmp_path, filters):
    rows = dict(migrate(tmp_path, filters, STATUSES).replay([("www", RECORD)], 60))
    assert rows["out.all"] == {"path": "/", "status": 200}
    assert rows["codes"]["ok_count"] == 1


@pytest.mark.parametrize(
    ("filters", "other_store", "reason"),
    [
        (r"exclude_regexp ^card\d{1,4}", None, "exclude_regexp cannot be written"),
        ("exclude status", STATUSES, "it excludes status"),
        ("exclude password", "@type flowcounter; count_keys *; tag codes", "needs the fields"),
        ("exclude password", "@type norikra; target_string other", "needs the fields"),
    ],
)
def test_a_filter_that_no_route_can_hold_stays_with_the_plugin(tmp_path, filters, other_store, reason):
    migration = migrate(tmp_path, filters, other_store)
    assert reason in migration.notes
    assert "api" in migration.config
    assert not any("www" in destinations for _, *destinations in migration.routes)


@pytest.mark.parametrize("filters", ["include path", "exclude_regexp ^site$"])
def test_the_field_that_names_the_target_can_be_left_out(tmp_path, filters):
    store = f"<match in> @type norikra; target_map_key site <default> {filters} </default> </match>"
    migration = Migration(tmp_path, conf(FETCH + store), EVERYTHING)
    assert migration.replay([("in", {"site": "www", "path": "/"})], 1) == [("out.all", {"path": "/"})]
