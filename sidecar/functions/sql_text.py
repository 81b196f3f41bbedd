"""SQL strings."""

import re

from sidecar.functions.parameters import check_growth, check_length
from sidecar.functions.table import built_in
from sidecar.values import Value, to_text


@built_in("lower", "lcase")
def lower(text: str) -> str:
    """In lower case."""
    return text.lower()


@built_in("upper", "ucase")
def upper(text: str) -> str:
    """In upper case."""
    return text.upper()


@built_in("initcap")
def initcap(text: str) -> str:
    """Each word with a capital, and the rest in lower case."""
    return re.sub(r"[^\W_]+", lambda word: word[0].capitalize(), text)


@built_in("length", "len", "char_length", "character_length")
def length(text: str) -> int:
    """The number of characters."""
    return len(text)


@built_in("octet_length")
def octet_length(text: str) -> int:
    """The number of bytes in UTF-8."""
    return len(text.encode())


@built_in("trim", "btrim")
def trim(text: str, characters: str = " ") -> str:
    """Without spaces, or these characters, at either end."""
    return text.strip(characters)


@built_in("ltrim")
def ltrim(text: str, characters: str = " ") -> str:
    """The same, at the start only."""
    return text.lstrip(characters)


@built_in("rtrim")
def rtrim(text: str, characters: str = " ") -> str:
    """The same, at the end only."""
    return text.rstrip(characters)


@built_in("concat")
def concat(first: Value, *others: Value) -> str:
    """The values joined as text, leaving out NULLs."""
    return concat_ws("", first, *others)


@built_in("concat_ws")
def concat_ws(separator: str, *values: Value) -> str:
    """The same with a separator."""
    texts = [text for value in values if (text := to_text(value)) is not None]
    check_length(len(separator) * (len(texts) - 1))
    return separator.join(texts)


@built_in("substring", "substr")
def substring(text: str, start: int, length: int = 2**62) -> str:
    """From position `start`, which counts from 1, or from the end if negative."""
    if length < 0:
        raise ValueError("the length is negative")
    first = start - 1 if start >= 0 else len(text) + start
    return text[max(first, 0) : max(first + length, 0)]


@built_in("left")
def left(text: str, count: int) -> str:
    """The first characters. A negative count drops that many from the end."""
    return text[:count]


@built_in("right")
def right(text: str, count: int) -> str:
    """The last characters. A negative count drops that many from the start."""
    return text[-count:] if count else ""


@built_in("charindex", "locate", "position")
def charindex(part: str, text: str, start: int = 1) -> int:
    """Where `part` first stands, from 1; or 0."""
    return text.find(part, max(start, 1) - 1) + 1


@built_in("strpos", "instr")
def strpos(text: str, part: str) -> int:
    """The same, with the arguments the other way round."""
    return charindex(part, text)


@built_in("starts_with")
def starts_with(text: str, prefix: str) -> bool:
    """Whether the text starts so."""
    return text.startswith(prefix)


@built_in("ends_with", ".endsWith")
def ends_with(text: str, suffix: str) -> bool:
    """Whether the text ends so."""
    return text.endswith(suffix)


@built_in(".replace")
def replace_anywhere(text: str, old: str, new: str) -> str:
    """Replaces every `old`. An empty one is found between all characters, as in Java."""
    check_growth(text, len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@built_in("replace")
def replace(text: str, old: str, new: str) -> str:
    """Replaces every `old`."""
    return replace_anywhere(text, old, new) if old else text


@built_in("translate")
def translate(text: str, old: str, new: str) -> str:
    """Swaps each character of `old` for the one at its place in `new`, or drops it."""
    return text.translate({ord(old[index]): new[index : index + 1] for index in reversed(range(len(old)))})


@built_in("repeat", "replicate", ".repeat")
def repeat(text: str, count: int) -> str:
    """The text that many times."""
    check_length(len(text) * count)
    return text * count


def _padding(text: str, width: int, fill: str) -> str:
    check_length(width)
    if not fill:
        raise ValueError("the fill is empty")
    missing = width - len(text)
    return (fill * (missing // len(fill) + 1))[:missing] if missing > 0 else ""


@built_in("lpad", probe="")
def lpad(text: str, width: int, fill: str = " ") -> str:
    """Filled on the left, or cut, to `width` characters."""
    return _padding(text, width, fill) + text[: max(width, 0)]


@built_in("rpad", probe="")
def rpad(text: str, width: int, fill: str = " ") -> str:
    """Filled on the right, or cut, to `width` characters."""
    return text[: max(width, 0)] + _padding(text, width, fill)


@built_in("split", "string_split")
def split(text: str, separator: str) -> list[str]:
    """The parts between separators, as an array."""
    return text.split(separator) if separator else list(text)


@built_in("split_part")
def split_part(text: str, separator: str, number: int) -> str:
    """One of those parts, counted from 1, or from the end if negative. Empty if there is none."""
    parts = split(text, separator)
    return parts[number - (number > 0)] if 0 < abs(number) <= len(parts) else ""


@built_in("unicode", "ascii")
def unicode(text: str) -> int | None:
    """The first character's code point."""
    return ord(text[0]) if text else None


@built_in("chr", "nchar", "char")
def character(code_point: int) -> str:
    """The character with that code point."""
    return chr(code_point)


def _define_digest(name: str) -> None:
    @built_in(name, description="The digest of the text's UTF-8, in hexadecimal.")
    def digest(text: str) -> str:
        import hashlib

        return hashlib.new(name, text.encode(), usedforsecurity=False).hexdigest()


for _name in ("md5", "sha1", "sha256"):
    _define_digest(_name)
