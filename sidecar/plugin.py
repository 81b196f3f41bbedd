"""Everything a plugin may import. docs/plugins.md shows how to write one."""

from sidecar.config.section import Duration, Secret, Section, Size, seconds, size_in_bytes
from sidecar.counters import count, drop
from sidecar.functions.date_patterns import DatePattern
from sidecar.functions.declaring import aggregate, function
from sidecar.functions.regexes import Regex
from sidecar.functions.timestamps import Timestamp, parse_timestamp
from sidecar.functions.zones import Zone, find_zone
from sidecar.outputs.clock import ISO_SECONDS, TimeFormat
from sidecar.outputs.contract import Context, Output, Parcel, PermanentError, Refusal, Row
from sidecar.outputs.entries import NANOSECONDS
from sidecar.outputs.registry import output
from sidecar.outputs.template import Template, field_value
from sidecar.outputs.tls import client_tls
from sidecar.values import Number, Record, Value, to_number, to_text

__all__ = [
    "ISO_SECONDS",
    "NANOSECONDS",
    "Context",
    "DatePattern",
    "Duration",
    "Number",
    "Output",
    "Parcel",
    "PermanentError",
    "Record",
    "Refusal",
    "Regex",
    "Row",
    "Secret",
    "Section",
    "Size",
    "Template",
    "TimeFormat",
    "Timestamp",
    "Value",
    "Zone",
    "aggregate",
    "client_tls",
    "count",
    "drop",
    "field_value",
    "find_zone",
    "function",
    "output",
    "parse_timestamp",
    "seconds",
    "size_in_bytes",
    "to_number",
    "to_text",
]
