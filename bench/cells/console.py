"""The main query, with the API on and a console open at its busiest page."""

import http.client
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event

from bench import programs, workloads
from bench.load import ACK_TIMEOUT
from bench.report import CellError, Line, compared
from bench.run import Cell, Run


def _watch(port: int, done: Event) -> int:
    """Asks what a query's page asks, as often. Returns how many answers came."""
    answers = 0
    while not done.wait(1 if answers else 0.05):
        connection = http.client.HTTPConnection("127.0.0.1", port, ACK_TIMEOUT)
        with suppress(ConnectionError), closing(connection):  # the server is starting or stopping
            for path in "/v1/overview", f"/v1/query?name=q0&after={int(time.time() - 2) * 1000}":
                connection.request("GET", path)
                response = connection.getresponse()
                answers += bool(response.read()) and response.status == 200
    return answers


def open_console(run: Run) -> Iterator[Line]:
    api, done = {"port": programs.free_port(), "rpc_port": programs.free_port()}, Event()
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(_watch, api["port"], done)
        try:
            ours = run.sidecar_rate(workloads.MAIN, run.traffic(workloads.MAIN), api=api)
        finally:
            done.set()
    if not watching.result():
        raise CellError("the console never answered")
    yield compared("console", ours, "main", run.main, 0.97)


CELLS: dict[str, Cell] = {"console": open_console}
