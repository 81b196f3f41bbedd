"""Java's `SimpleDateFormat` patterns, with English names."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, lru_cache
from typing import Annotated

from sidecar.functions import calendars
from sidecar.functions.parameters import from_text
from sidecar.functions.timestamps import MONTHS, WEEKDAYS, to_datetime, to_milliseconds
from sidecar.functions.zones import find_zone

_TOKEN = re.compile(r"'((?:[^']|'')*)'|(([A-Za-z])\3*)|([^A-Za-z']+)|(')")
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda moment: moment.year,
    "Y": lambda moment: calendars.end_of_week(moment).year,
    "M": lambda moment: moment.month,
    "w": lambda moment: calendars.week_of_year(calendars.end_of_week(moment)),
    "W": lambda moment: (moment.day - calendars.weekday(moment) + 6) // 7 + 1,
    "D": calendars.day_of_year,
    "d": lambda moment: moment.day,
    "F": lambda moment: (moment.day + 6) // 7,
    "u": datetime.isoweekday,
    "H": lambda moment: moment.hour,
    "k": lambda moment: moment.hour or 24,
    "K": lambda moment: moment.hour % 12,
    "h": lambda moment: moment.hour % 12 or 12,
    "m": lambda moment: moment.minute,
    "s": lambda moment: moment.second,
    "S": lambda moment: moment.microsecond // 1000,
}
_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_WORDS = {
    "M": "|".join(f"{name}|{name[:3]}" for name in MONTHS),
    "E": "|".join(f"{name}|{name[:3]}" for name in WEEKDAYS),
    "a": "AM|PM",
    "G": "AD",
    "X": f"Z|{_OFFSET}",
    **dict.fromkeys("zZ", rf"(?:GMT|UTC)?{_OFFSET}|[A-Z]{{3,4}}"),
}
_ZONE_NAMES = {
    "GMT": "UTC", "JST": "+9", "KST": "+9", "CET": "+1", "CEST": "+2", "EST": "-5", "EDT": "-4",
    "CST": "-6", "CDT": "-5", "MST": "-7", "MDT": "-6", "PST": "-8", "PDT": "-7",
}  # fmt: skip
_LAST_SHORT_YEAR = 68  # as in POSIX. Java's moves with the clock, so a replay could differ

type _Field = tuple[str, int]
"""A pattern letter, and how often it is repeated."""


def _is_number(part: _Field | str) -> bool:
    return isinstance(part, tuple) and part[0] in _NUMBERS and not (part[0] == "M" and part[1] > 2)


def _format_field(moment: datetime, letter: str, width: int) -> str:
    if _is_number((letter, width)):
        number = _NUMBERS[letter](moment)
        return f"{number % 100 if letter in 'yY' and width == 2 else number:0{width}}"
    match letter:
        case "M" | "E":
            name = MONTHS[moment.month - 1] if letter == "M" else WEEKDAYS[moment.weekday()]
            return name if width > 3 else name[:3]
        case "a":
            return "AM" if moment.hour < 12 else "PM"
        case "G":
            return "AD"
        case "z":
            return re.sub("^UTC(?=.)", "GMT", moment.tzname() or "")
        case "X" if not moment.utcoffset():
            return "Z"
        case "X" if width != 2:
            return f"{moment:%z}"[:3] if width == 1 else f"{moment:%:z}"
    return f"{moment:%z}"


class DateFormat:
    def __init__(self, pattern: str) -> None:
        self._parts: list[_Field | str] = []
        for found in _TOKEN.finditer(pattern):
            quoted, letters, letter, plain, stray_quote = found.groups()
            if stray_quote:
                raise ValueError(f"bad date pattern {pattern!r}: a quote is not closed")
            if not letters:
                self._parts.append(plain or quoted.replace("''", "'") or "'")
            elif letter in _NUMBERS or letter in _WORDS or letter == "L":
                self._parts.append((letter.replace("L", "M"), len(letters)))
            else:
                raise ValueError(
                    f"bad date pattern {pattern!r}: {letter} means nothing; quote it as '{letter}'"
                )

    def format(self, time: int, zone: tzinfo = UTC) -> str:
        moment = to_datetime(time).astimezone(zone)
        return "".join(
            part if isinstance(part, str) else _format_field(moment, *part) for part in self._parts
        )

    @cached_property
    def _reader(self) -> re.Pattern[str]:
        pieces = []
        for part, following in zip(self._parts, [*self._parts[1:], ""], strict=True):
            if isinstance(part, str):
                pieces.append(re.escape(part))
            elif _is_number(part):  # a width counts only where two numbers touch
                pieces.append(rf"[ \t]*+(\d{{1,{part[1] if _is_number(following) else 18}}}+)")
            else:
                pieces.append(rf"[ \t]*+((?i:{_WORDS[part[0]]}))")
        return re.compile("".join(pieces), re.ASCII)

    def parse(self, text: str, zone: tzinfo = UTC) -> int:
        """Reads the start of `text`, leniently as Java does: 32 January is 1 February."""
        found = self._reader.match(text)
        if not found:
            raise ValueError(f"{text!r:.80} does not fit the date pattern")
        fields = [part for part in self._parts if isinstance(part, tuple)]
        numbers: dict[str, int] = {}
        for (letter, width), written in zip(fields, found.groups(), strict=True):
            if letter in "yY":
                is_short = width <= 2 and len(written) == 2
                century = (2000 if int(written) <= _LAST_SHORT_YEAR else 1900) if is_short else 0
                numbers["y"] = century + int(written)
            elif written.isdigit():
                numbers[letter] = int(written)
            elif letter == "M":
                numbers["M"] = [name[:3] for name in MONTHS].index(written[:3].title()) + 1
            elif letter == "a":
                numbers["a"] = 12 * (written.upper() == "PM")
            elif letter in "zZX":
                zone = find_zone(_ZONE_NAMES.get(written.upper(), written))
        return to_milliseconds(_assemble(numbers).replace(tzinfo=zone))


def _assemble(numbers: dict[str, int]) -> datetime:
    get = numbers.get
    if "w" in numbers or "W" in numbers or "F" in numbers:
        raise ValueError("a date cannot be read from a week's number")
    half_day_hour = get("K", get("h", 0) % 12) + get("a", 0)
    return calendars.month_start(get("y", 1970) * 12 + get("M", 1) - 1) + timedelta(
        days=get("d", get("D", 1)) - 1,
        hours=get("H", numbers["k"] % 24 if "k" in numbers else half_day_hour),
        minutes=get("m", 0),
        seconds=get("s", 0),
        milliseconds=get("S", 0),
    )


date_format = lru_cache(maxsize=256)(DateFormat)
type DatePattern = Annotated[DateFormat, from_text(date_format)]
