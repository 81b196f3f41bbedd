"""Made-up access logs of a small shop, whose checkout fails in bursts."""

from random import Random

from sidecar.values import Record

_PAGES = {  # path: (share of the traffic, typical seconds, typical bytes)
    "/": (30, 0.012, 18_000),
    "/static/app.js": (22, 0.002, 240_000),
    "/products": (18, 0.045, 52_000),
    "/search": (14, 0.110, 31_000),
    "/cart": (8, 0.030, 9_000),
    "/checkout": (5, 0.240, 6_000),
    "/login": (3, 0.080, 3_000),
}
_AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Version/18.5 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:142.0) Gecko/20100101 Firefox/142.0",
    "curl/8.15.0",
)


def access_log(random: Random, elapsed: float) -> Record:
    [path] = random.choices(list(_PAGES), [page[0] for page in _PAGES.values()])
    _, seconds, size = _PAGES[path]
    [status] = random.choices([200, 304, 404, 500], [880, 90, 28, 2])
    if path == "/checkout" and 5 <= elapsed % 20 < 10 and random.random() < 0.6:
        status, seconds = 503, 3.0
    return {
        "host": f"198.51.100.{min(int(random.paretovariate(0.7)), 254)}",
        "method": "POST" if path in ("/checkout", "/login") else "GET",
        "path": path,
        "status": status,
        "size": 0 if status == 304 else int(size * random.uniform(0.8, 1.2)),
        "reqtime": round(seconds * random.lognormvariate(0, 0.5), 3),
        "agent": random.choice(_AGENTS),
    }
