"""A YAML or JSON file as a tree of nodes that know where they stand."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import yaml
from yaml import Node

from sidecar.pipeline.rules import Fault, Place

_LARGEST_FILE = 16 * 2**20
_DEEPEST = 100

# YAML would end an unquoted `${tag}` at its braces inside `{...}`, so the parser sees stand-ins.
_PLACEHOLDER = re.compile(r"\$\{(?:[^\s{}]|\{[^\s{}]*\})*\}")
_PUNCTUATION, _STAND_INS = "{}[]", "\ufdd0\ufdd1\ufdd2\ufdd3"
_HIDE, _RESTORE = str.maketrans(_PUNCTUATION, _STAND_INS), str.maketrans(_STAND_INS, _PUNCTUATION)

# Where JSON is not YAML: pairs of escaped surrogates, and characters that YAML bans or breaks lines at.
_JSON_ONLY = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|[\t\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
)

_ODD_SPACE = re.compile(r"(?:^ *-?|:)[\xa0\u3000]", re.MULTILINE)
_HINTS = (
    (r"^\s*\t", "indent with spaces, not tabs"),
    (r"^\s*```", "remove the Markdown fence"),
    (r"[:\-\[,]\s*[*%@`]|:\s+\{[^:]*\}\S", "put a value in quotes if it starts with one of * { % @ `"),
    (r"^\s*<\w", "this looks like fluentd's syntax, which `sidecar migrate` converts"),
    (r"sql:\s*[^\s|>]", "write a query as `sql: |`, with its text on the lines below"),
)


class ConfigError(Exception):
    """Each fault starts with its file, line and column."""

    def __init__(self, faults: Iterable[str]) -> None:
        self.faults = list(faults)
        super().__init__("\n".join(self.faults))


class Document:
    """Raises ConfigError if the file is not one YAML document."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = _read(path)
        self.marks: dict[Place, Node] = {}
        """The node to point at for each place that was read."""
        self._source = _PLACEHOLDER.sub(lambda found: found[0].translate(_HIDE), self.text)
        try:
            self._check_depth()
            self.root: Node | None = yaml.compose(self._source, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            raise ConfigError([self._syntax_fault(error)]) from None
        except yaml.reader.ReaderError as error:
            line = self._source.encode()[: error.position].count(b"\n") + 1
            raise ConfigError([f"{path}:{line}: {error.reason}"]) from None

    def _check_depth(self) -> None:
        """Composing recurses in C, where too deep a file would crash the process."""
        depth = 0
        for event in yaml.parse(self._source, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST and event.start_mark:
                raise ConfigError([f"{self.path}:{event.start_mark.line + 1}: nested over {_DEEPEST} deep"])

    def _syntax_fault(self, error: yaml.MarkedYAMLError) -> str:
        # The line itself is not shown: it may hold a password.
        line, column = (error.problem_mark.line, error.problem_mark.column) if error.problem_mark else (0, 0)
        message = str(error.problem)
        if error.context and error.context_mark:
            message += f" ({error.context} on line {error.context_mark.line + 1})"
        text = "".join(self.text.split("\n")[line : line + 1])
        hint = next((f"; {hint}" for pattern, hint in _HINTS if re.search(pattern, text)), "")
        if not hint and (odd := _ODD_SPACE.search(self.text)):
            hint = f"; line {self.text.count('\n', 0, odd.start()) + 1} has a wide or no-break space"
        return f"{self.path}:{line + 1}:{column + 1}: not valid YAML: {message}{hint}"

    def position(self, fault: Fault) -> tuple[int, int]:
        """The line and column of the fault's place, or of the nearest one that the file has."""
        place = fault.place
        while place and place not in self.marks:
            place = place[:-1]
        node = self.marks.get(place)
        if node is None:
            return 1, 1
        if (
            fault.in_text
            and isinstance(node, yaml.ScalarNode)
            and (found := self._within(node, *fault.in_text))
        ):
            return found
        return node.start_mark.line + 1, node.start_mark.column + 1

    def _within(self, node: yaml.ScalarNode, line: int, column: int) -> tuple[int, int] | None:
        """Follow a scalar's visible characters through the file, however it is indented or folded."""
        lines = node.value.split("\n")
        wanted = "".join([*lines[: line - 1], *(text[:column] for text in lines[line - 1 : line])])
        offset = node.start_mark.index - 1
        if node.style in ("|", ">"):
            offset = self._source.find("\n", offset + 1)
        for character in "".join(wanted.split()):
            offset = self._source.find(character, offset + 1, node.end_mark.index)
            if offset < 0:
                return None
        return self._source.count("\n", 0, offset) + 1, offset - self._source.rfind("\n", 0, offset)

    def describe(self, faults: Iterable[Fault]) -> list[str]:
        """In the order of the file."""
        placed = sorted({(self.position(fault), fault.message) for fault in faults})
        return [f"{self.path}:{line}:{column}: {message}" for (line, column), message in placed]


def scalar_text(node: Node) -> str:
    text: str = node.value
    return text.translate(_RESTORE) if "$" in text else text


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise ConfigError([f"{path}: larger than {_LARGEST_FILE >> 20} MiB, which is the limit"])
        text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise ConfigError([f"{path}: {error.strerror}"]) from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise ConfigError([f"{path}:{line}: this line is not UTF-8; save the file as UTF-8"]) from None
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return text
    return _JSON_ONLY.sub(_as_yaml, text)


def _as_yaml(found: re.Match[str]) -> str:
    if found[0] in ("\\\\", "\t"):
        return found[0].replace("\t", " ")
    character = json.loads(f'"{found[0]}"')
    return f"\\U{ord(character):08x}"
