"""How Java writes values and counts characters."""

import re
from typing import Annotated

from sidecar.functions.parameters import from_text
from sidecar.values import Value

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


def java_text(value: Value) -> str:
    """What `String.valueOf` gives."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float() if value and not 1e-3 <= abs(value) < 1e7:
            from decimal import Decimal

            digits, _, exponent = f"{Decimal(repr(value)).normalize():e}".partition("e")
            return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}"
        case list():
            return f"[{', '.join(map(java_text, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}={java_text(item)}" for key, item in value.items()) + "}"
    return str(value)


def _surrogate_pair(found: re.Match[str]) -> str:
    high, low = divmod(ord(found[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def code_units(text: str) -> str:
    """The text in UTF-16, where an emoji takes two places, so that indexes are Java's."""
    return text if text.isascii() else _ASTRAL.sub(_surrogate_pair, text)


def code_points(units: str) -> str:
    return units if units.isascii() else units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


type CodeUnits = Annotated[str, from_text(code_units)]
