"""What every part of the config shares."""

import re
from math import isfinite
from typing import Annotated, Any

import msgspec

from sidecar.suggest import did_you_mean

_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*"
_SECONDS_IN = {
    name: length
    for names, length in (
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 604800),
    )
    for name in names.split()
}
_LONGEST_DURATION = 100 * 365 * 86400
# Every spelling counts in 1024s, as fluentd's sizes do.
_BYTES_IN = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "i", "ib")
}


def seconds(duration: float | str) -> float:
    """Raises ValueError for what is not a `Duration`."""
    total = _add_up(duration.strip().lower()) if isinstance(duration, str) else float(duration)
    if not 0 <= total <= _LONGEST_DURATION:
        raise ValueError(f"{duration} is not a duration between 0 and 100 years")
    return total


def _add_up(text: str) -> float:
    if re.fullmatch(r"\d+(\.\d*)?|\.\d+", text, re.ASCII):
        return float(text)
    if not re.fullmatch(r"(?:[\d.]+\s*[a-z]+\s*)+", text) or re.sub(_AMOUNT, "", text):
        raise ValueError(f'"{text}" is not a duration such as 500ms, 90s, 2 min or 1h30m')
    total = 0.0
    for amount, unit in re.findall(_AMOUNT, text):
        if unit not in _SECONDS_IN:
            raise ValueError(f'"{unit}" is not a unit of time{did_you_mean(unit, _SECONDS_IN)}')
        total += float(amount) * _SECONDS_IN[unit]
    return total


def milliseconds(duration: float | str) -> int:
    return round(seconds(duration) * 1000)


def size_in_bytes(size: int | str) -> int:
    """Raises ValueError for what is not a `Size`."""
    found = re.fullmatch(_AMOUNT, str(size).strip().lower())
    if not found or found[2] not in _BYTES_IN or not isfinite(float(found[1])):
        raise ValueError(f'"{size}" is not a size such as 4096, 64k, 256MiB or 10g')
    return int(float(found[1]) * _BYTES_IN[found[2]])


type Duration = Annotated[float | str, msgspec.Meta(extra={"check": seconds})]
"""Seconds, or text such as `500ms`, `90s`, `2 min`, `1h30m`."""
type Size = Annotated[int | str, msgspec.Meta(extra={"check": size_in_bytes})]
"""Bytes, or text such as `64k`, `256MiB`, `10g`."""
type Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class Secret:
    """Text that must not be shown. Users write `${env:NAME}` or `${file:PATH}`."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __bool__(self) -> bool:
        return bool(self._text)


class Section(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A ValueError raised by `__post_init__` is reported at the section's line."""


def convert[T](data: object, kind: type[T]) -> T:
    """Build a section from plain data. Raises `msgspec.ValidationError`."""
    return msgspec.convert(data, kind, dec_hook=_to_secret)


def _to_secret(kind: type, value: Any) -> Any:
    if kind is Secret and isinstance(value, str | Secret):
        return Secret(value) if isinstance(value, str) else value
    raise TypeError("Expected text")
