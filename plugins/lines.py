"""fluentd's line formats, shared by the file and stdout outputs."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from datetime import UTC, tzinfo
from itertools import groupby
from typing import Literal

import msgspec

from sidecar.plugin import (
    ISO_SECONDS,
    Record,
    Section,
    TimeFormat,
    field_value,
    find_zone,
    to_number,
    to_text,
)

type Run = tuple[int, list[Record]]
type Format = Literal["out_file", "json", "ltsv", "csv", "single_value"]

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]")
_NAMED_DELIMITERS = {"TAB": "\t", "\\t": "\t", "SPACE": " ", "COMMA": ","}
_FORMATS_OF_OPTION = {
    "delimiter": ("out_file", "ltsv", "csv"),
    "output_time": ("out_file",),
    "output_tag": ("out_file",),
    "label_delimiter": ("ltsv",),
    "fields": ("csv",),
    "force_quotes": ("csv",),
    "escape_formulas": ("csv",),
    "message_key": ("single_value",),
    "time_key": ("out_file", "json", "ltsv", "csv"),
    "tag_key": ("out_file", "json", "ltsv", "csv"),
}
_json_lines = msgspec.json.Encoder().encode_lines


class LineOptions(Section, frozen=True, kw_only=True):
    format: Format = "out_file"
    timezone: str | None = None
    utc: bool = False
    time_format: str | None = None
    time_key: str | None = None
    tag_key: str | None = None
    delimiter: str | None = None
    output_time: bool = True
    output_tag: bool = True
    label_delimiter: str = ":"
    fields: tuple[str, ...] = ()
    force_quotes: bool = True
    escape_formulas: bool = True
    message_key: str = "message"

    def __post_init__(self) -> None:
        for field in msgspec.structs.fields(LineOptions):
            formats = _FORMATS_OF_OPTION.get(field.name)
            if formats and self.format not in formats and getattr(self, field.name) != field.default:
                raise ValueError(f"{field.name} needs format: {' or '.join(formats)}")
        if self.format == "csv" and not self.fields:
            raise ValueError("format: csv needs fields, the columns to write")
        if self.format == "csv" and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError("a csv delimiter is one character, other than a quote or a line break")
        if self.utc and self.timezone:
            raise ValueError("give utc or timezone, not both")

    @property
    def zone(self) -> tzinfo | None:
        """None is the machine's own zone."""
        if self.timezone:
            return find_zone(self.timezone)
        return UTC if self.utc else None

    @property
    def separator(self) -> str:
        if not self.delimiter:
            return "," if self.format == "csv" else "\t"
        return _NAMED_DELIMITERS.get(self.delimiter, self.delimiter)


class LineFormat:
    def __init__(self, options: LineOptions) -> None:
        self._options = options
        self._separator = options.separator
        default_time = "%Y-%m-%dT%H:%M:%SZ" if options.utc else ISO_SECONDS
        self._time = TimeFormat(options.time_format or default_time, options.zone)
        encoders: dict[Format, Callable[[list[Record]], bytes]] = {
            "ltsv": self._ltsv,
            "csv": self._csv,
            "single_value": self._single_value,
        }
        self._encode = encoders.get(options.format, _json_lines)

    def lines(self, tag: str, runs: Iterable[Run]) -> bytes:
        """Each line ends in a newline."""
        return b"".join(
            self._lines_at(time, tag, [record for _, records in same_time for record in records])
            for time, same_time in groupby(runs, lambda run: self._time(run[0]))
        )

    def _lines_at(self, time: str, tag: str, records: list[Record]) -> bytes:
        options = self._options
        if added := {key: text for key, text in ((options.time_key, time), (options.tag_key, tag)) if key}:
            records = [record | added for record in records]
        lines = self._encode(records)
        if options.format != "out_file":
            return lines
        columns = [time] * options.output_time + [CONTROL_CHARACTERS.sub("_", tag)] * options.output_tag
        prefix = "".join(column + self._separator for column in columns).encode()
        return prefix + lines.replace(b"\n", b"\n" + prefix, len(records) - 1)

    def _ltsv(self, records: list[Record]) -> bytes:
        separator, colon = self._separator, self._options.label_delimiter
        lines = [
            separator.join(
                f"{label.replace(colon, '_')}{colon}{to_text(value) or ''}".replace(separator, " ")
                for label, value in record.items()
            )
            for record in records
        ]
        return "".join([line.replace("\n", " ").replace("\r", " ") + "\n" for line in lines]).encode()

    def _csv(self, records: list[Record]) -> bytes:
        options = self._options
        cell = _inert_cell if options.escape_formulas else to_text
        text = io.StringIO()
        writer = csv.writer(
            text,
            delimiter=self._separator,
            quoting=csv.QUOTE_ALL if options.force_quotes else csv.QUOTE_MINIMAL,
            lineterminator="\n",
        )
        writer.writerows([cell(field_value(record, name)) for name in options.fields] for record in records)
        return text.getvalue().encode()

    def _single_value(self, records: list[Record]) -> bytes:
        values = [to_text(field_value(record, self._options.message_key)) or "" for record in records]
        return "\n".join([*values, ""]).encode()


def _inert_cell(value: object) -> str | None:
    """A leading apostrophe keeps a spreadsheet from running a sender's text as a formula."""
    text = to_text(value)
    if text and len(text) > 1 and text[0] in "=+-@\t\r" and to_number(text) is None:
        return "'" + text
    return text
