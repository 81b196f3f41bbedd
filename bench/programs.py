"""Starts sidecar and Fluent Bit, and reads their CPU time and memory."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bench.report import CellError, Rate

SIDECAR = Path(sys.executable).with_name("sidecar")
RESULTS = "results.log"
STDOUT = "stdout.log"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, after_name[11:15])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    """Zero once the process has ended. (`getrusage` would report a peak inherited from the benchmark.)"""
    _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) * 1024 / 1e6 if found else 0


class Program:
    """A child process whose standard output and log are files in `folder`."""

    def __init__(self, name: str, command: Sequence[str | Path], folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.started = time.perf_counter()
        with (folder / STDOUT).open("wb") as stdout, (folder / "stderr.log").open("wb") as stderr:
            self.process = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr)

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)

    def peak_megabytes(self) -> float:
        return peak_megabytes(self.process.pid)

    def wait_until(self, done: Callable[[], bool], seconds: float, step: float = 0.005) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if self.process.poll() is not None:
                raise CellError(f"{self.name} exited with {self.process.returncode}")
            if time.monotonic() > deadline:
                return False
            time.sleep(step)
        return True

    def await_port(self, port: int) -> None:
        if not self.wait_until(lambda: _listening(port), 30):
            raise CellError(f"{self.name} did not open port {port}")

    def rate(self, records: int, seconds: float, cpu_before: float) -> Rate:
        return Rate(records, seconds, self.cpu_seconds() - cpu_before, self.peak_megabytes())

    def __enter__(self) -> Program:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        if error:
            for line in (self.folder / "stderr.log").read_text(errors="replace").splitlines()[-6:]:
                error.add_note(f"{self.name}: {line}")


@dataclass(frozen=True)
class Server:
    program: Program
    port: int


@contextmanager
def _serving(name: str, command: Sequence[str | Path], folder: Path, port: int) -> Iterator[Server]:
    with Program(name, command, folder) as program:
        program.await_port(port)
        yield Server(program, port)


def write_config(folder: Path, config: Mapping[str, Any]) -> Path:
    """Default settings, with every query's rows going to the output `results`: a file unless given."""
    path = folder / "sidecar.yaml"
    routes = [*config.get("routes", []), {"match": "query.**", "outputs": ["results"]}]
    outputs = {"results": {"type": "file", "path": RESULTS}}
    path.write_text(yaml.safe_dump({"outputs": outputs, **config, "routes": routes}))
    return path


@contextmanager
def sidecar(folder: Path, config: Mapping[str, Any]) -> Iterator[Server]:
    port = free_port()
    path = write_config(folder, {"inputs": [{"type": "forward", "port": port}], **config})
    with _serving("sidecar", [SIDECAR, "run", path], folder, port) as server:
        yield server


def _section(title: str, settings: Mapping[str, object]) -> str:
    return f"[{title}]\n" + "".join(f"    {key} {value}\n" for key, value in settings.items())


@contextmanager
def fluent_bit(
    binary: Path, folder: Path, queries: Sequence[str] = (), relay_to: int | None = None
) -> Iterator[Server]:
    """Runs `queries` into the result file, or relays to a port. Its buffers stay in memory."""
    port = free_port()
    service: dict[str, object] = {"flush": 0.1, "grace": 1, "log_level": "warn"}
    source = {"name": "forward", "listen": "127.0.0.1", "port": port}
    output: dict[str, object]
    if relay_to:
        output = {"name": "forward", "host": "127.0.0.1", "port": relay_to, "require_ack_response": "on"}
    else:
        service["streams_file"] = "streams.conf"
        source["routable"] = "off"  # drops each chunk once the queries have seen it, which is its fastest way
        output = {"name": "file", "path": folder, "file": RESULTS, "format": "plain"}
        tasks = (
            _section("STREAM_TASK", {"name": f"q{i}", "exec": f"CREATE STREAM q{i} AS {sql};"})
            for i, sql in enumerate(queries)
        )
        (folder / "streams.conf").write_text("".join(tasks))
    path = folder / "fluent-bit.conf"
    path.write_text(
        _section("SERVICE", service) + _section("INPUT", source) + _section("OUTPUT", output | {"match": "*"})
    )
    with _serving("Fluent Bit", [binary, "-q", "-c", path], folder, port) as server:
        yield server


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    megabytes: float


def run_command(folder: Path, *arguments: str | Path) -> Finished:
    """Runs one `sidecar` command to its end."""
    peak = 0.0
    with Program(f"sidecar {arguments[0]}", [SIDECAR, *arguments], folder) as program:
        # WNOWAIT leaves the ended process in /proc, where its CPU time can still be read.
        while not os.waitid(os.P_PID, program.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            peak = max(peak, program.peak_megabytes())
            time.sleep(0.005)
        finished = Finished(time.perf_counter() - program.started, program.cpu_seconds(), peak)
        if status := program.process.wait():
            raise CellError(f"{program.name} exited with {status}")
    return finished
