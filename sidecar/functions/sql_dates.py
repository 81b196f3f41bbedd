"""SQL dates and times."""

from datetime import UTC, datetime

from sidecar.functions import calendars
from sidecar.functions.date_patterns import DatePattern
from sidecar.functions.table import built_in
from sidecar.functions.timestamps import (
    MONTHS,
    WEEKDAYS,
    Timestamp,
    format_timestamp,
    parse_timestamp,
    to_datetime,
    to_milliseconds,
)
from sidecar.functions.units import DAY, TimeUnit, find_unit
from sidecar.functions.zones import Zone


@built_in("dateadd", "timestampadd", unit_first=True)
def dateadd(unit: TimeUnit, count: int, time: Timestamp) -> str:
    """The time that many units later."""
    return format_timestamp(calendars.add_units(time, unit, count))


@built_in("datediff", unit_first=True)
def datediff(unit: TimeUnit, start: Timestamp, end: Timestamp) -> int:
    """How many boundaries of the unit lie between the two. Weeks start on Sunday."""
    return calendars.ordinal(end, unit) - calendars.ordinal(start, unit)


@built_in("datepart", "date_part", unit_first=True)
def datepart(unit: TimeUnit, time: Timestamp, zone: Zone = UTC) -> int:
    """That part of the time. January is 1, and so is Sunday."""
    return calendars.part(to_datetime(time).astimezone(zone), unit)


@built_in("datename", unit_first=True)
def datename(unit: TimeUnit, time: Timestamp, zone: Zone = UTC) -> str:
    """That part as text, with English names for months and weekdays."""
    number = datepart(unit, time, zone)
    if unit.name == "month":
        return MONTHS[number - 1]
    return WEEKDAYS[number - 2] if unit.name == "weekday" else str(number)


@built_in("datetrunc", unit_first=True)
def datetrunc(unit: TimeUnit, time: Timestamp) -> str:
    """The start of the unit that holds the time. Weeks start on Sunday."""
    return format_timestamp(calendars.truncate(time, unit))


@built_in("date_trunc", unit_first=True)
def date_trunc(unit: TimeUnit, time: Timestamp) -> str:
    """The same, but weeks start on Monday, as in Drill."""
    shift = DAY if unit.name == "week" else 0
    return format_timestamp(calendars.truncate(time - shift, unit) + shift)


def _define_part(name: str) -> None:
    @built_in(name, description="`datepart` for the unit of that name.")
    def named_part(time: Timestamp, zone: Zone = UTC) -> int:
        return datepart(find_unit(name), time, zone)


for _name in ("year", "quarter", "month", "day", "hour", "minute", "second"):
    _define_part(_name)


@built_in("date_add")
def date_add(time: Timestamp, days: int) -> str:
    """The time that many days later."""
    return format_timestamp(time + days * DAY)


@built_in("date_sub")
def date_sub(time: Timestamp, days: int) -> str:
    """The time that many days earlier."""
    return date_add(time, -days)


@built_in("datetimefromparts")
def from_parts(
    year: int, month: int, day: int, hour: int = 0, minute: int = 0, second: int = 0, millisecond: int = 0
) -> str:
    """The time with these parts, in UTC."""
    return format_timestamp(
        to_milliseconds(datetime(year, month, day, hour, minute, second, millisecond * 1000))
    )


def _read(text: str, pattern: DatePattern | None, zone: Zone) -> int:
    time = pattern.parse(text, zone) if pattern else parse_timestamp(text)
    if time is None:
        raise ValueError(f"{text!r:.80} is not a time")
    return time


@built_in("to_timestamp", "from_unixtime")
def to_timestamp(text: str, pattern: DatePattern | None = None, zone: Zone = UTC) -> str:
    """A timestamp from any form of time, or from text in a Java date pattern."""
    return format_timestamp(_read(text, pattern, zone))


@built_in("unix_timestamp")
def unix_timestamp(text: str, pattern: DatePattern | None = None, zone: Zone = UTC) -> int:
    """The same in whole seconds since 1970."""
    return _read(text, pattern, zone) // 1000


@built_in("epoch_ms")
def epoch_ms(time: Timestamp) -> int:
    """Milliseconds since 1970."""
    return time


@built_in("to_char")
def to_char(time: Timestamp, pattern: DatePattern, zone: Zone = UTC) -> str:
    """The time as text in a Java date pattern."""
    return pattern.format(time, zone)
