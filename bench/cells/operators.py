"""Each family of EPL operators with a small and a large window, on the engine alone.

Every query's `held` column must come out as the window's size, which shows that the window is full.
"""

import itertools
import multiprocessing
import os
import random
import time
from collections.abc import Iterator
from functools import partial

from bench import framing, programs, records
from bench.report import CellError, Line, Rate, compared
from bench.run import REFERENCE_RATE, Cell, Run
from bench.tally import check_count

SIZES = (10_000, 1_000_000)
BATCH = 1000  # records in each millisecond of the simulated clock
START = 1_767_225_600_000
TIMEOUT = 60
MEMORY = 8 * 2**30  # the largest windows need more than a query gets by default

_COUNT = "SELECT count(*) AS held, avg(reqtime) AS mean FROM "
FAMILIES = {
    "time": _COUNT + "a.win:time({span} msec)",
    "length": _COUNT + "a.win:length({size})",
    "ext_timed": _COUNT + "a.win:ext_timed(ts, {span} msec)",
    "unique": _COUNT + "a.std:unique(slot)",
    "groupwin": _COUNT + "a.std:groupwin(path).win:length({size_per_path})",
    "sort": _COUNT + "a.ext:sort({size}, reqtime desc)",
    "rank": _COUNT + "a.ext:rank(slot, {size}, reqtime desc)",
    "intersection": _COUNT + "a.win:time({span} msec).std:unique(id)",
    "snapshot": _COUNT + "a.win:length({size}) OUTPUT SNAPSHOT EVERY 1 msec",
    "min-max": "SELECT count(*) AS held, min(reqtime) AS low, max(reqtime) AS high FROM a.win:length({size})",
    "median": "SELECT count(*) AS held, median(reqtime) AS middle FROM a.win:length({size})",
    "distinct": "SELECT count(DISTINCT id) AS held FROM a.win:length({size})",
    "prev": "SELECT id - prev({size} - 1, id) + 1 AS held FROM a.win:length({size})",
    "join": "SELECT x.id - y.id AS held FROM a.win:length({size}) AS x, b.win:length({size}) AS y"
    " WHERE x.earlier = y.id",
    "subquery": "SELECT x.id - (SELECT y.id FROM b.win:length({size}) AS y WHERE y.id = x.earlier) AS held"
    " FROM a AS x",
    "pattern": "SELECT y.id - x.id AS held FROM pattern [every x=a -> y=a(earlier = x.id)]",
    "match_recognize": "SELECT * FROM a MATCH_RECOGNIZE (PARTITION BY slot MEASURES y.id - x.id AS held"
    " AFTER MATCH SKIP TO NEXT ROW PATTERN (x y) DEFINE y AS y.id > x.id)",
}


def _batches(size: int, seed: int) -> Iterator[tuple[int, bytes]]:
    rng = random.Random(seed)
    for tick in itertools.count():
        now = START + tick
        batch = [
            {
                "id": serial,
                "earlier": serial - size,
                "slot": serial % size,
                "ts": now,
                "path": records.PATHS[serial % len(records.PATHS)],
                "reqtime": rng.random(),
            }
            for serial in range(tick * BATCH, (tick + 1) * BATCH)
        ]
        yield now, framing.entries(batch, now // 1000)


def engine_rate(template: str, size: int, seed: int, seconds: float) -> Rate:
    """Fills the window, then times decoding, feeding and timers."""
    # Only the child process needs the engine.
    from sidecar.engine.engine import Engine
    from sidecar.language.plan import Settings
    from sidecar.language.planner import plan_query
    from sidecar.records.chunk import Chunk
    from sidecar.records.decode import BatchDecoder
    from sidecar.server.process import tune_process

    tune_process()
    sql = template.format(size=size, span=size // BATCH, size_per_path=size // len(records.PATHS))
    plan = plan_query(sql, "epl", Settings(memory=MEMORY))
    engine = Engine()
    engine.apply({"q": plan}, {}, START)
    decoders = {
        target: BatchDecoder(projection, None) for target in "ab" if (projection := engine.projection(target))
    }

    def step(now: int, packed: bytes) -> list[records.Record]:
        emissions = list(engine.advance(now))
        for target, decoder in decoders.items():
            emissions += engine.feed(
                target, decoder.decode(Chunk.of_entries(target, packed, BATCH), now), now
            )
        return emissions[-1].rows if emissions else []

    batches = _batches(size, seed)
    for batch in itertools.islice(batches, size // BATCH):
        step(*batch)
    fed, wall, cpu = 0, 0.0, 0.0
    # Part of the window must turn over, or one collection or resize would decide the figure.
    while wall < seconds or fed < size // 4:
        batch = next(batches)
        start, cpu_start = time.perf_counter(), time.process_time()
        rows = step(*batch)
        wall += time.perf_counter() - start
        cpu += time.process_time() - cpu_start
        fed += BATCH * len(decoders)
        check_count("the last row's `held`", (rows[-1]["held"] or 0) if rows else 0, size)
    return Rate(fed, wall, cpu, programs.peak_megabytes(os.getpid()))


def _measure(name: str, run: Run) -> Iterator[Line]:
    for size in SIZES:
        # A fresh process gives its own memory figure, and can be stopped if an operator is very slow.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            result = pool.apply_async(engine_rate, (FAMILIES[name], size, run.seed, run.seconds / 4))
            try:
                ours = result.get(TIMEOUT + run.seconds)
            except multiprocessing.TimeoutError:
                raise CellError(f"a window of {size:,} took over {TIMEOUT} s") from None
        yield compared(f"epl/{name}: {size:,}", ours, "main", run.main, 250_000 / REFERENCE_RATE)


CELLS: dict[str, Cell] = {f"epl/{name}": partial(_measure, name) for name in FAMILIES}
