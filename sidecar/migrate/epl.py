"""Pieces of generated EPL, in which users' text stays text."""

import re

from sidecar.migrate.options import Unconvertible

TAG = "record_tag()"


def string(text: str) -> str:
    """A backslash is doubled only where it would start one of the query language's own escapes."""
    return "'" + re.sub(r"\\(?=[\\'\"ntru]|$)|'", r"\\\g<0>", text) + "'"


def name(text: str) -> str:
    if "`" in text or not text:
        raise Unconvertible(f"a query cannot name the field {text!r}")
    return f"`{text}`"


def field(key: str) -> str:
    """NULL where a record lacks it. Without NULLABLE, EPL would skip the record."""
    return f"NULLABLE({name(key)})"


def number(key: str) -> str:
    return f"cast({field(key)}, double)"


def text(key: str, absent: str = "") -> str:
    return f"coalesce(cast({field(key)}, string), {string(absent)})"


def regex(ruby: str, flags: str = "") -> str:
    """Ruby's `(?m)` is Java's `(?s)`, and its `\\h` is a hexadecimal digit."""

    def translate(found: re.Match[str]) -> str:
        if found[0][0] == "(":
            return found[0].replace("m", "s")
        return {r"\h": r"\p{XDigit}", r"\H": r"\P{XDigit}"}.get(found[0], found[0])

    return string(flags + re.sub(r"\\.|\(\?[imx-]+[:)]", translate, ruby))


def joined(*parts: str) -> str:
    return " || ".join(part for part in parts if part not in ("", "''"))


def without_prefix(value: str, prefix: str | None) -> str:
    return f"regexp_replace({value}, {string('^' + re.escape(prefix + '.'))}, '')" if prefix else value


def rate(count: str, interval: float) -> str:
    """Per second, cut to two decimal places."""
    return f"Math.floor({count} * 100 / {interval:g}) / 100"
