"""Rows a second through each output, from the first record sent to the last row received."""

import http.client
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from bench import programs, sinks, workloads
from bench.report import Line, Rate, compared
from bench.run import REFERENCE_RATE, Cell, Run
from bench.tally import Tail, check_count

# An output slower than the input would queue without end, so these cells send a fixed number of
# records: this many for each second asked for.
ROWS_PER_SECOND = 200_000
RELAYED_PER_SECOND = 500_000
TIMEOUT = 90
TARGET = 300_000 / REFERENCE_RATE

ROW_PER_RECORD = f"SELECT path, status, reqtime FROM {workloads.TAG}"
RUNNING_COUNT = f"SELECT path, count(*) AS bench_hits FROM {workloads.TAG} GROUP BY path"


def _drain(run: Run, server: programs.Server, received: Callable[[], int], per_second: int) -> Rate:
    load = run.traffic(workloads.MAIN).load
    program = server.program
    cpu_before, start = program.cpu_seconds(), time.perf_counter()
    load.send(server.port, load.for_records(int(per_second * run.seconds)))
    program.wait_until(lambda: received() >= load.records, TIMEOUT, step=0.02)
    rate = program.rate(load.records, time.perf_counter() - start, cpu_before)
    check_count(f"{program.name}: the number of rows", received(), load.records)
    return rate


def _config(output: dict[str, Any], sql: str = ROW_PER_RECORD) -> dict[str, Any]:
    return {"queries": {"rows": {"sql": sql}}, "outputs": {"results": output}}


def _forward(sink: sinks.Sink) -> dict[str, Any]:
    return {"type": "forward", "servers": [{"host": "127.0.0.1", "port": sink.port}]}


def _into_file(run: Run, output: dict[str, Any], name: str) -> Rate:
    folder = run.folder()
    with programs.sidecar(folder, _config(output)) as server:
        return _drain(run, server, Tail(folder / name).count_lines, ROWS_PER_SECOND)


def _over_http(run: Run, output: Callable[[str], dict[str, Any]]) -> Rate:
    with (
        sinks.serving(sinks.HttpHandler) as sink,
        programs.sidecar(run.folder(), _config(output(f"http://127.0.0.1:{sink.port}"))) as server,
    ):
        return _drain(run, server, sink.rows, ROWS_PER_SECOND)


def _over_forward(run: Run, server: programs.Server, sink: sinks.Sink, per_second: int) -> Rate:
    rate = _drain(run, server, sink.rows, per_second)
    check_count(f"{server.program.name}: the number of entries", sink.forward_entries(), rate.records)
    return rate


def file(run: Run) -> Iterator[Line]:
    ours = _into_file(run, {"type": "file", "path": programs.RESULTS}, programs.RESULTS)
    yield compared("output/file", ours, "main", run.main, TARGET)


def stdout(run: Run) -> Iterator[Line]:
    yield compared("output/stdout", _into_file(run, {"type": "stdout"}, programs.STDOUT), "main", run.main)


def forward(run: Run) -> Iterator[Line]:
    with (
        sinks.serving(sinks.ForwardHandler) as sink,
        programs.sidecar(run.folder(), _config(_forward(sink))) as server,
    ):
        ours = _over_forward(run, server, sink, ROWS_PER_SECOND)
    yield compared("output/forward", ours, "main", run.main, TARGET)


def webhook(run: Run) -> Iterator[Line]:
    ours = _over_http(run, lambda url: {"type": "http", "endpoint": url})
    yield compared("output/http", ours, "main", run.main)


def elasticsearch(run: Run) -> Iterator[Line]:
    ours = _over_http(run, lambda url: {"type": "elasticsearch", "hosts": [url], "index": "bench"})
    yield compared("output/elasticsearch", ours, "main", run.main)


def prometheus(run: Run) -> Iterator[Line]:
    port = programs.free_port()

    def scraped_hits() -> int:
        with closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as connection:
            with suppress(ConnectionRefusedError):  # the port may open with the first row
                connection.request("GET", "/metrics")
                lines = connection.getresponse().read().splitlines()
                return int(sum(float(line.split()[-1]) for line in lines if b"bench_hits{" in line))
            return 0

    with programs.sidecar(
        run.folder(), _config({"type": "prometheus", "port": port}, RUNNING_COUNT)
    ) as server:
        ours = _drain(run, server, scraped_hits, ROWS_PER_SECOND)
    yield compared("output/prometheus", ours, "main", run.main)


def relay(run: Run) -> Iterator[Line]:
    """Raw records in and out over Forward, with acks on both sides."""
    with sinks.serving(sinks.ForwardHandler) as sink:
        config = {
            "routes": [{"match": workloads.TAG, "outputs": ["results"]}],
            "outputs": {"results": _forward(sink)},
        }
        with programs.sidecar(run.folder(), config) as server:
            ours = _over_forward(run, server, sink, RELAYED_PER_SECOND)
    if not run.fluent_bit:
        yield compared("relay", ours, "main", run.main)
        return
    with (
        sinks.serving(sinks.ForwardHandler) as sink,
        programs.fluent_bit(run.fluent_bit, run.folder(), relay_to=sink.port) as server,
    ):
        theirs = _over_forward(run, server, sink, RELAYED_PER_SECOND)
    yield compared("relay", ours, "Fluent Bit", theirs, 1)


CELLS: dict[str, Cell] = {
    "output/file": file,
    "output/stdout": stdout,
    "output/forward": forward,
    "output/http": webhook,
    "output/elasticsearch": elasticsearch,
    "output/prometheus": prometheus,
    "relay": relay,
}
