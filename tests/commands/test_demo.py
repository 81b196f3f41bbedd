import json
import signal
import subprocess
import sys
from subprocess import PIPE
from urllib.request import ProxyHandler, build_opener


def test_the_demo_prints_aggregates_and_stops_cleanly(tmp_path):
    command = [sys.executable, "-m", "sidecar", "demo", "--seconds", "30"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True) as demo:
        console = next(line for line in demo.stderr if line.startswith("Console: ")).split()[1]
        with build_opener(ProxyHandler({})).open(console, timeout=20) as page:
            assert b"<title>sidecar</title>" in page.read()
        line = next(line for line in demo.stdout if "data.traffic" in line)
        demo.send_signal(signal.SIGTERM)
        demo.communicate(timeout=20)  # ends only once the server has closed the pipe too
    assert json.loads(line[line.index("{") :])["requests"] > 0
    assert demo.returncode == 0
    assert not list(tmp_path.iterdir())
