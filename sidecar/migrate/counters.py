"""The counter plugins as queries that give the same tags and field names."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sidecar.migrate import epl, patterns
from sidecar.migrate.model import Notes, Query
from sidecar.migrate.options import Options, Unconvertible

_UNITS = {"minute": 60, "second": 1, "hour": 3600, "day": 86400}
_TAG_COLUMN, _PREFIX_COLUMN = "_tag", "_prefix"


@dataclass
class _Counter:
    interval: float
    columns: dict[str, str] = field(default_factory=dict)
    tag: str = ""
    """The results' tag, or its start if `tag_end` is set."""
    tag_end: str = ""
    """An expression. Records are counted apart by its value."""
    tags: Callable[[str], str] | None = None
    prefix: str = ""
    """An expression too. Its values start the field names, all in one record."""
    keys: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    having: list[str] = field(default_factory=list)
    offset: int = 0
    omit_nulls: bool = False

    def sql(self, target: str) -> str:
        hidden = {_TAG_COLUMN: self.tag_end, _PREFIX_COLUMN: self.prefix}
        columns = {name: value for name, value in hidden.items() if value} | self.columns
        keys = [*filter(None, hidden.values()), *self.keys]
        always = "" if keys or self.having else ', "FORCE_UPDATE, START_EAGER"'
        source = f"{target}({' AND '.join(self.conditions)})" if self.conditions else target
        lines = [
            "SELECT\n" + ",\n".join(f"  {value} AS {epl.name(name)}" for name, value in columns.items()),
            f"FROM {source}.win:time_batch({self.interval:g} sec, {self.offset}L{always})",
            f"GROUP BY {', '.join(keys)}" if keys else "",
            f"HAVING {' AND '.join(self.having)}" if self.having else "",
        ]
        return "".join(f"{line}\n" for line in lines if line)

    def entry(self, target: str) -> dict[str, Any]:
        entry = {
            "tag": self.tag + (f"${{record.{_TAG_COLUMN}}}" if self.tag_end else ""),
            "exclude": [_TAG_COLUMN] if self.tag_end else None,
            "pivot": _PREFIX_COLUMN if self.prefix else None,
            "omit_nulls": self.omit_nulls,
            "sql": self.sql(target),
        }
        return {key: value for key, value in entry.items() if value}


def _unit(options: Options) -> int:
    return _UNITS[options.choice("unit", *_UNITS)]


def _either(options: Options, *keys: str) -> str:
    """The value of an option that has an older name too."""
    return next(filter(None, [options.fixed(key, "") for key in keys]), "")


def _spread_by_tag(
    counter: _Counter, options: Options, default_tag: str, before: str = "", after: str = "_"
) -> None:
    """`aggregate` and `output_per_tag`: a tag's counts go under a tag of their own, or in prefixed fields."""
    removed = _either(options, "remove_tag_prefix", "input_tag_remove_prefix")
    added = _either(options, "add_tag_prefix", "tag_prefix")
    by_tag = options.choice("aggregate", "tag", "all") == "tag"
    short_tag = epl.without_prefix(epl.TAG, removed)
    counter.tag = options.fixed("tag", default_tag)
    if options.flag("output_per_tag"):
        counter.tag = (f"{added}." if added else "") + ("" if by_tag else "all")
        if by_tag:
            counter.tag_end = short_tag
            counter.tags = lambda read: patterns.surrounded(
                counter.tag, patterns.without_prefix(read, removed)
            )
    elif by_tag:
        counter.prefix = epl.joined(epl.string(before), short_tag, epl.string(after))
    if not counter.prefix:
        counter.columns = {before + name: value for name, value in counter.columns.items()}


def _datacounter(options: Options) -> _Counter:
    counter = _Counter(options.seconds("count_interval", _unit(options)), omit_nulls=True)
    value, named = epl.field(options.required("count_key")), options.numbered("pattern")
    if not named:
        raise Unconvertible("pattern1 is missing")
    bucket = f"first_match({value}, {', '.join(epl.regex(regex) for _, regex in named)})"
    outcast = options.flag("outcast_unmatched")
    total = f"count(1, {bucket} > 0)" if outcast else f"count({value})"
    for number, name in enumerate(["unmatched", *(name for name, _ in named)]):
        count = counter.columns[f"{name}_count"] = f"count(1, {bucket} = {number})"
        counter.columns[f"{name}_rate"] = epl.rate(count, counter.interval)
        if number or not outcast:
            counter.columns[f"{name}_percentage"] = f"{count} * 100 / nullif({total}, 0)"
    if options.flag("output_messages"):
        counter.columns["messages"] = f"count({value})"
    _spread_by_tag(counter, options, "datacount")
    return counter


def _numeric_monitor(options: Options) -> _Counter:
    interval = options.seconds("count_interval", 60)
    counter = _Counter(_unit(options) if "unit" in options else interval, omit_nulls=True)
    value = epl.number(options.required("monitor_key"))
    counter.conditions = [f"{value} IS NOT NULL"]
    counter.columns = {"num": "count(*)"} | {
        name: f"{name}({value})" for name in ("min", "max", "avg", "sum")
    }
    for percent in options.items("percentiles"):
        if not re.fullmatch("[0-9]{1,3}", percent):
            raise Unconvertible("percentiles are not whole numbers")
        # One place lower than `percentile` looks.
        index = f"Math.max(Math.floorDiv(count(*) * {percent}, 100) - 1, 0)"
        counter.columns[f"percentile_{int(percent)}"] = f"array_sort(window({value})).get({index})"
    key_prefix = options.fixed("output_key_prefix", "")
    _spread_by_tag(counter, options, "monitor", before=key_prefix and f"{key_prefix}_")
    return counter


def _flowcounter(options: Options) -> _Counter:
    counter = _Counter(_unit(options), tag=options.fixed("tag", "flowcount"))
    amounts = {"count": "count(*)"}
    if keys := options.items("count_keys"):
        sizes = ["record_size()"] if keys == ["*"] else [f"octet_length({epl.text(key)})" for key in keys]
        amounts["bytes"] = f"coalesce(sum({' + '.join(sizes)}), 0)"
    rates = {f"{name}_rate": epl.rate(amount, counter.interval) for name, amount in amounts.items()}
    counter.columns = amounts | rates
    short_tag = epl.without_prefix(epl.TAG, options.fixed("input_tag_remove_prefix", None))
    delimiter, by_tag = options.fixed("delimiter", "_"), options.choice("aggregate", "tag", "all") == "tag"
    if options.choice("output_style", "joined", "tagged") == "tagged":
        counter.columns["tag"], counter.keys = short_tag, [short_tag]
    elif by_tag:
        counter.prefix = epl.joined(short_tag, epl.string(delimiter))
    if options.flag("delete_idle") and by_tag:
        counter.having = ["count(*) > 0"]
    zone = options.fixed("timestamp_timezone", "+0000")
    if options.flag("timestamp_counting") and counter.interval == _UNITS["day"]:
        if not (found := re.fullmatch(r"([+-])([0-9]{2}):?([0-9]{2})", zone)):
            raise Unconvertible("timestamp_timezone is not an offset such as +0900")
        counter.offset = -int(found[1] + str(int(found[2]) * 60 + int(found[3]))) * 60_000 % 86_400_000
    return counter


def _group_key(options: Options, delimiter: str) -> str:
    keys = options.items("group_by_keys")
    if expression := options.fixed("group_by_expression", ""):
        pieces = re.split(r"\$\{(\w+)\}", expression)
        if re.search(r"[$#]\{", "".join(pieces[::2])) or {"tags", "time", "hostname"} & set(pieces[1::2]):
            raise Unconvertible("group_by_expression holds Ruby")
        pieces[::2] = map(epl.string, pieces[::2])
        pieces[1::2] = [epl.TAG if key == "tag" else epl.text(key) for key in pieces[1::2]]
        key = epl.joined(*pieces)
    else:
        key = f" || {epl.string(delimiter)} || ".join(epl.text(key, "undef") for key in keys)
    cases = ""
    for replacement, regex in dict(options.numbered("pattern")).items():
        java = re.sub(r"\\(\d)|[$\\]", lambda mark: f"${mark[1]}" if mark[1] else "\\" + mark[0], replacement)
        arguments = f"{key}, {epl.regex(regex)}"
        cases += f" WHEN regexp_like({arguments}) THEN regexp_replace({arguments}, {epl.string(java)})"
    return f"CASE{cases} ELSE {key} END" if cases and key else key


def _groupcounter(options: Options) -> _Counter:
    counter = _Counter(
        options.seconds("count_interval", _unit(options)), having=["count(*) > 0"], omit_nulls=True
    )
    delimiter = options.fixed("delimiter", "_")
    key = _group_key(options, delimiter)
    counter.columns[options.fixed("count_suffix", "_count")] = "count(*)"
    for name, template in (("min", "min({})"), ("max", "max({})"), ("avg", "sum({}) / count(*)")):
        suffix = options.fixed(f"{name}_suffix", f"_{name}")
        if measured := options.fixed(f"{name}_key", ""):
            counter.columns[(delimiter if key else "") + measured + suffix] = template.format(
                epl.number(measured)
            )
    _spread_by_tag(counter, options, "groupcount", after=delimiter)
    counter.prefix = epl.joined(counter.prefix, key)
    return counter


def _found(key: str, regex: str) -> str:
    # In Ruby, ^ and $ match at every line. Java's (?m) does that too, but not in an empty text.
    by_line = "(?m)" if re.search(r"(?<![\\\[])[$^]", regex) and regex != "^$" else ""
    return f"regexp_like({epl.text(key)}, {epl.regex(regex, by_line)})"


def _thresholds(options: Options) -> list[str]:
    signs = {"less_than": "<", "less_equal": "<=", "greater_than": ">", "greater_equal": ">="}
    limits = {sign: options.required(key) for key, sign in signs.items() if key in options}
    comparator = options.choice("comparator", ">=", "<=")
    if "threshold" in options or not limits:
        limits[comparator] = options.fixed("threshold", "1")
    if not all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", limit) for limit in limits.values()):
        raise Unconvertible("a threshold is not a number")
    return ["count(*) > 0", *(f"count(*) {sign} {limit}" for sign, limit in limits.items())]


def _tag_slice(bounds: str) -> str:
    """Ruby's `tag.split('.')[first..last]`."""
    if not (found := re.fullmatch(r"(-?[0-9]+)\.\.(-?[0-9]+)", bounds)):
        raise Unconvertible("remove_tag_slice is not like 0..-2")
    parts, first, last = f"split({epl.TAG}, '.')", int(found[1]), int(found[2])
    start, end = (f"{parts}.size() - {-index}" if index < 0 else str(index) for index in (first, last))
    head = f"{parts}.take({end} + 1)"
    return f"array_join({head}.takeLast({head}.size() - ({start})), '.')"


def _retag(counter: _Counter, options: Options) -> None:
    added, removed = (options.fixed(f"{verb}_tag_prefix", "").removesuffix(".") for verb in ("add", "remove"))
    ending, cut = (options.fixed(f"{verb}_tag_suffix", "").removeprefix(".") for verb in ("add", "remove"))
    bounds = options.fixed("remove_tag_slice", "")
    counter.tag = _either(options, "tag", "output_tag")
    is_edited = any([added, removed, ending, cut, bounds])
    if options.fixed("aggregate", "") == "all" or (counter.tag and not is_edited):
        return
    middle = epl.without_prefix(_tag_slice(bounds) if bounds else epl.TAG, removed)
    if cut:
        middle = f"regexp_replace({middle}, {epl.string(re.escape('.' + cut) + '$')}, '')"
    counter.tag, ending = (f"{added}." if added else "" if is_edited else "count."), ending and f".{ending}"
    counter.tag_end = epl.joined(middle, epl.string(ending))
    counter.tags = lambda read: patterns.surrounded(
        counter.tag, patterns.EVERYTHING if cut or bounds else patterns.without_prefix(read, removed), ending
    )


def _grepcounter(options: Options) -> _Counter:
    counter = _Counter(
        options.seconds("count_interval", 5), {"count": "count(*)"}, having=_thresholds(options)
    )
    wanted, unwanted = options.numbered("regexp"), options.numbered("exclude")
    regex, exclude = options.fixed("regexp", ""), options.fixed("exclude", "")
    delimiter = _either(options, "delimiter", "output_with_joined_delimiter")
    if key := options.fixed("input_key", ""):
        wanted, unwanted = [(key, regex)] * bool(regex), [(key, exclude)] * bool(exclude)
        messages = f"window({epl.field(key)})"
        counter.columns["message"] = (
            f"array_join({messages}, {epl.string(delimiter)})" if delimiter else messages
        )
    counter.conditions = [_found(*pair) for pair in wanted] + [f"NOT {_found(*pair)}" for pair in unwanted]
    if options.choice("aggregate", "tag", "in_tag", "out_tag", "all") in ("tag", "in_tag"):
        counter.columns |= {"input_tag": epl.TAG, "input_tag_last": f"split_part({epl.TAG}, '.', -1)"}
        counter.keys = [epl.TAG]
    _retag(counter, options)
    return counter


COUNTERS = {
    "datacounter": _datacounter,
    "numeric_monitor": _numeric_monitor,
    "flowcounter": _flowcounter,
    "groupcounter": _groupcounter,
    "grepcounter": _grepcounter,
}


def counter_query(options: Options, name: str, target: str, label: str, notes: Notes) -> Query:
    counter = COUNTERS[options.element.type](options)
    if not counter.tag_end and not re.fullmatch(r"[^\s{},*/\\]+", counter.tag):
        raise Unconvertible("tag is missing, or is not a plain tag")
    notes.needless(
        options.element, options.finish("store_file|store_storage|samples_limit|replace_invalid_sequence")
    )
    return Query(name, counter.entry(target), options.element, label, counter.tags or counter.tag)
