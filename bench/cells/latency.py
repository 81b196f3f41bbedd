"""How long an ack takes, and how long a window's rows take to reach the file."""

import os
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from bench import framing, programs, workloads
from bench.load import Connection
from bench.report import CellError, Line, limited
from bench.run import Cell, Run
from bench.tally import ROWS_TIMEOUT, Tally

# Short windows give enough window ends for a percentile within a few seconds.
WINDOW_MS = 100
SHORT_WINDOWS = workloads.Workload(
    [
        workloads.Query(
            f"SELECT path AS k, count(*) AS n_all, {workloads.TIMES}, current_timestamp() AS ended"
            f" FROM {workloads.TAG}.win:time_batch({WINDOW_MS} msec, 0L) GROUP BY path",
            {"n_all": workloads.once},
        )
    ]
)


def _p99_ms(seconds: Sequence[float]) -> float:
    return statistics.quantiles(seconds, n=100, method="inclusive")[98] * 1000


def ack(run: Run) -> Iterator[Line]:
    """Acks and bare syncs take turns on one disk, so that both meet the same disturbances."""
    folder = run.folder()
    one_message = replace(workloads.MAIN, framing=framing.messages, pool=1, chunk=1)
    [frame] = run.traffic(one_message).load.frames
    acks, syncs = [], []
    with (
        programs.sidecar(folder, one_message.config) as server,
        closing(Connection(server.port)) as connection,
        (folder / "synced").open("ab", buffering=0) as file,
    ):
        deadline = time.perf_counter() + run.seconds
        while (start := time.perf_counter()) < deadline:
            connection.round_trip(frame)
            acked = time.perf_counter()
            file.write(frame.body)
            os.fdatasync(file)
            syncs.append(time.perf_counter() - acked)
            acks.append(acked - start)
        Tally(folder / programs.RESULTS).await_counts(server.program, {"n_all": len(acks)})
    sync = _p99_ms(syncs)
    yield limited("ack: p99", _p99_ms(acks), "ms", round(sync + 2, 2), f"one sync {sync:.2f} ms")


def _watch(tally: Tally, stop: threading.Event) -> list[float]:
    delays = []
    while not stop.wait(0.002):
        for row in tally.new_rows():
            if row["ended"] % WINDOW_MS:
                raise CellError(f"a row's time, {row['ended']}, is not a window's end")
            delays.append(time.time() - row["ended"] / 1000)
    return delays


def window_end(run: Run) -> Iterator[Line]:
    rate = 0.8 * run.main.per_second
    traffic = run.traffic(SHORT_WINDOWS)
    folder = run.folder()
    tally = Tally(folder / programs.RESULTS)
    stop = threading.Event()
    with programs.sidecar(folder, SHORT_WINDOWS.config) as server, ThreadPoolExecutor(1) as threads:
        watching = threads.submit(_watch, tally, stop)
        try:
            seconds = traffic.load.send(server.port, traffic.load.for_seconds(2 * run.seconds, rate))
            server.program.wait_until(
                lambda: watching.done() or tally.totals["n_all"] >= traffic.load.records, ROWS_TIMEOUT
            )
        finally:
            stop.set()
        delays = watching.result()
        tally.check(server.program.name, traffic.expected())
    share = traffic.load.records / seconds / run.main.per_second
    yield limited("window-end: p99", _p99_ms(delays), "ms", 100, f"at {share:.0%} of main")


CELLS: dict[str, Cell] = {"ack": ack, "window-end": window_end}
