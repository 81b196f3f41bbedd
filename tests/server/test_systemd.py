import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import TO_FILE, Sidecar, wait_until

UNITS = Path(__file__).parents[2] / "systemd"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def test_systemd_hears_of_readiness_life_reloads_and_stopping(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")  # an abstract address of the kernel's choosing
        manager.settimeout(20)
        env = {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode(), "WATCHDOG_USEC": "400000"}

        def news():
            while (message := manager.recv(4096).decode()) == "WATCHDOG=1":
                pass
            return message

        with Sidecar(tmp_path, TO_FILE, env=env) as server:
            assert news().startswith("READY=1\n")
            assert [manager.recv(4096) for _ in range(2)] == [b"WATCHDOG=1"] * 2
            for config in TO_FILE, {"unknown": 1}:
                server.reload(config)
                assert news().startswith("RELOADING=1\nMONOTONIC_USEC=")
                assert news().startswith("READY=1\n")
            assert server.stop() == 0
            assert news() == "STOPPING=1"


@needs("systemd-socket-activate")
def test_a_connection_made_before_the_server_started_is_served(tmp_path):
    server = Sidecar(tmp_path, TO_FILE)
    server.prefix = ["systemd-socket-activate", "--listen", f"127.0.0.1:{server.port}"]
    try:
        server.start(wait=False)
        wait_until(lambda: "Listening on" in server.log())
        server.send("raw.x", [{"n": 1}])
        assert server.reload()
        server.send("raw.x", [{"n": 2}])
        assert server.wait_for_rows(2) == [{"n": 1}, {"n": 2}]
    finally:
        server.kill()


@needs("systemd-analyze")
def test_the_units_verify_without_a_remark(tmp_path):
    units = [tmp_path / "sidecar.service", tmp_path / "sidecar.socket"]
    for unit in units:
        unit.write_text((UNITS / unit.name).read_text().replace("/opt/sidecar/bin/sidecar", sys.executable))
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "sidecar" not in result.stdout + result.stderr
