"""A real OpenSearch on loopback, found through OPENSEARCH_HOME or PATH."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.support.server import free_port, wait_until

_JVM_OPTIONS = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def _find_home():
    if home := os.environ.get("OPENSEARCH_HOME"):
        return Path(home)
    for directory in os.get_exec_path():
        if (program := shutil.which("opensearch", path=directory)) and (
            (home := Path(program).resolve().parents[1]) / "modules"
        ).is_dir():
            return home
    message = 'OpenSearch is not installed: export OPENSEARCH_HOME="$(.ci/install-opensearch)"'
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


class OpenSearch:
    def __init__(self):
        self._home = _find_home()
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._process = None

    def __enter__(self):
        # pytest's own folders are closed to other users.
        self._folder = Path(tempfile.mkdtemp(prefix="opensearch-"))
        config = shutil.copytree(self._home / "config", self._folder / "config")
        lines = (config / "jvm.options").read_text().splitlines()
        kept = [line for line in lines if "gc" not in line.lower() and "PreTouch" not in line]
        (config / "jvm.options").write_text("\n".join(kept))
        self._user = {}
        if os.getuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in [self._folder, *self._folder.rglob("*")]:
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self._port,
            "transport.port": 0,
            "http.max_content_length": "1mb",
            "path.data": self._folder / "data",
            "path.logs": self._folder / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_PATH_CONF": self._folder / "config",
            "OPENSEARCH_TMPDIR": self._folder,
            "OPENSEARCH_JAVA_HOME": Path(shutil.which("java")).resolve().parents[1],
            "OPENSEARCH_JAVA_OPTS": _JVM_OPTIONS,
        }
        command = [self._home / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
        log_path = self._folder / "console.log"
        with log_path.open("w") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=environment, stdout=log, stderr=log, **self._user
            )

        def is_ready():
            assert self._process.poll() is None, log_path.read_text()
            try:
                return self.call("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s")
            except OSError:
                return False

        wait_until(is_ready, timeout=180, describe=log_path.read_text)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def call(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}, method=method
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)

    def hits(self, index):
        """Up to 10,000 documents; none if the index is missing or not ready."""
        try:
            self.call("POST", f"/{index}/_refresh")
            return self.call("GET", f"/{index}/_search?size=10000")["hits"]["hits"]
        except urllib.error.HTTPError as error:
            if error.code not in (404, 503):
                raise
            return []

    def documents(self, index):
        return [hit["_source"] for hit in self.hits(index)]
