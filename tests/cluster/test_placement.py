import subprocess
import sys

import pytest

from sidecar.cluster.placement import Placement
from sidecar.config.cluster import Cluster
from sidecar.store.frames import StateError

HEAD = "10.0.0.1:6379"


def test_shards_spread_by_cores_and_stay_where_they_are(tmp_path):
    placement = Placement()
    placement.fit(Cluster(3, HEAD), {None: 2, "10.0.0.2": 2})
    assert sorted(placement.shards, key=str) == ["10.0.0.2", "10.0.0.2", None]
    placement.write(tmp_path / "placement.json")
    again = Placement.read(tmp_path / "placement.json")
    again.fit(Cluster(4, HEAD), {None: 2, "10.0.0.3": 8})
    assert again.shards == [*placement.shards, "10.0.0.3"]


@pytest.mark.parametrize("options", [Cluster(1, HEAD), Cluster(2)])
def test_a_shard_is_left_behind_only_after_a_clean_stop(options):
    with pytest.raises(StateError, match="shard-1 may hold records"):
        Placement([None, "10.0.0.2"], drained=False).fit(options, {None: 2})
    placement = Placement([None, "10.0.0.2"], drained=True)
    placement.fit(options, {None: 2})
    assert placement == Placement([None] * options.shards, drained=False)


@pytest.mark.parametrize("address", ["auto", "ray://head:10001", "head", ":6379"])
def test_an_address_is_a_host_and_a_port(address):
    with pytest.raises(ValueError, match="host and port"):
        Cluster(1, address)


def test_one_process_imports_no_ray():
    code = "import sys, sidecar.server.process, sidecar.pipeline.describing; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
