"""Records a second through the socket, the queries and the result file."""

import time
from collections.abc import Iterator, Sequence

import msgpack

from bench import framing, workloads
from bench.report import Line, Rate, compared, limited
from bench.run import Cell, Run, generate
from bench.workloads import Workload

HEADLINE_TURNS = 5
TURNS = 3


def plain_loop(run: Run) -> Rate:
    """The main query as anyone would first write it, with no socket and no disk."""
    pool = generate(workloads.MAIN.shape, run.seed, workloads.MAIN.pool)
    chunk = framing.entries(pool[: workloads.CHUNK], int(time.time()))
    groups: dict[str, list[float]] = {}
    unpacker = msgpack.Unpacker()
    start, cpu_start = time.perf_counter(), time.process_time()
    while (seconds := time.perf_counter() - start) < run.seconds:
        unpacker.feed(chunk)
        for _, record in unpacker:
            reqtime = record["reqtime"]
            if (group := groups.get(record["path"])) is None:
                groups[record["path"]] = [1, reqtime, reqtime]
            else:
                group[0] += 1
                group[1] += reqtime
                if reqtime > group[2]:
                    group[2] = reqtime
    return Rate(int(sum(group[0] for group in groups.values())), seconds, time.process_time() - cpu_start)


def _median(rates: Sequence[Rate]) -> Rate:
    return sorted(rates, key=lambda rate: rate.per_second)[len(rates) // 2]


def _in_turns(run: Run, workload: Workload, turns: int) -> tuple[Rate, Rate | None]:
    """The medians of sidecar and Fluent Bit. Single runs of either differ by up to a tenth."""
    traffic, ours, theirs = run.traffic(workload), [], []
    for _ in range(turns):
        ours.append(run.sidecar_rate(workload, traffic))
        theirs += filter(None, [run.fluent_bit_rate(workload, traffic)])
    return _median(ours), _median(theirs) if theirs else None


def main(run: Run) -> Iterator[Line]:
    yield compared("main", run.main, "plain loop", plain_loop(run), 3.3)
    yield limited("main: memory", run.main.megabytes, "MB", 100)
    if run.fluent_bit:
        ours, theirs = _in_turns(run, workloads.MAIN, HEADLINE_TURNS)
        assert theirs
        yield compared(f"main: median of {HEADLINE_TURNS}", ours, "Fluent Bit", theirs, 2)


def services(run: Run) -> Iterator[Line]:
    """200 queries over 50 targets and 5,000 tags should cost a record what its own four queries cost."""
    alone = run.sidecar_rate(workloads.ONE_SERVICE, run.traffic(workloads.ONE_SERVICE))
    traffic = run.traffic(workloads.FIFTY_SERVICES)
    ours = run.sidecar_rate(workloads.FIFTY_SERVICES, traffic)
    yield compared("200-queries", ours, "one target", alone, 0.9)
    if theirs := run.fluent_bit_rate(workloads.FIFTY_SERVICES, traffic):
        yield compared("200-queries", ours, "Fluent Bit", theirs)


def _cell(
    name: str, workload: Workload, times_fluent_bit: float | None = None, share_of_main: float | None = None
) -> dict[str, Cell]:
    def measure(run: Run) -> Iterator[Line]:
        ours, theirs = _in_turns(run, workload, TURNS if times_fluent_bit and run.fluent_bit else 1)
        if share_of_main or not run.fluent_bit:
            yield compared(name, ours, "main", run.main, share_of_main)
        if theirs:
            yield compared(name, ours, "Fluent Bit", theirs, times_fluent_bit)

    return {name: measure}


CELLS: dict[str, Cell] = {
    "main": main,
    **_cell("filtered", workloads.FILTERED, times_fluent_bit=2),
    **_cell("100k-groups", workloads.MANY_GROUPS, times_fluent_bit=2),
    **_cell("gzip", workloads.GZIP, times_fluent_bit=2),
    **_cell("fluent-bit-framing", workloads.FLUENT_BIT_FRAMING, times_fluent_bit=2),
    **_cell("messages", workloads.MESSAGES, times_fluent_bit=2),
    **_cell("one-in-flight", workloads.ONE_IN_FLIGHT),
    **_cell("large-chunks", workloads.LARGE_CHUNKS),
    **_cell("small-chunks", workloads.SMALL_CHUNKS),
    **_cell("ten-queries", workloads.TEN_QUERIES, times_fluent_bit=4),
    **_cell("regexps", workloads.REGEXPS, share_of_main=0.5),
    **_cell("distinct", workloads.DISTINCT, share_of_main=0.5),
    **_cell("percentiles", workloads.PERCENTILES, share_of_main=0.5),
    **_cell("tumbling", workloads.TUMBLING, share_of_main=0.8),
    **_cell("hopping", workloads.HOPPING, share_of_main=0.5),
    "200-queries": services,
    **_cell("kubernetes", workloads.KUBERNETES, times_fluent_bit=2),
    **_cell("ltsv", workloads.LTSV, times_fluent_bit=2),
}
for kind, untidy in workloads.UNTIDY.items():
    CELLS |= _cell(f"untidy/{kind}", untidy, share_of_main=0.7)
