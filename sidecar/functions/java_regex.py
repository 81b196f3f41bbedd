"""Rewrites Java's regular expressions for the `regex` module, whose escapes and defaults differ."""

import re

LARGEST = 200_000
"""Items in a pattern once its counted repeats are written out, which compiling does."""

_LINE_ENDS = r"\n\r\x85\u2028\u2029"
_END_OF_TEXT = r"(?=(?:\r\n|(?<!\r)\n|[\r\x85\u2028\u2029])?\Z)"
_END_OF_LINE = r"(?=(?<!\r)\n|[\r\x85\u2028\u2029]|\Z)"
_START_OF_LINE = rf"(?:\A|(?<=[{_LINE_ENDS}])(?!(?<=\r)\n))(?!\Z)"
_ASCII_CLASSES = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \t\n\x0b\f\r"}
_SPACE_CLASSES = {"h": r" \t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000", "v": rf"{_LINE_ENDS}\x0b\f"}
_POSIX_CLASSES = {
    "Lower": "a-z", "Upper": "A-Z", "Alpha": "a-zA-Z", "Digit": "0-9", "Alnum": "a-zA-Z0-9",
    "Punct": r"!-/:-@\[-`{-~", "Graph": "!-~", "Print": " -~", "Blank": r" \t", "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9a-fA-F", "Space": _ASCII_CLASSES["s"], "ASCII": r"\x00-\x7f",
}  # fmt: skip
_TOKEN = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\[pPx]\{[^}]*\} | \\k<\w+> | \\0[0-7]{1,3} | \\c. | \\.
      | \(\?[a-zA-Z]*(?:-[a-zA-Z]+)?[:)] | \{\d+(?:,\d*)?\} | \[\^?\]? | .""",
    re.VERBOSE | re.DOTALL,
)


def _escape(token: str, flags: frozenset[str]) -> str:
    letter, rest = token[1], token[2:]
    classes = _SPACE_CLASSES if "U" in flags else _SPACE_CLASSES | _ASCII_CLASSES
    members = _POSIX_CLASSES.get(rest[1:-1]) if letter in "pP" else classes.get(letter.lower())
    if members:
        return f"[{'^' * letter.isupper()}{members}]"
    match letter:
        case "Q":
            return "".join(f"\\U{ord(character):08x}" for character in rest.removesuffix("\\E"))
        case "p" | "P":
            return token.replace("{java", "{")
        case "x" if rest:
            return f"\\U{rest[1:-1]:0>8}"
        case "0":
            return f"\\u{int(rest or '0', 8):04x}"
        case "c" if rest:
            return f"\\u{ord(rest) ^ 64:04x}"
        case "k":
            return f"\\g{rest}"
    return {"z": r"\Z", "Z": _END_OF_TEXT, "e": r"\x1b"}.get(letter, token)


def _flag_group(token: str, flags: frozenset[str]) -> tuple[str, frozenset[str]]:
    on, _, off = token[2:-1].partition("-")
    if unknown := set(on + off) - set("idmsuxU"):
        raise ValueError(f"unknown flag {min(unknown)}")
    kept_on, kept_off = (re.sub("[^ix]", "", letters) for letters in (on, off))  # the rest are applied here
    kept = kept_on + (f"-{kept_off}" if kept_off else "")
    return f"(?{kept}{token[-1]}" if kept or token[-1] == ":" else "", (flags | set(on)) - set(off)


def _plain(token: str, flags: frozenset[str]) -> str:
    match token:
        case ".":
            return "(?s:.)" if "s" in flags else token if "d" in flags else f"[^{_LINE_ENDS}]"
        case "$":
            return _END_OF_LINE if "m" in flags else _END_OF_TEXT
        case "^" if "m" in flags:
            return _START_OF_LINE
        case "{":
            return r"\{"  # else it could start a fuzzy match
    return token


def translate(source: str) -> str:
    """The pattern for `regex.V1`, which has Java's nested and intersected character classes."""
    parts = ["(?-f)"]
    flags: frozenset[str] = frozenset()
    outer_groups: list[tuple[frozenset[str], int]] = []
    class_depth = size = last_size = 0
    for token in _TOKEN.findall(source):
        added = 1
        if token[0] == "\\" and len(token) > 1:
            token = _escape(token, flags)
        elif token[0] == "[":
            class_depth += 1
            token = token.replace("]", r"\]")
        elif class_depth:
            class_depth -= token == "]"
            if token in ("|", "~") or token == parts[-1] == "-":  # doubled, these are set operators
                token = "\\" + token
        elif token[0] == "(":
            if token[-1] != ")":
                outer_groups.append((flags, size))
            if len(token) > 1:
                token, flags = _flag_group(token, flags)
        elif token == ")" and outer_groups:
            flags, size_before = outer_groups.pop()
            added, size = size - size_before, size_before
        elif token[0] == "{" and len(token) > 1:
            added, size = last_size * max(1, int(token[1:-1].partition(",")[0])), size - last_size
        else:
            token = _plain(token, flags)
        parts.append(token)
        size, last_size = size + added, added
        if size > LARGEST:
            raise ValueError(f"it has more than {LARGEST:,} items, counting repeats")
    return "".join(parts)
