"""From a config with a `cluster:` section to something that `sidecar run` can serve."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.api.host import ApiHost
from sidecar.cluster.connect import ray_for
from sidecar.config.load import LoadedConfig
from sidecar.server import systemd

if TYPE_CHECKING:
    from sidecar.cluster.driver import Driver


def launch(loaded: LoadedConfig, path: Path, resources: ExitStack) -> tuple[Driver, ApiHost]:
    """Ray lasts until `resources` is closed."""
    assert loaded.config.cluster
    if systemd.inherited_sockets():
        raise ValueError("shards open their own ports, so a cluster cannot use systemd's socket unit")
    resources.enter_context(ray_for(loaded.config.cluster))
    from sidecar.cluster.backend import ClusterBackend
    from sidecar.cluster.driver import Driver

    driver = Driver(loaded, path)
    return driver, ApiHost(lambda: ClusterBackend(driver))
