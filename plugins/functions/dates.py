"""Dates, as in norikra-udf-dateformat."""

from datetime import UTC

from sidecar.plugin import DatePattern, Zone, function


@function(pure=True)
def dateformat(milliseconds: int, pattern: DatePattern, zone: Zone = UTC) -> str:
    """The time as text in a Java date pattern."""
    return pattern.format(milliseconds, zone)
