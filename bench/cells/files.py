"""`replay` and `query` on JSON lines, against DuckDB on one thread."""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from bench import programs, records, workloads
from bench.report import Line, Rate, compared
from bench.run import Cell, Run, generate
from bench.tally import Tally, check_count

START = 1_767_225_600
RECORDS_A_SECOND = 20_000
SELECT = f"SELECT path AS k, count(*) AS n_all, {workloads.TIMES}"


def write_lines(path: Path, seed: int, megabytes: float, as_events: bool) -> int:
    """Writes whole seconds of records until the file is large enough, and returns how many records."""
    lines = [msgspec.json.encode(record) for record in generate(records.access, seed, RECORDS_A_SECOND)]
    with path.open("wb") as file:
        for seconds in itertools.count():
            if file.tell() >= megabytes * 1e6:
                break
            if as_events:
                event = b'{"time":%d.%03d,"tag":"access","record":%s}\n'
                file.writelines(
                    event % (START + seconds, index * 1000 // len(lines), line)
                    for index, line in enumerate(lines)
                )
            else:
                file.writelines(line + b"\n" for line in lines)
    return seconds * len(lines)


def _duckdb_rate(sql: str, path: Path, count: int) -> Rate:
    import duckdb  # large, and no other cell needs it

    with duckdb.connect(config={"threads": 1}) as database:
        start, cpu_start = time.perf_counter(), time.process_time()
        rows = database.execute(sql, [str(path)]).fetchall()
        rate = Rate(count, time.perf_counter() - start, time.process_time() - cpu_start)
    check_count("DuckDB: n_all", sum(row[1] for row in rows), count)
    return rate


def _measure(command: str, run: Run) -> Iterator[Line]:
    folder = run.folder()
    path = folder / "access.jsonl"
    arguments: list[str | Path]
    if replaying := command == "replay":
        arguments = [programs.write_config(folder, workloads.TUMBLING.config), path]
        theirs = f"{SELECT} FROM (SELECT time, record.* FROM read_ndjson(?)) GROUP BY path, floor(time)"
    else:
        arguments = ["--root", folder, "--format", "json", f"{SELECT} FROM dfs.`{path.name}` GROUP BY path"]
        theirs = f"{SELECT} FROM read_ndjson(?) GROUP BY path"

    def ours(megabytes: float) -> Rate:
        count = write_lines(path, run.seed, megabytes, as_events=replaying)
        finished = programs.run_command(folder, command, *arguments)
        Tally(folder / programs.STDOUT).check(f"sidecar {command}", {"n_all": count})
        return Rate(count, finished.seconds, finished.cpu_seconds, finished.megabytes)

    small, large = ours(run.megabytes / 5), ours(run.megabytes)
    label = f"{command}: {run.megabytes:,} MB"
    yield compared(label, large, "DuckDB", _duckdb_rate(theirs, path, large.records), 0.5)
    growth = large.megabytes / small.megabytes
    against = f"on a fifth of the file {small.megabytes:.0f} MB"
    yield Line(
        f"{command}: memory", f"{large.megabytes:.0f} MB", against, f"{growth:.2f}", "< 1.25", growth < 1.25
    )


CELLS: dict[str, Cell] = {command: partial(_measure, command) for command in ("replay", "query")}
