"""What is sent and what is asked: records, framing and queries, with the counts that must come out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench import framing, records
from bench.records import Record

TAG = "access"
CHUNK = 2000


@dataclass(frozen=True)
class Query:
    sql: str
    counts: Mapping[str, Callable[[Record], int]]  # each count column, and what a record adds to it
    fluent_bit: str | None = None
    tag_prefix: str = TAG  # the tags that feed it


@dataclass(frozen=True)
class Workload:
    queries: Sequence[Query]
    shape: records.Shape = records.access
    framing: framing.Framing = framing.packed
    pool: int = records.USERS  # different records, enough not to fit a CPU cache
    chunk: int = CHUNK
    connections: int = 1
    in_flight: int = 4
    event_time: bool = False
    tags: Sequence[str] = ()  # spread the chunks over these instead of TAG
    routes: Sequence[Mapping[str, Any]] = ()

    @property
    def config(self) -> dict[str, Any]:
        queries = {f"q{index}": {"sql": query.sql} for index, query in enumerate(self.queries)}
        return {"routes": list(self.routes), "queries": queries}


def once(record: Record) -> int:
    return 1


def per_second(
    name: str,
    key: str = "",
    columns: str = "",
    where: str = "",
    adds: Callable[[Record], int] = once,
    target: str = TAG,
    tag_prefix: str = TAG,
) -> Query:
    """A count in 1 s windows of arrival time, in EPL and in Fluent Bit's SQL."""
    select = ", ".join(filter(None, [key and f"{key} AS k", f"count(*) AS n_{name}", columns]))
    rest = (where and f" WHERE {where}") + (key and f" GROUP BY {key}")
    return Query(
        f"SELECT {select} FROM {target}.win:time_batch(1 sec){rest}",
        {f"n_{name}": adds},
        f"SELECT {select} FROM TAG:'{tag_prefix}*' WINDOW TUMBLING (1 SECOND){rest}",
        tag_prefix,
    )


def _epl_only(query: Query, **more_counts: Callable[[Record], int]) -> Workload:
    return Workload([Query(query.sql, {**query.counts, **more_counts})])


def _event_time(window: str, windows_per_record: int) -> Workload:
    sql = f"SELECT path AS k, count(*) AS n_all, {TIMES} FROM {TAG} GROUP BY path, {window}"
    return Workload([Query(sql, {"n_all": lambda _: windows_per_record})], event_time=True)


def _services(targets: int, tags_each: int, repeats: int = 1) -> Workload:
    """Four queries on each target. Chunks are small, so that every tag is seen in a short run."""
    names = [f"service{number}" for number in range(targets)]
    return Workload(
        [
            per_second(f"{name}_{key}", key, TIMES, target=name, tag_prefix=f"{name}.")
            for name in names
            for key in ("status", "method", "vhost", "referer")
        ],
        chunk=500,
        tags=[f"{name}.host{number}" for number in range(tags_each) for name in names] * repeats,
        routes=[{"match": f"{name}.*", "target": name} for name in names],
    )


TIMES = "avg(reqtime) AS mean, max(reqtime) AS worst"
BY_PATH = per_second("all", "path", TIMES)
ERRORS = per_second("errors", where="status >= 500", adds=lambda record: record["status"] >= 500)

MAIN = Workload([BY_PATH])
FILTERED = Workload([ERRORS])
MANY_GROUPS = Workload([per_second("all", "user", TIMES)])
GZIP = replace(MAIN, framing=framing.gzipped)
FLUENT_BIT_FRAMING = replace(MAIN, framing=framing.fluent_bit)
MESSAGES = replace(MAIN, framing=framing.messages, chunk=50, connections=200, in_flight=1)
ONE_IN_FLIGHT = replace(MAIN, in_flight=1)
LARGE_CHUNKS = replace(MAIN, chunk=25_000, connections=2, in_flight=1)
SMALL_CHUNKS = replace(MAIN, chunk=100, connections=20, in_flight=1)
LTSV = replace(MAIN, shape=records.ltsv)
TEN_QUERIES = Workload(
    [
        BY_PATH,
        ERRORS,
        per_second("status", "status"),
        per_second("method", "method", "sum(size) AS bytes"),
        per_second("vhost", "vhost", TIMES),
        per_second("agent", "agent"),
        per_second("referer", "referer", "avg(size) AS mean"),
        per_second("slow", "path", "max(reqtime) AS worst", "reqtime > 0.5", lambda r: r["reqtime"] > 0.5),
        per_second(
            "posts", "vhost", "sum(size) AS bytes", "method = 'POST'", lambda r: r["method"] == "POST"
        ),
        per_second("total", columns="min(size) AS least, max(size) AS most"),
    ]
)
KUBERNETES = Workload(
    [
        Query(
            "SELECT kubernetes.labels.app AS k, count(*) AS n_all, avg(response.seconds) AS mean,"
            f" max(response.seconds) AS worst FROM {TAG}.win:time_batch(1 sec)"
            " GROUP BY kubernetes.labels.app",
            {"n_all": once},
            "SELECT kubernetes['labels']['app'] AS k, count(*) AS n_all, avg(response['seconds']) AS mean,"
            " max(response['seconds']) AS worst FROM TAG:'access' WINDOW TUMBLING (1 SECOND)"
            " GROUP BY kubernetes['labels']['app']",
        )
    ],
    shape=records.kubernetes,
    pool=20_000,
)

UNTIDY = {kind: replace(MAIN, shape=shape) for kind, shape in records.UNTIDY.items()}
# EPL skips a record that lacks a named field, which Fluent Bit's SQL does not.
UNTIDY["missing"] = replace(
    UNTIDY["missing"], queries=[Query(BY_PATH.sql, {"n_all": lambda record: "reqtime" in record})]
)

_STATUS_CLASSES = {
    "n_2xx": ("^2..$", range(200, 300)),
    "n_3xx": ("^3..$", range(300, 400)),
    "n_4xx": ("^4..$", range(400, 500)),
    "n_5xx": ("^5..$", range(500, 600)),
    "n_moved": ("^30[12]$", (301, 302)),
    "n_gateway": ("^50[234]$", (502, 503, 504)),
}
REGEXPS = _epl_only(
    per_second(
        "all",
        "path",
        ", ".join(
            f"count(1, status REGEXP '{regex}') AS {name}" for name, (regex, _) in _STATUS_CLASSES.items()
        ),
    ),
    **{name: lambda r, codes=codes: r["status"] in codes for name, (_, codes) in _STATUS_CLASSES.items()},
)
DISTINCT = _epl_only(per_second("all", "path", "count(DISTINCT host) AS hosts"))
PERCENTILES = _epl_only(per_second("all", "path", "percentiles(reqtime, {50, 95, 99}) AS times"))
TUMBLING = _event_time("TumblingWindow(second, 1)", 1)
HOPPING = _event_time("HoppingWindow(second, 5, 1)", 5)
ONE_SERVICE = _services(1, 1, repeats=200)
FIFTY_SERVICES = _services(50, 100)
