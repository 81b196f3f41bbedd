"""What an idle server costs, and how soon each command is ready."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from bench import programs, workloads
from bench.load import Connection
from bench.report import Line, limited
from bench.run import Cell, Run


def idle(run: Run) -> Iterator[Line]:
    [frame] = run.traffic(replace(workloads.MAIN, pool=1, chunk=1)).load.frames
    with (
        programs.sidecar(run.folder(), workloads.MAIN.config) as server,
        closing(Connection(server.port)) as connection,
    ):
        program = server.program
        connection.round_trip(frame)
        yield limited("idle: start to first ack", time.perf_counter() - program.started, "s", 1)
        cpu_before = program.cpu_seconds()
        time.sleep(run.seconds)
        yield limited("idle: CPU", 100 * (program.cpu_seconds() - cpu_before) / run.seconds, "%", 1)
        yield limited("idle: memory", program.peak_megabytes(), "MB", 60)


def start_up(run: Run) -> Iterator[Line]:
    folder = run.folder()
    config = programs.write_config(folder, workloads.MAIN.config)
    events = folder / "events.jsonl"
    events.write_text('{"time": 1767225600, "tag": "access", "record": {"path": "/", "reqtime": 0.1}}\n')
    for name, *arguments in ("check", config), ("replay", config, events):
        seconds = statistics.median(programs.run_command(folder, name, *arguments).seconds for _ in range(5))
        yield limited(f"start-up: {name}", seconds, "s", 0.4)


CELLS: dict[str, Cell] = {"idle": idle, "start-up": start_up}
