"""The file and stdout outputs."""

import re
from typing import Any

from sidecar.migrate.model import Notes
from sidecar.migrate.options import Options, Unconvertible
from sidecar.outputs.registry import find_output

_DAY = 86400
_SLICES = ((_DAY, "%Y%m%d"), (3600, "%Y%m%d%H"), (60, "%Y%m%d%H%M"), (1, "%Y%m%d%H%M%S"))
_READ_APART = ("utc", "timezone", "time_key", "tag_key", "format")
_OF_OUT_FILE_ONLY = ("output_time", "output_tag")


def _zone(options: Options) -> dict[str, Any]:
    is_utc = options.flag("utc") | (not options.flag("localtime", True))
    zone = options.text("timezone", None)
    return {"timezone": zone} if zone else {"utc": True} if is_utc else {}


def _lines(options: Options) -> dict[str, Any]:
    """v0.12 has these options flat. v1 has them in `<format>` and `<inject>`."""
    formatter, inject = options.section("format"), options.section("inject")
    kind = formatter.element.type or options.fixed("format", "out_file")
    lines: dict[str, Any] = {} if kind in ("out_file", "stdout") else {"format": kind}
    for source in (options, formatter):
        lines |= source.shared_with(find_output("stdout").options_type, but=_READ_APART)
        source.skip("format")
        if not source.flag("add_newline", True):
            raise Unconvertible("the sidecar ends every line with a newline")
        for added in ("time", "tag"):
            key = source.text(f"{added}_key", added)
            if source.flag(f"include_{added}_key"):
                lines[f"{added}_key"] = key
    lines |= {key: inject.text(key, "") for key in ("time_key", "tag_key", "time_format") if key in inject}
    if inject.fixed("time_type", "float") != "string" and "time_key" in inject:
        raise Unconvertible("the sidecar injects a time only as text")
    if "format" in lines:  # fluentd ignores them there
        lines = {key: value for key, value in lines.items() if key not in _OF_OUT_FILE_ONLY}
    return lines | (_zone(options) | _zone(inject) | _zone(formatter))


def stdout(options: Options, notes: Notes) -> dict[str, Any]:
    converted = _lines(options)
    notes.needless(options.element, options.finish("output_type"))
    return converted


def _time_slice(options: Options, buffer: Options, notes: Notes) -> str:
    if "time_slice_format" in options:
        return options.required("time_slice_format")
    keys = re.split(r"[,\s]+", buffer.element.argument)
    if buffer.element.argument and "time" not in keys:
        return ""
    timekey = buffer.seconds("timekey", _DAY)
    length, pattern = next((entry for entry in _SLICES if timekey >= entry[0]), _SLICES[-1])
    if timekey != length:
        notes.add(options.element, f"a new file starts every {length} s, not every {timekey:g} s")
    return pattern


def _path(options: Options, time_slice: str) -> str:
    """The name that fluentd gave the first file of each slice."""
    path = options.text("path", "")
    if "${chunk_id}" in path or not path:
        raise Unconvertible("the path is missing, or names fluentd's chunks")
    index = "" if options.flag("append") else "_0"
    suffix = options.text("path_suffix", ".log")
    suffix = suffix if options.flag("add_path_suffix", True) else ""
    if "*" in path:
        return path.replace("*", time_slice + index)
    has_time = "time_slice_format" not in options and any(
        mark in path for mark in re.findall("%.", time_slice)
    )
    return path + ("" if has_time or not time_slice else f".{time_slice}") + index + suffix


def file(options: Options, notes: Notes) -> dict[str, Any]:
    buffer = options.section("buffer")
    lines = _lines(options)
    converted: dict[str, Any] = {"path": _path(options, _time_slice(options, buffer, notes))}
    for key in ("symlink_path", "compress", "file_permission", "dir_permission"):
        if key in options:
            converted[key] = options.text(key, "")
    if wait := options.text("time_slice_wait", None) or buffer.text("timekey_wait", None):
        converted["timekey_wait"] = wait

    names_zone: dict[str, Any] = {"utc": True} if buffer.flag("timekey_use_utc") else _zone(options)
    if zone := buffer.text("timekey_zone", None):
        names_zone = {"timezone": zone}
    lines_zone: dict[str, Any] = {key: lines.pop(key) for key in ("utc", "timezone") if key in lines}
    if lines_zone != names_zone and ("format" not in lines or "time_key" in lines):
        notes.add(options.element, "file names and the times in lines now share one time zone")
        names_zone = names_zone or lines_zone
    buffer.skip(*buffer.element.values)
    notes.needless(options.element, options.finish("recompress|symlink_path_use_relative"))
    return converted | lines | names_zone
