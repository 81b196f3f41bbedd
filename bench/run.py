"""One run of the matrix: its options, its data, and the measurement that most cells share."""

import functools
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from bench import programs, records, workloads
from bench.load import Load
from bench.report import Line, Rate
from bench.tally import Tally
from bench.workloads import Workload

type Cell = Callable[[Run], Iterator[Line]]

# Some targets are rates on a machine where the main cell gives this many records a second.
REFERENCE_RATE = 1_700_000

generate = functools.lru_cache(maxsize=2)(records.generate)


@dataclass
class Traffic:
    """A workload's frames, and what each adds to the count columns."""

    load: Load
    adds: list[dict[str, int]]

    @classmethod
    def of(cls, workload: Workload, seed: int) -> Traffic:
        second = int(time.time())
        pool = generate(workload.shape, seed, workload.pool)
        chunks = list(itertools.batched(pool, workload.chunk, strict=True))
        frames = [workload.framing(workloads.TAG, chunk, second) for chunk in chunks]

        @functools.cache
        def total(adds: Callable[[records.Record], int], index: int) -> int:
            return sum(map(adds, chunks[index]))

        tags = workload.tags or [workloads.TAG] * len(frames)
        indices = [position % len(frames) for position in range(len(tags))]
        adds = [
            {
                column: total(add, index)
                for query in workload.queries
                if tag.startswith(query.tag_prefix)
                for column, add in query.counts.items()
            }
            for tag, index in zip(tags, indices, strict=True)
        ]
        if workload.tags:
            frames = [frames[index].retagged(tag) for tag, index in zip(tags, indices, strict=True)]
        stamped = second if workload.event_time else None
        return cls(Load(frames, workload.connections, workload.in_flight, stamped), adds)

    def unsent(self) -> Traffic:
        return Traffic(replace(self.load), self.adds)

    def expected(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for times, adds in zip(self.load.sent, self.adds, strict=True):
            totals.update({column: times * count for column, count in adds.items()})
        return totals


@dataclass
class Run:
    scratch: Path
    seed: int = 1
    seconds: float = 3
    megabytes: int = 200
    fluent_bit: Path | None = None

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def traffic(self, workload: Workload) -> Traffic:
        return Traffic.of(workload, self.seed)

    @functools.cached_property
    def main(self) -> Rate:
        """The rate that other cells are held against, measured once."""
        return self.sidecar_rate(workloads.MAIN, self.traffic(workloads.MAIN))

    def sidecar_rate(self, workload: Workload, traffic: Traffic, **more_config: object) -> Rate:
        serving = programs.sidecar(self.folder(), workload.config | more_config)
        return self._rate(serving, traffic, workload.event_time)

    def fluent_bit_rate(self, workload: Workload, traffic: Traffic) -> Rate | None:
        """None without a binary, or where its SQL cannot express the queries."""
        queries = [query.fluent_bit for query in workload.queries if query.fluent_bit]
        if not self.fluent_bit or len(queries) < len(workload.queries):
            return None
        return self._rate(programs.fluent_bit(self.fluent_bit, self.folder(), queries), traffic, False)

    def _rate(
        self, serving: AbstractContextManager[programs.Server], traffic: Traffic, revisable: bool
    ) -> Rate:
        """Wall time ends at the last ack; CPU time runs on until the last window is written."""
        traffic = traffic.unsent()
        with serving as server:
            program = server.program
            cpu_before = program.cpu_seconds()
            seconds = traffic.load.send(server.port, traffic.load.for_seconds(self.seconds))
            tally = Tally(program.folder / programs.RESULTS, revisable)
            expected = traffic.expected()
            tally.await_counts(program, expected)
            rate = program.rate(traffic.load.records, seconds, cpu_before)
        tally.check(f"{program.name}, once stopped", expected)
        return rate
