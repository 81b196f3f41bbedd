"""Java strings."""

import re
from collections.abc import Callable
from typing import Annotated

from sidecar.functions import sql_text
from sidecar.functions.containers import TextOrContainer
from sidecar.functions.java_text import CodeUnits, code_points, code_units, java_text
from sidecar.functions.parameters import from_text
from sidecar.functions.sql_math import same, sign
from sidecar.functions.table import built_in, built_in_constants
from sidecar.values import Value, to_number

_CONTROLS_AND_SPACE = "".join(map(chr, range(33)))
_WHITE_SPACE = "\t\n\v\f\r\x1c\x1d\x1e\x1f \u1680\u2028\u2029\u205f\u3000" + "".join(
    chr(code) for code in range(0x2000, 0x200B) if code != 0x2007
)
_LOCALES = ("ROOT", "ENGLISH", "US")
_CHARSETS = {"windows-31j": "cp932"}

built_in_constants(
    __name__, "The locales that there are. They all behave alike.", {f"Locale.{n}": n for n in _LOCALES}
)
built_in_constants(__name__, "A character set.", {"StandardCharsets.UTF_8": "UTF-8"})


def _charset(name: str) -> str:
    name = _CHARSETS.get(name.lower(), name)
    try:
        " ".encode(name)
    except LookupError:
        raise ValueError(f'unknown character set "{name}"') from None
    return name


type Locale = Annotated[str, lambda value: value if value in _LOCALES else None]
type Charset = Annotated[str, from_text(_charset)]


@built_in(".length")
def length(text: TextOrContainer) -> int:
    """The length in UTF-16 units, in which an emoji counts as two; or an array's size."""
    return len(code_units(text) if isinstance(text, str) else text)


@built_in(".substring", ".subSequence")
def substring(text: CodeUnits, start: int, end: int | None = None) -> str:
    """From index `start` up to `end`. NULL if either is outside the text."""
    end = len(text) if end is None else end
    if not 0 <= start <= end <= len(text):
        raise ValueError("the range is outside the text")
    return code_points(text[start:end])


@built_in(".charAt")
def char_at(text: CodeUnits, index: int) -> str:
    """The character at that index, from 0."""
    return substring(text, index, index + 1)


@built_in(".codePointAt")
def code_point_at(text: CodeUnits, index: int) -> int:
    """That character's code point."""
    return ord(substring(text, index, min(index + 2, len(text)))[0])


def _places(whole: list[Value], part: Value) -> list[int]:
    return [index for index, item in enumerate(whole) if same(item, part)] or [-1]


def _sought(part: Value) -> str:
    return code_units(chr(part) if type(part) is int else java_text(part))


@built_in(".indexOf")
def index_of(text: TextOrContainer, part: str | int, start: int = 0) -> int:
    """Where `part` first stands in a string or array, from 0; or -1."""
    if isinstance(text, str):
        units = code_units(text)
        return units.find(_sought(part), min(max(start, 0), len(units)))
    return _places(list(text), part)[0]


@built_in(".lastIndexOf")
def last_index_of(text: TextOrContainer, part: str | int, start: int = 2**62) -> int:
    """Where it last stands; or -1."""
    if isinstance(text, str):
        sought = _sought(part)
        return code_units(text).rfind(sought, 0, start + len(sought)) if start >= 0 else -1
    return _places(list(text), part)[-1]


@built_in(".startsWith")
def starts_with(text: CodeUnits, prefix: CodeUnits, start: int = 0) -> bool:
    """Whether the text starts so."""
    return start >= 0 and text.startswith(prefix, start)


@built_in(".equals", ".contentEquals")
def equals(value: str | int, other: Value) -> bool:
    """Whether the two are equal."""
    return same(value, other)


@built_in("Objects.equals")
def objects_equal(a: Value, b: Value) -> bool:
    """The same, where NULL equals NULL."""
    return same(a, b)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return "".join((upper if len(upper := letter.upper()) == 1 else letter).lower()[0] for letter in text)


@built_in(".equalsIgnoreCase")
def equals_ignore_case(text: str, other: str | None) -> bool:
    """Whether the two are equal but for case."""
    return other is not None and _folded(text) == _folded(other)


def _difference(text: str, other: str) -> int:
    pairs = zip(code_units(text), code_units(other), strict=False)
    return next((ord(a) - ord(b) for a, b in pairs if a != b), length(text) - length(other))


@built_in(".compareTo", "Integer.compare", "Long.compare", "Double.compare")
def compare_to(value: str | float, other: str | float) -> int:
    """Negative, zero or positive as the first comes before, with or after the second."""
    if isinstance(value, str) and isinstance(other, str):
        return _difference(value, other)
    return sign(to_number(value) - to_number(other))  # type: ignore[operator]


@built_in(".compareToIgnoreCase")
def compare_to_ignore_case(text: str, other: str) -> int:
    """The same, ignoring case."""
    return _difference(_folded(text), _folded(other))


@built_in(".regionMatches")
def region_matches(text: CodeUnits, start: int, other: CodeUnits, other_start: int, length: int) -> bool:
    """Whether the two hold the same characters at these places."""
    fits = 0 <= start <= len(text) - length and 0 <= other_start <= len(other) - length
    return fits and text[start:][: max(length, 0)] == other[other_start:][: max(length, 0)]


@built_in(".toLowerCase", "Character.toLowerCase")
def to_lower_case(text: str, locale: Locale = "ROOT") -> str:
    """In lower case."""
    return text.lower()


@built_in(".toUpperCase", "Character.toUpperCase")
def to_upper_case(text: str, locale: Locale = "ROOT") -> str:
    """In upper case."""
    return text.upper()


@built_in(".trim")
def trim(text: str) -> str:
    """Without ASCII spaces and control characters at either end."""
    return text.strip(_CONTROLS_AND_SPACE)


@built_in(".strip")
def strip(text: str) -> str:
    """Without Unicode white space at either end."""
    return text.strip(_WHITE_SPACE)


@built_in(".stripLeading")
def strip_leading(text: str) -> str:
    """The same, at the start only."""
    return text.lstrip(_WHITE_SPACE)


@built_in(".stripTrailing")
def strip_trailing(text: str) -> str:
    """The same, at the end only."""
    return text.rstrip(_WHITE_SPACE)


@built_in(".isBlank", "Character.isWhitespace")
def is_blank(text: str) -> bool:
    """Whether there is nothing but white space."""
    return not strip(text)


@built_in(".concat")
def concat(text: str, other: str) -> str:
    """One after the other."""
    return text + other


@built_in(".toCharArray")
def to_char_array(text: str) -> list[str]:
    """The characters, as an array."""
    return list(text)


@built_in(".hashCode")
def hash_code(value: str | int) -> int:
    """Java's hash of a string or a long."""
    if isinstance(value, int):
        code = value ^ (value % 2**64 >> 32)
    else:
        code = 0
        for unit in code_units(value):
            code = (code * 31 + ord(unit)) % 2**32
    return (code + 2**31) % 2**32 - 2**31


@built_in("String.valueOf", "new String", "Arrays.toString", "Boolean.toString", ".toString")
def value_of(value: str | float) -> str:
    """As Java writes it: `1.0E7`, `[a, b]`."""
    return java_text(value)


@built_in("String.join")
def join(separator: str, *values: Value) -> str:
    """The values, or one array's elements, joined."""
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    return sql_text.concat_ws(separator, *map(java_text, items))


def _define_test(name: str, test: Callable[[str], bool]) -> None:
    @built_in(f"Character.{name}", description="Whether a character is of that kind.")
    def is_of_kind(character: str) -> bool:
        return test(character)


_define_test("isDigit", str.isdecimal)
_define_test("isLetter", str.isalpha)
_define_test("isLetterOrDigit", lambda character: character.isalpha() or character.isdecimal())
_define_test("isUpperCase", str.isupper)
_define_test("isLowerCase", str.islower)


@built_in("URLDecoder.decode", "url_decode")
def url_decode(text: str, charset: Charset = "UTF-8") -> str:
    """With `+` and `%xx` decoded. NULL if a `%` lacks its two digits."""
    from urllib.parse import unquote_plus

    if re.search("%(?![0-9a-fA-F]{2})", text):
        raise ValueError("a % lacks its two digits")
    return unquote_plus(text, charset)


@built_in("URLEncoder.encode", "url_encode")
def url_encode(text: str, charset: Charset = "UTF-8") -> str:
    """Encoded as a form's value."""

    def escape(run: re.Match[str]) -> str:
        return "%" + run[0].encode(charset, "replace").hex("%").upper()

    return re.sub(r"[^A-Za-z0-9 .*_-]+", escape, text).replace(" ", "+")
