"""Timestamps as records and SQL rows spell them."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

from sidecar.values import Value, to_number

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_FIRST, _LAST = -62_135_596_800_000, 253_402_300_799_999  # the years 1 and 9999
_SMALLEST_IN_MILLISECONDS = 10**11  # 1973 as milliseconds, the year 5138 as seconds
_PLAUSIBLE_EPOCHS = 10**8, 10**13
"""For digits in text. Fewer or more are a date without separators, or a spreadsheet's count of days."""
_LONGEST = 64
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}
_APACHE = re.compile(r"\[?(\d\d?)/([A-Za-z]{3})/(\d{4})[: ](\d\d:\d\d:\d\d(?:\.\d+)?) ?([+-][\d:]+)?\]?")
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[Tt ]+(\d\d?)(:[\d:.,]+) ?(?:([+-][\d:]+)|[Zz]|UTC|GMT)?)?"
)


def to_milliseconds(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // MILLISECOND


def to_datetime(milliseconds: int) -> datetime:
    return EPOCH + milliseconds * MILLISECOND


def parse_timestamp(value: Any) -> int | None:
    """Epoch milliseconds from ISO 8601, Apache log time, or epoch seconds or milliseconds."""
    if type(value) is str:
        return _parse_text(value) if len(value) <= _LONGEST else None
    return _from_epoch(value) if type(value) is int or type(value) is float else None


def _from_epoch(number: float) -> int | None:
    if abs(number) < _SMALLEST_IN_MILLISECONDS:
        number = round(number * 1000, 3)  # 1.001 * 1000 is just under 1001
    return int(number // 1) if _FIRST <= number <= _LAST else None


@lru_cache(maxsize=4096)
def _parse_text(text: str) -> int | None:
    text = text.strip()
    if text[4:5] != "-" and (number := to_number(text)) is not None:
        if _PLAUSIBLE_EPOCHS[0] <= number < _PLAUSIBLE_EPOCHS[1]:
            return _from_epoch(number)
        if not (text.isdigit() and len(text) in (8, 14)):
            return None
        text = f"{text[:8]}T{text[8:] or '00'}"
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = datetime.fromisoformat(_as_iso(text))
    except ValueError:
        return None
    milliseconds = to_milliseconds(moment)
    return milliseconds if _FIRST <= milliseconds <= _LAST else None


def _as_iso(text: str) -> str:
    if found := _APACHE.fullmatch(text):
        day, month, year, clock, offset = found.groups("")
        return f"{year}-{_MONTH_NUMBERS.get(month.lower(), 0):02}-{day:0>2}T{clock}{offset}"
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, hour, rest, offset = found.groups("")
        return f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}{offset}"
    return text


def format_timestamp(milliseconds: int) -> str:
    """Such as `2026-01-01T00:00:10.000Z`."""
    return to_datetime(milliseconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_date(value: Value) -> int | None:
    number = to_number(value)
    return parse_timestamp(value) if number is None else int(number)


type Timestamp = Annotated[int, parse_timestamp]
"""A parameter that takes a time as SQL does, and holds epoch milliseconds."""
type Date = Annotated[int, as_date]
"""The same as Java does: a number is milliseconds however small it is."""
