"""Reads fluentd's config syntax, v0.12 and v1 alike. Ruby is recognised, and never run."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

RUBY = "\ufffc"
"""Stands in a value for embedded Ruby, other than a plain read of the environment."""

DEEPEST = 32
MOST_FILES = 10_000

_BLANK = re.compile(r"(?:\s|#.*)*+")
_LINE_END = re.compile(r"[^\S\n]*(?:#.*)?$", re.MULTILINE)
_OPENING = re.compile(r"<(\w+)[^\S\n]*+([^#]*?|\".*\")\s*>(?=[^\S\n]*(?:#|$))", re.MULTILINE)
_CLOSING = re.compile(r"</(\w+)\s*>")
_KEY = re.compile(r"([^\s#<]+)[^\S\n]*")
_EMBEDDED = r"#\{(?:[^{}]|\{[^{}]*\})*+\}"
_DOUBLE_QUOTED = re.compile(rf'"((?:\\.|{_EMBEDDED}|[^"\\])*+)"', re.DOTALL)
_SINGLE_QUOTED = re.compile(r"'((?:\\.|[^'\\\n])*+)'")
_UNQUOTED = re.compile(r"(?:\S|[^\S\n]++(?!#))*+")
_JSON_TOKEN = re.compile(rf'"(?:\\.|{_EMBEDDED}|[^"\\\n])*+"|#.*|[-+\w.]+|\s+|.')
_JSON_WORD = re.compile(r'[\[\]{}:,"\s].*|#.*|-?\d[-+\d.eE]*|true|false|null', re.DOTALL)
_ENVIRONMENT = re.compile(
    r"""\s*ENV(?:\[|\.fetch\()\s*['"](\w+)['"]\s*(?:[\])]\s*(?:\|\||$)|,)
        \s*(?:'([^'{}]*)'|"([^"\#{}]*)"|([\d.]+|true|false))?\s*\)?\s*""",
    re.VERBOSE,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "b": "\b", "\n": ""}


class SourceError(Exception):
    """A file that neither fluentd nor Norikra would have read. The message has the place."""


@dataclass(eq=False)
class Element:
    name: str
    argument: str
    place: str
    values: dict[str, str] = field(default_factory=dict)
    children: list[Element] = field(default_factory=list)

    @property
    def type(self) -> str:
        return self.values.get("@type") or self.values.get("type", "")

    def named(self, *names: str) -> list[Element]:
        return [child for child in self.children if child.name in names]

    def walk(self) -> Iterator[Element]:
        yield self
        for child in self.children:
            yield from child.walk()

    def __str__(self) -> str:
        heading = " ".join([self.name, *self.argument.split()]).replace(RUBY, "#{...}")
        return f"{self.place}: <{heading}> {self.type}".rstrip()


def inert(text: str) -> str:
    """Keeps a user's own `${env:...}` or `${file:...}` from being expanded in the new config."""
    return re.sub(r"\$(?=\{(?:env|file):)", "$$", text)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from None


def _embedded(code: str) -> str:
    found = _ENVIRONMENT.fullmatch(code)
    if not found:
        return RUBY
    default = next((text for text in found.groups()[1:] if text is not None), None)
    return f"${{env:{found[1]}{'' if default is None else ':-' + default}}}"


def _double_quoted(text: str) -> str:
    def expand(found: re.Match[str]) -> str:
        return _ESCAPES.get(found[1], found[1]) if found[1] else _embedded(found[0][2:-1])

    return re.sub(rf"\\(.)|{_EMBEDDED}", expand, text, flags=re.DOTALL)


def _json(text: str, start: int) -> tuple[str, int] | None:
    """An array or map, which may span lines and hold comments. None for a regex such as `[a-z]+`."""
    depth, pieces = 0, []
    for token in _JSON_TOKEN.finditer(text, start):
        if not _JSON_WORD.fullmatch(token[0]):
            break
        if token[0][0] != "#":
            pieces.append(re.sub(_EMBEDDED, lambda code: _embedded(code[0][2:-1]), token[0]))
        depth += (token[0] in "[{") - (token[0] in "]}")
        if not depth:
            return "".join(pieces), token.end()
    return None


def _value(text: str, start: int) -> tuple[str, int]:
    """What v1 would refuse, such as `"a" b`, is read to the end of the line, as v0.12 does."""
    found: tuple[str, int] | None = None
    if quoted := _DOUBLE_QUOTED.match(text, start):
        found = _double_quoted(quoted[1]), quoted.end()
    elif quoted := _SINGLE_QUOTED.match(text, start):
        found = re.sub(r"\\(['\\])", r"\1", quoted[1]), quoted.end()
    elif text.startswith(("[", "{"), start):
        found = _json(text, start)
    if found and _LINE_END.match(text, found[1]):
        return found
    plain = _UNQUOTED.match(text, start)
    assert plain
    return ("" if plain[0].startswith("#") else plain[0].strip()), plain.end()


class Reader:
    def __init__(self) -> None:
        self.unread: list[str] = []
        """The includes that could not be followed, each with its place and reason."""
        self._open_files: list[Path] = []
        self._file_count = 0

    def read(self, path: Path) -> Element:
        root = Element("", "", str(path))
        self._read_into(root, path, 0)
        return root

    def _read_into(self, parent: Element, path: Path, depth: int) -> None:
        self._open_files.append(path.resolve())
        self._file_count += 1
        text = inert(read_text(path))
        if "\0" in text:
            raise SourceError(f"{path}: this is not UTF-8 text")
        stack, position, line, counted = [parent], 0, 1, 0
        while (position := _BLANK.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, position), position
            place = f"{path}:{line}"
            if depth + len(stack) > DEEPEST:
                raise SourceError(f"{place}: sections and includes are nested more than {DEEPEST} deep")
            if found := _CLOSING.match(text, position):
                if len(stack) == 1 or stack[-1].name != found[1]:
                    expected = f"; </{stack[-1].name}> comes first" if len(stack) > 1 else ""
                    raise SourceError(f"{place}: </{found[1]}> closes nothing{expected}")
                stack.pop()
                position = found.end()
            elif found := _OPENING.match(text, position):
                argument = _value(found[2], 0)[0] if found[2].startswith('"') else found[2]
                if found[1] == "include" and argument.endswith("/"):
                    self._include(stack[-1], argument[:-1].strip(), path, place, depth + len(stack))
                else:
                    stack.append(Element(found[1], argument, place))
                    stack[-2].children.append(stack[-1])
                position = found.end()
            elif found := _KEY.match(text, position):
                key, (value, position) = found[1], _value(text, found.end())
                if key == "@include" or (key == "include" and not stack[-1].name):
                    self._include(stack[-1], value, path, place, depth + len(stack))
                elif stack[-1].name:
                    stack[-1].values[key] = value
                else:
                    raise SourceError(f"{place}: expected <source>, <match>, <filter>, <label> or @include")
            else:
                raise SourceError(
                    f"{place}: a section's heading is written <name argument>, alone on its line"
                )
        if len(stack) > 1:
            raise SourceError(f"{stack[-1].place}: <{stack[-1].name}> is never closed")
        self._open_files.pop()

    def _include(self, parent: Element, pattern: str, includer: Path, place: str, depth: int) -> None:
        pattern = pattern.removeprefix("file://")
        if "://" in pattern or RUBY in pattern or "${env:" in pattern:
            self.unread.append(f"{place}: @include: a URL or a computed path is not followed")
            return
        paths = [includer.parent / name for name in sorted(glob.glob(pattern, root_dir=includer.parent))]
        if not paths:
            self.unread.append(f"{place}: @include {pattern}: no such file here")
        for path in filter(Path.is_file, paths):
            if path.resolve() in self._open_files:
                raise SourceError(f"{place}: {path} includes itself")
            if self._file_count >= MOST_FILES:
                raise SourceError(f"{place}: more than {MOST_FILES:,} files are included")
            self._read_into(parent, path, depth)
