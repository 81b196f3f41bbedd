"""Time zones by name or offset."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Annotated

from sidecar.functions.parameters import from_text

_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])(\d\d?)(?::?([0-5]\d))?")
_JAVA_SHORT_NAMES = {
    "JST": "Asia/Tokyo", "CTT": "Asia/Shanghai", "IST": "Asia/Kolkata", "PST": "America/Los_Angeles",
    "CST": "America/Chicago", "ECT": "Europe/Paris", "AET": "Australia/Sydney", "BET": "America/Sao_Paulo",
}  # fmt: skip


@lru_cache(maxsize=256)
def find_zone(name: str) -> tzinfo:
    """The zone for a name such as `Asia/Tokyo`, `JST` or `+09:00`."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        if found := _OFFSET.fullmatch(name):
            sign, hours, minutes = found.groups("0")
            return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
        from zoneinfo import ZoneInfo

        return ZoneInfo(_JAVA_SHORT_NAMES.get(name, name))
    except KeyError, ValueError, OSError:
        raise ValueError(f'unknown time zone "{name}"; write it like "Asia/Tokyo" or "+09:00"') from None


type Zone = Annotated[tzinfo, from_text(find_zone)]
