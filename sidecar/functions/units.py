"""The units of time and their abbreviations, for windows and date functions alike."""

from dataclasses import dataclass
from typing import Annotated

from sidecar.functions.parameters import from_text
from sidecar.suggest import did_you_mean

DAY = 86_400_000


@dataclass(frozen=True, slots=True)
class Unit:
    name: str
    abbreviations: tuple[str, ...]
    milliseconds: float | None = None
    """None for units whose length varies, which have `months`."""
    months: int = 0


UNITS = (
    Unit("year", ("yy", "yyyy"), months=12),
    Unit("quarter", ("qq", "q"), months=3),
    Unit("month", ("mm", "m"), months=1),
    Unit("week", ("wk", "ww"), 7 * DAY),
    Unit("day", ("dd", "d"), DAY),
    Unit("dayofyear", ("dy", "y", "doy"), DAY),
    Unit("weekday", ("dw", "w"), DAY),
    Unit("hour", ("hh", "h"), 3_600_000),
    Unit("minute", ("mi", "n", "min"), 60_000),
    Unit("second", ("ss", "s", "sec"), 1000),
    Unit("millisecond", ("ms", "msec"), 1),
    Unit("microsecond", ("mcs", "usec"), 0.001),
)
_BY_WORD = {word: unit for unit in UNITS for word in (unit.name, f"{unit.name}s", *unit.abbreviations)}


def find_unit(word: str) -> Unit:
    if unit := _BY_WORD.get(word.lower()):
        return unit
    raise ValueError(f'unknown unit of time "{word}"{did_you_mean(word, (unit.name for unit in UNITS))}')


type TimeUnit = Annotated[Unit, from_text(find_unit)]
