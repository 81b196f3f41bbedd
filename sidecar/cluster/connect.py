"""Joins a Ray cluster, or starts a private Ray that nothing outside this process can use or hear from."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from sidecar.config.cluster import Cluster

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Rows for standard output come through Ray, and must come as they are.
    "RAY_DEDUP_LOGS": "0",
    "RAY_DISABLE_WORKER_LOG_PREFIX": "1",
}
_PRIVATE = {
    # Despite its name, on any system: use loopback, and do not probe a public address to find our own.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",
}
_OBJECT_STORE = 512 << 20


@contextmanager
def ray_for(options: Cluster) -> Iterator[None]:
    """Ray reads its environment when it is imported, so enter this before any other module imports it."""
    os.environ |= _ALWAYS
    if not options.address:
        os.environ |= _PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex()}
    try:
        import ray
    except ImportError:
        raise ValueError('cluster: needs Ray; in a clone, run pip install ".[cluster]"') from None
    with ExitStack() as stack:
        try:
            if options.address:
                ray.init(options.address, logging_level=logging.ERROR)
            else:
                _start(options.shards + 1, stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-")))
        except (ray.exceptions.RayError, ConnectionError, RuntimeError) as error:
            raise ValueError(f"cluster: cannot use Ray at {options.address or 'loopback'}: {error}") from None
        stack.callback(ray.shutdown)
        yield


def _start(workers: int, folder: str) -> None:
    import ray
    from ray._private.accelerators import get_all_accelerator_resource_names
    from ray._private.node import Node

    # Even without the dashboard and usage reports, Ray's API server asks the clouds' metadata addresses where
    # it runs, and no option stops that. Finding a TPU does the same, so Ray is told there is no accelerator.
    # The autoscaler's monitor would only hold a fixed port.
    with mock.patch.object(Node, "start_api_server"), mock.patch.object(Node, "start_monitor"):
        ray.init(
            "local",
            num_cpus=workers,
            num_gpus=0,
            resources={name: 0 for name in get_all_accelerator_resource_names() if name != "GPU"},
            object_store_memory=_OBJECT_STORE,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _temp_dir=folder,
        )
