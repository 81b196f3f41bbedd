"""Seeded log records of the shapes that users send."""

import random
from collections.abc import Callable
from typing import Any

type Record = dict[Any, Any]
type Shape = Callable[[random.Random, int], Record]

USERS = 100_000
PATHS = [
    f"/api/v1/{kind}/{number}"
    for kind in ("items", "users", "orders", "search", "carts")
    for number in range(40)
]
STATUSES = [200] * 40 + [204, 301, 302, 304, 304, 400, 404, 404, 500, 503]
METHODS = ["GET"] * 7 + ["POST", "POST", "PUT"]
SITES = ["www.example.com", "api.example.com", "shop.example.com", "img.example.com"]
REFERERS = ["-", "https://www.example.com/", "https://example.org/search?q=logs"]
AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) Mobile/15E148",
    "Mozilla/5.0 (compatible; Examplebot/2.1)",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/138.0.0",
]


def generate(shape: Shape, seed: int, count: int) -> list[Record]:
    rng = random.Random(seed)
    return [shape(rng, index) for index in range(count)]


def access(rng: random.Random, index: int) -> Record:
    """Ten fields, 231 bytes as a Forward entry. Any `USERS` records in a row hold every user once."""
    return {
        "host": f"10.{rng.randrange(4)}.{rng.randrange(16)}.{rng.randrange(256)}",
        "user": f"u{index * 48_271 % USERS:06}",
        "method": rng.choice(METHODS),
        "path": rng.choice(PATHS),
        "status": rng.choice(STATUSES),
        "size": rng.randrange(200, 60_000),
        "reqtime": round(rng.expovariate(8), 3),
        "referer": rng.choice(REFERERS),
        "agent": rng.choice(AGENTS),
        "vhost": rng.choice(SITES),
    }


def ltsv(rng: random.Random, index: int) -> Record:
    """The access log as fluentd's LTSV parser leaves it: numbers are text."""
    return {name: str(value) for name, value in access(rng, index).items()}


def kubernetes(rng: random.Random, index: int) -> Record:
    """A 1 KB container log line with the metadata that Fluent Bit's kubernetes filter adds."""
    request = access(rng, index)
    app = f"service-{rng.randrange(200)}"
    return {
        "log": '{host} - {user} "{method} {path} HTTP/1.1" {status} {size} "{referer}" "{agent}"'.format_map(
            request
        ),
        "stream": "stdout",
        "logtag": "F",
        "response": {"status": request["status"], "bytes": request["size"], "seconds": request["reqtime"]},
        "kubernetes": {
            "pod_name": f"{app}-7d9c6b5f4-{rng.randbytes(3).hex()}",
            "namespace_name": rng.choice(["production", "staging", "payments"]),
            "pod_id": rng.randbytes(18).hex(),
            "labels": {
                "app": app,
                "pod-template-hash": "7d9c6b5f4",
                "app.kubernetes.io/version": "1.42.0",
                "app.kubernetes.io/managed-by": "Helm",
            },
            "annotations": {
                "prometheus.io/scrape": "true",
                "prometheus.io/port": "9102",
                "kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z",
                "checksum/config": rng.randbytes(32).hex(),
            },
            "host": f"node-{rng.randrange(30)}.cluster.example.com",
            "pod_ip": request["host"],
            "container_name": app,
            "docker_id": rng.randbytes(32).hex(),
            "container_hash": f"registry.example.com/{app}@sha256:{rng.randbytes(32).hex()}",
            "container_image": f"registry.example.com/{app}:1.42.0",
        },
    }


def one_in_a_hundred(spoil: Callable[[Record], Record]) -> Shape:
    def shape(rng: random.Random, index: int) -> Record:
        record = access(rng, index)
        return spoil(record) if index % 100 == 57 else record

    return shape


UNTIDY = {
    "bin-keys": one_in_a_hundred(lambda record: {name.encode(): value for name, value in record.items()}),
    # The framings write this lone surrogate as the byte 0xFF.
    "bad-utf8": one_in_a_hundred(lambda record: record | {"path": "/caf\udcff"}),
    "missing": one_in_a_hundred(lambda record: {name: record[name] for name in record if name != "reqtime"}),
    "wrong-type": one_in_a_hundred(lambda record: record | {"reqtime": "-"}),
}
