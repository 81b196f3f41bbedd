"""The schedules of `timer:at` and `OUTPUT AT`: Esper's notation, turned into cron's."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

from sidecar.functions.zones import find_zone
from sidecar.language.errors import QueryError

_FIELDS = {
    "minutes": range(60),
    "hours": range(24),
    "days of the month": range(1, 32),
    "months": range(1, 13),
    "days of the week": range(7),
    "seconds": range(60),
}
_USAGE = f"({', '.join(list(_FIELDS)[:5])}[, seconds[, 'time zone']])"


@dataclass(frozen=True)
class Crontab:
    cron: str
    zone: tzinfo

    def after(self, time: int) -> int | None:
        moment = next(CronSim(self.cron, datetime.fromtimestamp(time // 1000, self.zone)), None)
        return int(moment.timestamp()) * 1000 if moment else None


def parse_crontab(text: str, at: int) -> Crontab:
    parts = [part.strip() for part in re.findall(r"(?:\[[^\[\]]*\]|[^,])+", text)]
    if not 5 <= len(parts) <= 7:
        raise QueryError(f"wrong number of arguments; write {_USAGE}", at)
    try:
        *fields, seconds = map(_field, [*parts, "0"], _FIELDS, strict=False)
        crontab = Crontab(
            " ".join([seconds, *fields]), find_zone(parts[6].strip("'\"")) if parts[6:] else UTC
        )
        crontab.after(0)
    except CronSimError:
        raise QueryError("none of these months has such a day", at) from None
    except ValueError as error:
        raise QueryError(str(error), at) from None
    return crontab


def _field(text: str, name: str) -> str:
    allowed, text = _FIELDS[name], "".join(text.lower().split())
    if text == "*":
        return text
    if name == "days of the month" and text in {"last", "lastweekday"}:
        return "L" if text == "last" else "LW"
    if name == "days of the week" and re.fullmatch("[0-6]?last", text):
        return "6" if text == "last" else f"{text[0]}L"
    values: set[int] = set()
    for item in text.removeprefix("[").removesuffix("]").split(","):
        if step := re.fullmatch(r"\*/([1-9][0-9]?)", item):
            values |= {value for value in allowed if value % int(step[1]) == 0}
        elif span := re.fullmatch(r"([0-9]{1,2})(?::([0-9]{1,2}))?", item):
            values |= set(range(int(span[1]), int(span[2] or span[1]) + 1))
        else:
            raise ValueError(f'"{item[:40]}" is not supported for the {name}; write *, */n, n, a:b or [a, b]')
    if not values or not values <= set(allowed):
        raise ValueError(f"the {name} run from {allowed[0]} to {allowed[-1]}")
    return ",".join(map(str, sorted(values)))
