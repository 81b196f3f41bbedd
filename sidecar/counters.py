"""The process's counters. Whatever drops or skips a record says so here, with a reason."""

import logging

type Labels = tuple[tuple[str, str], ...]

MOST_SERIES = 10_000
"""Per counter. Labels can come from senders, so further ones share one series."""

_log = logging.getLogger("sidecar")
totals: dict[str, dict[Labels, int]] = {}


def count(name: str, amount: int = 1, **labels: str) -> None:
    series = totals.setdefault(name, {})
    key = tuple(labels.items())
    if key not in series and len(series) >= MOST_SERIES:
        key = tuple((label, text if label == "reason" else "(other)") for label, text in key)
    series[key] = series.get(key, 0) + amount


def drop(reason: str, amount: int, why: str, **labels: str) -> None:
    """Count records that go no further. `reason` is a fixed word, and the key that rate-limits the log."""
    count("dropped_records", amount, reason=reason, **labels)
    _log.warning("dropped %d record(s): %s", amount, why, extra={"rate_key": reason})
