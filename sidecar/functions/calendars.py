"""Calendar arithmetic that the SQL and Java date functions share."""

from datetime import UTC, datetime, timedelta

from sidecar.functions.timestamps import to_datetime, to_milliseconds
from sidecar.functions.units import DAY, Unit

_FIRST_SUNDAY = 3 * DAY


def month_index(moment: datetime) -> int:
    return moment.year * 12 + moment.month - 1


def month_start(index: int) -> datetime:
    return datetime(index // 12, index % 12 + 1, 1, tzinfo=UTC)


def days_in_month(index: int) -> int:
    return (month_start(index + 1) - month_start(index)).days


def add_months(time: int, months: int) -> int:
    """A day that the new month lacks becomes its last."""
    moment = to_datetime(time)
    index = month_index(moment) + months
    return (
        to_milliseconds(month_start(index)) + (min(moment.day, days_in_month(index)) - 1) * DAY + time % DAY
    )


def add_units(time: int, unit: Unit, count: int) -> int:
    if unit.milliseconds is None:
        return add_months(time, count * unit.months)
    return time + int(count * unit.milliseconds)


def ordinal(time: int, unit: Unit) -> int:
    """Numbers the consecutive spans of `unit`. Weeks start on Sunday."""
    if unit.milliseconds is None:
        return month_index(to_datetime(time)) // unit.months
    if unit.milliseconds < 1:
        return time * 1000
    return (time - _FIRST_SUNDAY) // int(unit.milliseconds)


def truncate(time: int, unit: Unit) -> int:
    if unit.milliseconds is None:
        return to_milliseconds(month_start(ordinal(time, unit) * unit.months))
    return time - (time - _FIRST_SUNDAY) % max(1, int(unit.milliseconds))


def weekday(moment: datetime) -> int:
    """Sunday is 1."""
    return moment.isoweekday() % 7 + 1


def day_of_year(moment: datetime) -> int:
    return moment.timetuple().tm_yday


def week_of_year(moment: datetime) -> int:
    """Week 1 starts on 1 January, and each Sunday starts another."""
    return (day_of_year(moment) - weekday(moment) + 6) // 7 + 1


def end_of_week(moment: datetime) -> datetime:
    """The Saturday, by whose year Java numbers a week."""
    return moment + timedelta(days=7 - weekday(moment))


def part(moment: datetime, unit: Unit) -> int:
    match unit.name:
        case "quarter":
            return (moment.month + 2) // 3
        case "week":
            return week_of_year(moment)
        case "dayofyear":
            return day_of_year(moment)
        case "weekday":
            return weekday(moment)
        case "millisecond":
            return moment.microsecond // 1000
    return int(getattr(moment, unit.name))
