"""Arithmetic on periods, which may hold calendar months."""

from sidecar.functions.calendars import add_months
from sidecar.language.tree import Period

_MEAN_MONTH = 2_629_746_000


def shift(time: int, period: Period, times: int = 1) -> int:
    return (add_months(time, period.months * times) if period.months else time) + period.millis * times


def next_boundary(anchor: int, period: Period, time: int) -> int:
    """The first of anchor + k·period that is after `time`."""
    steps = (time - anchor) // (period.months * _MEAN_MONTH + period.millis) - bool(period.months)
    while (boundary := shift(anchor, period, steps)) <= time:
        steps += 1
    return boundary


def longest(period: Period) -> int:
    return period.months * 31 * 86_400_000 + period.millis


def earliest(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)
