"""Runs a server under steady load, and checks that its memory and disk stay flat and its counts exact.

python -m bench.soak [--minutes 10] [--rate 100000]
"""

import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

from bench import framing, programs, records
from bench.load import Load

QUERIES = {
    "arrival": {
        "sql": "SELECT path, count(*) AS n, avg(reqtime) FROM www.win:time_batch(1 sec) GROUP BY path"
    },
    "event": {
        "sql": "SELECT vhost, percentile(reqtime, 95) FROM www GROUP BY vhost, TumblingWindow(second, 5)",
        "retention": "1 min",
    },
    "sliding": {"sql": "SELECT count(*) FROM www(status >= 500).win:time(10 sec) OUTPUT LAST EVERY 1 sec"},
}
STEPS = 10
ALLOWED_GROWTH = 1.15


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def disk_megabytes(folder: Path) -> float:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


def counted(folder: Path) -> int:
    lines = (line.split("\t") for line in (folder / programs.RESULTS).read_text().split("\n")[:-1])
    return sum(json.loads(record)["n"] for _, tag, record in lines if tag == "query.arrival")


@click.command()
@click.option("--minutes", default=10.0, show_default=True)
@click.option("--rate", default=100_000, show_default=True, help="Records a second.")
def main(minutes: float, rate: int) -> None:
    second = int(time.time())
    frames = [
        framing.packed("www", records.generate(records.access, seed, 2000), second) for seed in range(8)
    ]
    load = Load(frames, stamped=second)
    peaks = []
    with tempfile.TemporaryDirectory() as name, programs.sidecar(Path(name), {"queries": QUERIES}) as server:
        folder, pid, start = Path(name), server.program.process.pid, time.monotonic()
        print("minute  least memory MB  peak memory MB  peak state MB")
        for step in range(1, STEPS + 1):
            memory, disk = [], []
            while time.monotonic() - start < 60 * minutes * step / STEPS:
                load.send(server.port, load.for_seconds(1, rate))
                memory.append(resident_megabytes(pid))
                disk.append(disk_megabytes(folder / "state"))
            peaks.append((max(memory), max(disk)))
            minute = minutes * step / STEPS
            print(f"{minute:6.1f}  {min(memory):15.1f}  {max(memory):14.1f}  {max(disk):13.1f}", flush=True)
        exact = server.program.wait_until(lambda: counted(folder) == load.records, 10, step=0.5)
        print(f"sent {load.records:,} records, counted {counted(folder):,}")
    early, late = peaks[: STEPS // 2], peaks[STEPS // 2 :]
    flat = all(max(p[i] for p in late) <= ALLOWED_GROWTH * max(p[i] for p in early) for i in (0, 1))
    print("memory and disk are flat" if flat else "memory or disk grew")
    sys.exit(0 if exact and flat else 1)


if __name__ == "__main__":
    main()
