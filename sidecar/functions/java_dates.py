"""Esper's and Java's dates."""

from datetime import datetime
from typing import Annotated, Any

from sidecar.functions import calendars
from sidecar.functions.containers import element
from sidecar.functions.java_text import java_text
from sidecar.functions.table import built_in
from sidecar.functions.timestamps import Date, as_date, to_datetime, to_milliseconds
from sidecar.functions.units import DAY, TimeUnit, Unit, find_unit
from sidecar.values import Value, to_integer

_FOREVER = 2**63
_TIME_OF_DAY = tuple(map(find_unit, ("hour", "minute", "second", "millisecond")))
_LARGEST = {"month": 11, "weekday": 7, "hour": 23, "minute": 59, "second": 59, "millisecond": 999}


def _period(value: Any) -> tuple[int, int] | None:
    if isinstance(value, dict):
        return value.get("months", 0), value.get("millis", 0)
    return None if (milliseconds := to_integer(value)) is None else (0, milliseconds)


type Period = Annotated[tuple[int, int], _period]


@built_in("new Date", ".getTime", ".getTimeInMillis", ".toMillisec", ".toDate", ".toCalendar")
def milliseconds(date: Date) -> int:
    """Milliseconds since 1970, which is what every date is."""
    return date


def _field(date: int, unit: Unit) -> int:
    moment = to_datetime(date)
    if unit.name == "week":
        moment = calendars.end_of_week(moment)
    return calendars.part(moment, unit) - (unit.name == "month")


@built_in(".get")
def get(subject: Any, key: str | int) -> Value:
    """An array's element from 0, a map's value, or a date's field such as `'hour'`."""
    if isinstance(subject, dict):
        return subject.get(java_text(key))
    if isinstance(subject, list) and (index := to_integer(key)) is not None:
        return element(subject, index)
    if (date := as_date(subject)) is not None and isinstance(key, str):
        return _field(date, find_unit(key))
    raise ValueError("get takes an array and an index, a map and a key, or a date and a field")


def _define_getter(unit_name: str, summary: str, *names: str) -> None:
    unit = find_unit(unit_name)

    @built_in(*names, description=summary)
    def getter(date: Date) -> int:
        return _field(date, unit)


_define_getter("year", "The year.", ".getYear")
_define_getter("month", "The month, from 0.", ".getMonthOfYear", ".getMonth")
_define_getter("week", "The week of the year. Week 1 holds 1 January.", ".getWeekyear")
_define_getter("dayofyear", "The day of the year, from 1.", ".getDayOfYear")
_define_getter("day", "The day of the month, from 1.", ".getDayOfMonth", ".getDate")
_define_getter("weekday", "The day of the week. Sunday is 1.", ".getDayOfWeek")
_define_getter("hour", "The hour.", ".getHourOfDay", ".getHours")
_define_getter("minute", "The minute.", ".getMinuteOfHour", ".getMinutes")
_define_getter("second", "The second.", ".getSecondOfMinute", ".getSeconds")
_define_getter("millisecond", "The millisecond.", ".getMillisOfSecond")


@built_in(".getDay")
def get_day(date: Date) -> int:
    """The day of the week. Sunday is 0."""
    return calendars.weekday(to_datetime(date)) - 1


@built_in(".getEra")
def get_era(date: Date) -> int:
    """1, for AD."""
    return int(to_datetime(date).year > 0)


@built_in(".plus")
def plus(date: Date, period: Period) -> int:
    """Later by a period such as `9 hours`, or by milliseconds."""
    months, milliseconds = period
    return (calendars.add_months(date, months) if months else date) + milliseconds


@built_in(".minus")
def minus(date: Date, period: Period) -> int:
    """Earlier by a period."""
    return plus(date, (-period[0], -period[1]))


@built_in(".roundFloor")
def round_floor(date: Date, field: TimeUnit) -> int:
    """The start of the unit, such as `'min'`, that holds the date."""
    return calendars.truncate(date, field)


@built_in(".roundCeiling")
def round_ceiling(date: Date, field: TimeUnit) -> int:
    """The start of the next one, even from an exact start."""
    return date if field.milliseconds == 1 else calendars.add_units(round_floor(date, field), field, 1)


@built_in(".roundHalf")
def round_half(date: Date, field: TimeUnit) -> int:
    """The nearer of the two."""
    below, above = round_floor(date, field), round_ceiling(date, field)
    if field.name == "year":
        return above if to_datetime(date).month > 6 else below
    elapsed = (date - below) // DAY * DAY if field.months else date - below
    return above if 2 * elapsed >= above - below else below


@built_in(".withDate")
def with_date(date: Date, year: int | None, month: int | None, day: int | None) -> int:
    """That day, with months from 0, at the same time of day. A NULL keeps its part."""
    old = to_datetime(date)
    index = (old.year if year is None else year) * 12 + (old.month - 1 if month is None else month)
    days = (old.day if day is None else day) - 1
    return to_milliseconds(calendars.month_start(index)) + days * DAY + date % DAY


@built_in(".set")
def set_field(date: Date, field: TimeUnit, value: int) -> int:
    """With one field changed. A value past the field's range carries over."""
    if field.name == "year":
        return with_date(date, value, None, None)
    if field.name == "month":
        return with_date(date, None, value, None)
    moment = to_datetime(date)  # not `_field`, for which late December can be week 1
    return calendars.add_units(date, field, value - calendars.part(moment, field))


@built_in(".withTime")
def with_time(date: Date, hour: int | None, minute: int | None, second: int | None, milli: int | None) -> int:
    """That time on the same day. A NULL keeps its part."""
    changes = zip(_TIME_OF_DAY, (hour, minute, second, milli), strict=True)
    return date + sum(set_field(date, unit, value) - date for unit, value in changes if value is not None)


@built_in(".withMin", probe=0)
def with_min(date: Date, field: TimeUnit) -> int:
    """With one field at its smallest."""
    return set_field(date, field, 0 if field in _TIME_OF_DAY or field.name == "month" else 1)


@built_in(".withMax", probe=0)
def with_max(date: Date, field: TimeUnit) -> int:
    """With one field at its largest."""
    moment = to_datetime(date)
    new_year = to_milliseconds(datetime(moment.year + 1, 1, 1))
    largest = _LARGEST | {
        "day": calendars.days_in_month(calendars.month_index(moment)),
        "dayofyear": _field(new_year - DAY, find_unit("dayofyear")),
        "week": _field(new_year - 7 * DAY, find_unit("week")),
    }
    if field.name not in largest:
        raise ValueError(f"{field.name} has no largest value")
    return set_field(date, field, largest[field.name])


@built_in(".between")
def between(date: Date, start: Date, end: Date, with_start: bool = True, with_end: bool = True) -> bool:
    """Whether the date lies between the two, in either order."""
    start, end = sorted((start, end))
    return start + (not with_start) <= date <= end - (not with_end)


@built_in(".after")
def after(date: Date, other: Date, least: int = 1, most: int = _FOREVER) -> bool:
    """Whether the date is later than the other, by a period within these bounds."""
    return between(date - other, least, most)


@built_in(".before")
def before(date: Date, other: Date, least: int = 1, most: int = _FOREVER) -> bool:
    """Whether it is earlier."""
    return after(other, date, least, most)


@built_in(".coincides")
def coincides(date: Date, other: Date, within: int = 0) -> bool:
    """Whether the two are at most this far apart."""
    return abs(date - other) <= within
