"""The main query, fed through Norikra's msgpack-RPC `send`."""

import http.client
import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgpack

from bench import programs, workloads
from bench.load import ACK_TIMEOUT
from bench.report import CellError, Line, compared
from bench.run import REFERENCE_RATE, Cell, Run, generate
from bench.tally import Tally

CALLERS = 4


def _call_until(deadline: float, port: int, requests: Sequence[bytes]) -> int:
    calls = 0
    with closing(http.client.HTTPConnection("127.0.0.1", port, ACK_TIMEOUT)) as connection:
        while time.perf_counter() < deadline:
            connection.request(
                "POST", "/", requests[calls % len(requests)], {"Content-Type": "application/x-msgpack"}
            )
            _, _, error, result = msgpack.unpackb(connection.getresponse().read())
            if error:
                raise CellError(f"{error}: {result}")
            calls += 1
    return calls


def send(run: Run) -> Iterator[Line]:
    pool = generate(workloads.MAIN.shape, run.seed, workloads.MAIN.pool)
    requests = [
        msgpack.packb([0, 1, "send", [workloads.TAG, chunk]])
        for chunk in itertools.batched(pool, workloads.CHUNK, strict=True)
    ]
    port = programs.free_port()
    config = workloads.MAIN.config | {"api": {"port": programs.free_port(), "rpc_port": port}}
    with programs.sidecar(run.folder(), config) as server, ThreadPoolExecutor(CALLERS) as threads:
        program = server.program
        program.await_port(port)
        cpu_before, start = program.cpu_seconds(), time.perf_counter()
        callers = [threads.submit(_call_until, start + run.seconds, port, requests) for _ in range(CALLERS)]
        count = workloads.CHUNK * sum(caller.result() for caller in callers)
        seconds = time.perf_counter() - start
        Tally(program.folder / programs.RESULTS).await_counts(program, {"n_all": count})
        ours = program.rate(count, seconds, cpu_before)
    yield compared("rpc-send", ours, "main", run.main, 800_000 / REFERENCE_RATE)


CELLS: dict[str, Cell] = {"rpc-send": send}
