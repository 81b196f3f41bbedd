"""Turning rows into bulk actions whose ids make a retry harmless.

A row's id is its position in this output's queue, so equal rows and other sidecars' rows stay distinct.
A row that can be revised takes its id from its key instead, and its position becomes the document's
external version: the cluster then ignores a stale request that arrives after a newer one.
"""

import re
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from datetime import UTC
from functools import lru_cache
from hashlib import blake2b

import msgspec

from sidecar.plugin import (
    Parcel,
    Refusal,
    Row,
    Template,
    TimeFormat,
    field_value,
    find_zone,
    parse_timestamp,
    to_text,
)

from .fields import indexable
from .options import ElasticsearchOptions

_FORBIDDEN_IN_INDEX = re.compile(r'[\x00-\x20\x7f\\/*?"<>|,#:]')
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:?\d\d)?", re.ASCII)
_LONGEST_INDEX = 255
_LONGEST_ID = 512
_LAST_MILLISECOND = 253_402_214_400_000  # A day before the year 10000, in any zone.
_json = msgspec.json.Encoder().encode


class Action(msgspec.Struct, gc=False):
    row: Row
    operation: str
    index: str
    lines: bytes


class _Target(msgspec.Struct, omit_defaults=True, gc=False):
    index: str = msgspec.field(name="_index")
    id: str = msgspec.field(name="_id")
    version: int | None = None
    version_type: str | None = None


def _digest(*parts: object) -> str:
    return urlsafe_b64encode(blake2b(_json(parts), digest_size=15).digest()).decode()


@lru_cache(maxsize=1024)
def _index_part(text: str) -> str:
    return _FORBIDDEN_IN_INDEX.sub("_", text[: _LONGEST_INDEX + 1])


@lru_cache(maxsize=1024)
def _index_fault(name: str, may_be_hidden: bool) -> str | None:
    if name in ("", ".", "..") or name[0] in "_-+" or _FORBIDDEN_IN_INDEX.search(name):
        return f'"{name}" is not a valid index name'
    if name[0] == "." and not may_be_hidden:
        return f'"{name}" would be a hidden or system index'
    if len(name.encode()) > _LONGEST_INDEX:
        return f"the index name is longer than {_LONGEST_INDEX} bytes"
    return None


class ActionBuilder:
    def __init__(self, options: ElasticsearchOptions, origin: str) -> None:
        self._options = options
        self._origin = _digest(origin)[:12]
        self._operation = "create" if options.data_stream_name else options.write_operation
        pattern = options.data_stream_name or options.index or options.index_name or "fluentd"
        if options.logstash_format:
            pattern = (
                options.logstash_prefix + options.logstash_prefix_separator + options.logstash_dateformat
            )
        zone = find_zone(options.timezone) if options.timezone else UTC if options.utc_index else None
        self._index = Template(pattern, escape=_index_part, zone=zone)
        self._removed_keys = [key for key in (*options.remove_keys, options.target_index_key) if key]
        self._may_be_hidden = pattern.startswith(".")
        self.senders_name_indices = self._index.reads_data or bool(options.target_index_key)
        sample = Template(pattern, escape=lambda _: "x").render("", 0, {})
        if fault := _index_fault(sample.lower(), self._may_be_hidden):
            raise ValueError(fault)
        fraction = f".%{options.time_precision}N" if options.time_precision else ""
        self._timestamp = lru_cache(maxsize=16)(TimeFormat(f"%Y-%m-%dT%H:%M:%S{fraction}Z"))

    def build(self, parcels: Sequence[Parcel]) -> tuple[list[Action], list[Refusal]]:
        """At most one action per document, so that retrying some of them cannot reorder its revisions."""
        actions: dict[tuple[str, str], Action] = {}
        refusals = []
        for parcel in parcels:
            for position, row in enumerate(parcel.rows()):
                try:
                    target, action = self._action(parcel, position, row)
                except ValueError as error:
                    refusals.append(row.refuse(str(error)))
                else:
                    if action.operation != "create" or (target.index, target.id) not in actions:
                        actions[target.index, target.id] = action
        return list(actions.values()), refusals

    def _action(self, parcel: Parcel, position: int, row: Row) -> tuple[_Target, Action]:
        options = self._options
        time, timestamp = self._time_of(row)
        target = self._target(self._index_of(row, time), parcel, position, row)
        if row.retracted and self._operation == "index":
            return target, Action(row, "delete", target.index, b'{"delete":%b}\n' % _json(target))
        document = dict(row.record)
        for key in self._removed_keys:
            document.pop(key, None)
        if timestamp is not None and (options.include_timestamp or options.logstash_format):
            document["@timestamp"] = timestamp
        if options.include_tag_key:
            document[options.tag_key] = row.tag
        keep_dots = options.replace_dots == "clashing" or (
            options.replace_dots == "results" and not parcel.query
        )
        lines = b"%b\n%b\n" % (_json({self._operation: target}), _json(indexable(document, keep_dots)))
        return target, Action(row, self._operation, target.index, lines)

    def _time_of(self, row: Row) -> tuple[int, str | None]:
        """The time that dates the index, and the text for `@timestamp`; None keeps the record's own."""
        own = row.record.get("@timestamp")
        given = own
        if given is None and self._options.time_key:
            given = field_value(row.record, self._options.time_key)
        milliseconds = None if given is None else parse_timestamp(given)
        if milliseconds is None or not 0 <= milliseconds < _LAST_MILLISECOND:
            return row.nanoseconds, self._timestamp(row.nanoseconds) if own is None else None
        time = milliseconds * 1_000_000
        return time, given if type(given) is str and _ISO_TIME.fullmatch(given) else self._timestamp(time)

    def _index_of(self, row: Row, time: int) -> str:
        key = self._options.target_index_key
        chosen = key and to_text(row.record.get(key))
        name = (_index_part(chosen) if chosen else self._index.render(row.tag, time, row.record)).lower()
        if fault := _index_fault(name, self._may_be_hidden and not chosen):
            raise ValueError(fault)
        return name

    def _target(self, index: str, parcel: Parcel, position: int, row: Row) -> _Target:
        if self._options.id_key and (own := to_text(field_value(row.record, self._options.id_key))):
            if len(own.encode()) > _LONGEST_ID:
                raise ValueError(f"{self._options.id_key} is longer than the {_LONGEST_ID} bytes of an _id")
            return _Target(index, own)
        if row.key is None or self._operation == "create":
            return _Target(index, f"{self._origin}-{parcel.sequence:x}-{position:x}")
        identity = _digest(self._origin, parcel.query, row.nanoseconds, row.key)
        return _Target(index, identity, parcel.sequence + 1, "external")
