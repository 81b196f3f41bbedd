"""A shard against the single process, what it costs the merger, and how far that projects."""

import fcntl
import os
import socket
import struct
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from bench import programs, workloads
from bench.report import CellError, Line, Rate
from bench.run import Cell, Run, Traffic
from bench.tally import Tally
from bench.workloads import Workload

AT_LEAST = 0.85
AIM = 50_000_000
_FLOCK = struct.Struct("hhqqi")


def free_ports(count: int) -> int:
    """The first of that many in a row."""
    for _ in range(100):
        with suppress(OSError, OverflowError), ExitStack() as held:
            first = programs.free_port()
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first
    raise CellError(f"found no {count} free ports in a row")


def process_of(state: Path) -> int:
    """The process that holds a state directory, or 0."""
    with (state / "lock").open() as lock:
        found = fcntl.fcntl(lock, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    return int(_FLOCK.unpack(found)[-1])


@dataclass(frozen=True)
class Measured:
    shards: list[Rate]
    merger_cpu: float

    @property
    def merger_share(self) -> float:
        """Of one core, for each shard. It includes what the merger spends however many there are."""
        return self.merger_cpu / sum(shard.seconds for shard in self.shards)


def measure(run: Run, workload: Workload, traffic: Traffic, count: int) -> Measured:
    """CPU time is that of each actor's whole process, Ray's threads too, until the last window is written."""
    folder, port, loads = run.folder(), free_ports(count), [traffic.unsent() for _ in range(count)]
    config = {"cluster": {"shards": count}, "inputs": [{"port": port}], **workload.config}
    command = [programs.SIDECAR, "run", programs.write_config(folder, config)]
    with programs.Program("sidecar", command, folder) as program:
        if not program.wait_until(lambda: "ready;" in (folder / "stderr.log").read_text(), 90):
            raise CellError("the cluster did not start")
        time.sleep(1)  # for Ray to finish starting
        names = [*(f"shard-{index}" for index in range(count)), "merger"]
        pids = [process_of(folder / "state" / name) for name in names]
        before = list(map(programs.cpu_seconds, pids))

        def send(index: int) -> float:
            load = loads[index].load
            # The merger's share is small, and the kernel counts it in ticks of 10 ms.
            return load.send(port + index, load.for_seconds(3 * run.seconds))

        with ThreadPoolExecutor(count) as pool:
            seconds = list(pool.map(send, range(count)))
        expected = sum((each.expected() for each in loads), Counter[str]())
        Tally(folder / programs.RESULTS, workload.event_time).await_counts(program, expected)
        cpu = [programs.cpu_seconds(pid) - start for pid, start in zip(pids, before, strict=True)]
        peaks = map(programs.peak_megabytes, pids)
        rates = list(map(Rate, (each.load.records for each in loads), seconds, cpu, peaks, strict=False))
    return Measured(rates, cpu[-1])


def _against(label: str, shard: Rate, alone: Rate, at_least: float | None) -> Line:
    ratio = shard.per_cpu_second / alone.per_cpu_second
    target, met = (f">= {at_least:.2f}", ratio >= at_least) if at_least else ("", None)
    return Line(label, str(shard), f"one process {alone}", f"({ratio:.2f})", target, met)


def _projection(label: str, share: float, shard: Rate, aim: int | None) -> Iterator[Line]:
    """The merger is one core, and each shard has a core of its own."""
    yield Line(f"{label}: merger", f"{share:.2%} of a core", "for each shard")
    shards = int(1 / max(share, 1e-4))
    rate = shards * shard.per_cpu_second
    target, met = (f">= {aim / 1e6:.0f} M", rate >= aim) if aim else ("", None)
    yield Line(f"{label}: projection", f"{rate / 1e6:,.1f} M a second", f"{shards} shards", "", target, met)


def _cell(name: str, workload: Workload, several: int = 0) -> dict[str, Cell]:
    label = f"cluster/{name}"

    def cell(run: Run) -> Iterator[Line]:
        traffic = run.traffic(workload)
        alone, one = run.sidecar_rate(workload, traffic), measure(run, workload, traffic, 1)
        yield _against(label, one.shards[0], alone, AT_LEAST)
        share = one.merger_share
        if several:
            # These share the machine's cores, but a shard's partials are as large at any rate.
            many = measure(run, workload, traffic, several)
            for index, shard in enumerate(many.shards):
                yield _against(f"{label}: shard {index + 1} of {several}", shard, alone, None)
            share = many.merger_share
        yield from _projection(label, share, one.shards[0], AIM if several else None)

    return {label: cell}


CELLS: dict[str, Cell] = {
    **_cell("main", workloads.MAIN, several=3),
    **_cell("tumbling", workloads.TUMBLING),
    **_cell("100k-groups", workloads.MANY_GROUPS),
    **_cell("distinct", workloads.DISTINCT),
    **_cell("percentiles", workloads.PERCENTILES),
}
