"""Reading YAML nodes as typed values, going on after a fault so that all of them show at once.

The expected type decides what a scalar means: `type: null`, `tag: no` and `password: 0123` are text.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

import msgspec
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from sidecar.config.document import Document, scalar_text
from sidecar.config.section import Secret, convert
from sidecar.config.substitution import Substitutions, Unavailable
from sidecar.pipeline.rules import Fault, Place
from sidecar.suggest import did_you_mean

FAILED: Any = object()
"""Stands for a value whose fault has been noted."""

_MOST_VALUES = 2_000_000
_DEEPEST = 120
_SEQUENCES = (tuple, list, set, frozenset)
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|timestamp|value|merge)")
_INTEGER = re.compile(r"[-+]?(?:0|[1-9](?:_?\d){0,30})", re.ASCII)
_FLOAT = re.compile(r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_TYPE_NAMES = {"str": "text", "int": "an integer", "float": "a number", "bool": "true or false"}

type Entries = dict[str, tuple[Node, Node]]
"""A mapping's key and value nodes, by key."""


class Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.substitutions = Substitutions(document.path.parent)
        self.faults: list[Fault] = []
        self.unavailable: list[Fault] = []
        """Those of the faults that only say that this machine lacks a variable or a file."""
        self._values_left = _MOST_VALUES

    def fault(self, place: Place, cause: object, node: Node | None = None) -> Any:
        if node is not None:
            self.document.marks[place] = node
        self.faults.append(Fault.at(place, cause))
        return FAILED

    def describe(self, faults: list[Fault]) -> list[str]:
        hidden = (Fault(f.place, self.substitutions.hide(f.message), f.in_text) for f in faults)
        return self.document.describe(hidden)

    def read(self, node: Node, kind: Any, place: Place) -> Any:
        """Items of a list or a map that fail are left out. A section with a fault fails whole."""
        self._values_left -= 1
        if self._values_left < 0 or len(place) > _DEEPEST:
            return FAILED if self.faults else self.fault(place[:2], "aliases expand without end", node)
        if isinstance(node, ScalarNode) or place not in self.document.marks:
            self.document.marks[place] = node
        if not _STANDARD_TAG.fullmatch(node.tag):
            return self.fault(place, f"the YAML tag {node.tag} is unknown; quote a value that starts with !")
        members, checks = _unwrap(kind)
        faults = len(self.faults)
        value = self._read_as_member(node, kind, members, place)
        if len(self.faults) > faults or Any in members:
            return value
        try:
            value = convert(value, kind)
            for check in checks if value is not None else ():
                check(value)
        except ValueError as error:
            return self.fault(place, _plain_words(error))
        return value

    def _read_as_member(self, node: Node, kind: Any, members: list[Any], place: Place) -> Any:
        anything = Any in members
        mapping = dict if anything else next(filter(_is_mapping, members), None)
        sequence = list if anything else next(filter(_is_sequence, members), None)
        scalars = [member for member in members if not _is_mapping(member) and not _is_sequence(member)]
        if isinstance(node, SequenceNode):
            if sequence is None:
                return self.fault(place, f"expected {_expectation(members)}, but found a list")
            return self._read_items(node.value, sequence, place)
        if mapping and (isinstance(node, MappingNode) or (is_blank(node) and not anything)):
            return self._read_mapping(node, mapping, place)
        if isinstance(node, ScalarNode) and set(scalars) - {type(None)}:
            return self._read_scalar(node, kind, members, place)
        if node.tag.endswith(":null") and scalars:
            return None
        if sequence and not anything:
            if isinstance(node, ScalarNode) and "," in node.value:
                return self.fault(place, "expected a list: put the items in brackets, as in [a, b]")
            return self._read_items([] if is_blank(node) else [node], sequence, place)
        found = "keys and values" if isinstance(node, MappingNode) else "a single value"
        return self.fault(place, f"expected {_expectation(members)}, but found {found}")

    def _read_items(self, nodes: list[Node], sequence: Any, place: Place) -> list[Any]:
        kinds = [kind for kind in get_args(sequence) if kind is not ...]
        kind = kinds[0] if len(kinds) == 1 else Any
        items = [self.read(node, kind, (*place, index)) for index, node in enumerate(nodes)]
        return [item for item in items if item is not FAILED]

    def _read_mapping(self, node: Node, mapping: Any, place: Place) -> Any:
        faults = len(self.faults)
        entries = self.entries(node, place)
        if (get_origin(mapping) or mapping) in (dict, Mapping):
            kind = get_args(mapping)[1] if get_args(mapping) else Any
            values = {key: self.read(value, kind, (*place, key)) for key, (_, value) in entries.items()}
            return {key: value for key, value in values.items() if value is not FAILED}
        values = self.fields(entries, mapping, place)
        return FAILED if len(self.faults) > faults else self.build(mapping, values, place)

    def entries(self, node: Node, place: Place) -> Entries:
        """Refuses a repeated key, and follows `<<` merges."""
        if not isinstance(node, MappingNode):
            if not is_blank(node):
                self.fault(place, "expected keys and values; is a colon or the space after it missing?", node)
            return {}
        entries = self._merged_entries(node, place, {})
        for key, (key_node, _) in entries.items():
            self.document.marks[*place, key] = key_node
        return entries

    def _merged_entries(self, node: MappingNode, place: Place, seen: dict[int, Entries]) -> Entries:
        own: Entries = {}
        merged: Entries = {}
        seen[id(node)] = own
        for key_node, value in node.value:
            if key_node.tag.endswith(":merge"):
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode) or len(seen) > _DEEPEST:
                        self.fault((*place, "<<"), "expected keys and values to merge", key_node)
                    elif id(source) not in seen:
                        merged = self._merged_entries(source, place, seen) | merged
            elif not isinstance(key_node, ScalarNode):
                self.fault(place, "a key must be plain text", key_node)
            elif (key := scalar_text(key_node)) in own:
                first = own[key][0].start_mark.line + 1
                self.document.marks[*place, key, key_node.start_mark.index] = key_node
                message = Fault.at(place, f'"{key}" is given twice, first on line {first}').message
                self.faults.append(Fault((*place, key, key_node.start_mark.index), message))
            else:
                own[key] = key_node, value
        return merged | own

    def fields(self, entries: Entries, section: type[msgspec.Struct], place: Place) -> dict[str, Any]:
        """The section's fields that could be read, by attribute name."""
        known = {field.encode_name: field for field in msgspec.structs.fields(section)}
        values, hints = {}, ""
        for key, (_, node) in entries.items():
            if key in known:
                values[known[key].name] = self.read(node, known[key].type, (*place, key))
            else:
                hint = did_you_mean(key, known) or f"; the keys here are {', '.join(known) or 'none'}"
                hints += did_you_mean(key, known)
                shown = re.sub(r"(?<=[:= ]).+", "...", key)  # `password:x`, lacking its space, is all key
                message = Fault.at(place, f'unknown key "{shown}"{hint}').message
                self.faults.append(Fault((*place, key), message))
        for key, field in known.items():
            if field.required and key not in entries and f'"{key}"' not in hints:
                self.fault(place, f'the key "{key}" is missing')
        return {name: value for name, value in values.items() if value is not FAILED}

    def build(self, section: type[msgspec.Struct], values: dict[str, Any], place: Place) -> Any:
        try:
            return section(**values)
        except ValueError as error:
            return self.fault(place, error)

    def _read_scalar(self, node: ScalarNode, kind: Any, members: list[Any], place: Place) -> Any:
        # A pasted no-break space would otherwise make `exclude: [password ]` exclude nothing.
        written = scalar_text(node) if node.style else scalar_text(node).strip()
        try:
            # What is untyped is data, such as a test's records.
            text = (
                written
                if Any in members and place[:1] != ("outputs",)
                else self.substitutions.expand(written)
            )
        except Unavailable as error:
            self.fault(place, error)
            self.unavailable.append(self.faults[-1])
            return FAILED
        if Any in members:
            return text if node.style else _resolve(text)
        if is_blank(node):
            return self.fault(place, f"expected {_expectation(members)}, but found nothing")
        if Secret in members:
            self.substitutions.conceal(text, "<secret>")
        resolved = _SWITCHES.get(text.lower(), _resolve(text)) if bool in members else _resolve(text)
        if resolved is None and (node.style or text != written):
            resolved = text
        problems = []
        for candidate in (text, resolved) if node.style else (resolved, text):
            try:
                return convert(candidate, kind)
            except msgspec.ValidationError as error:
                problems.append(error)
        return self.fault(place, _scalar_problem(text, members, problems))


def is_blank(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.value and not node.style


def _resolve(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def _unwrap(kind: Any) -> tuple[list[Any], list[Any]]:
    """The members of a union, and the functions that check its values."""
    checks: list[Any] = []

    def members(kind: Any) -> Iterator[Any]:
        if isinstance(kind, TypeAliasType):
            yield from members(kind.__value__)
        elif get_origin(kind) is Annotated:
            extras = (getattr(note, "extra", None) or {} for note in kind.__metadata__)
            checks.extend(extra["check"] for extra in extras if "check" in extra)
            yield from members(kind.__origin__)
        elif get_origin(kind) is Union:
            for member in get_args(kind):
                yield from members(member)
        else:
            yield type(None) if kind is None else kind

    return list(members(kind)), checks


def _is_mapping(kind: Any) -> bool:
    origin = get_origin(kind) or kind
    return isinstance(origin, type) and issubclass(origin, Mapping | msgspec.Struct)


def _is_sequence(kind: Any) -> bool:
    return (get_origin(kind) or kind) in _SEQUENCES


def _choices(members: list[Any]) -> list[str]:
    return [str(value) for member in members if get_origin(member) is Literal for value in get_args(member)]


def _expectation(members: list[Any]) -> str:
    def words(member: Any) -> str:
        if get_origin(member) is Literal:
            return "one of " + ", ".join(_choices(members))
        if _is_mapping(member):
            return "keys and values"
        return "a list" if _is_sequence(member) else _TYPE_NAMES.get(member.__name__, "text")

    return " or ".join(dict.fromkeys(words(member) for member in members if member is not type(None)))


def _scalar_problem(text: str, members: list[Any], problems: list[msgspec.ValidationError]) -> str:
    for problem in problems:
        if not re.search(r", got `|^Invalid enum|^Expected text", str(problem)):
            return _plain_words(problem)
    return f'expected {_expectation(members)}, but found "{text}"{did_you_mean(text, _choices(members))}'


def _plain_words(error: Exception) -> str:
    names = _TYPE_NAMES | {"array": "a list", "object": "keys and values"}
    message = re.sub(r"`(\w+)`", lambda found: names.get(found[1], found[0]), str(error))
    return message.replace("Expected", "expected", 1)
