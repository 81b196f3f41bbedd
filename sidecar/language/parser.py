"""Runs the lark grammars, and turns their complaints into messages that name the likely word."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Transformer, UnexpectedInput, UnexpectedToken

from sidecar.language.errors import QueryError
from sidecar.language.statements import StatementBuilder
from sidecar.language.tree import Node, Op, Script, children
from sidecar.suggest import nearest

LONGEST_QUERY = 200_000
DEEPEST_NESTING = 40
LONGEST_CHAIN = 150
MOST_NODES = 200_000

_GRAMMARS = ("select.lark", "expression.lark", "pattern.lark")
_KEYWORDS = (
    "SELECT", "FROM", "WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "OUTPUT", "EVERY", "JOIN", "UNION",
    "DISTINCT", "BETWEEN", "LIKE", "REGEXP", "TIMESTAMP BY", "SNAPSHOT", "OFFSET", "WITH", "INTO", "WHEN",
    "THEN", "ELSE", "AND", "seconds", "minutes", "hours", "days", "events", "unidirectional",
    "MEASURES", "PATTERN", "DEFINE", "UNTIL", "MATCH_RECOGNIZE",
)  # fmt: skip
_UNSUPPORTED = {
    r"insert\s+into\b": "INSERT INTO is not supported; give the query the group LOOPBACK(target)",
    r"(?:create|context|expression|on|update)\b(?=\s+\w)": "only SELECT statements are supported",
    r"@\w": "annotations such as @Hint and @consume are not supported; remove this one",
    r"(?<==)>": "lambdas (x => …) are not supported",
    r"when\s+(?:terminated|count_|last_output)": "OUTPUT WHEN is not supported; use EVERY or AT",
}


def parse(text: str) -> Script:
    script: Script = parse_with(_parser(), text, _KEYWORDS)
    return script


def build_parser(name: str, files: tuple[str, ...], builder: Transformer[Any, Any]) -> Lark:
    grammar = "\n".join((Path(__file__).parent / file).read_text() for file in files)
    undefined = set(re.findall(r"\b_[A-Z_]+\b", grammar)) - set(re.findall(r"(?m)^_[A-Z_]+", grammar))
    for terminal in sorted(undefined):
        words = r"\s+".join(terminal[1:].lower().split("_"))
        grammar += f"\n{terminal}.2: /{words}\\b/i"
    # Building the tables takes most of a second. The cache is a pickle, so it stays out of shared folders.
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "sidecar"
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return Lark(grammar, parser="lalr", transformer=builder, cache=str(folder / f"{name}.tables"))


def parse_with(parser: Lark, text: str, keywords: tuple[str, ...]) -> Any:
    if len(text) > LONGEST_QUERY:
        raise QueryError(f"the query is longer than {LONGEST_QUERY:,} characters")
    try:
        tree: Any = parser.parse(text)
    except UnexpectedInput as error:
        raise _explain(error, text, keywords) from None
    _check_depth(tree)
    return tree


@cache
def _parser() -> Lark:
    return build_parser("select", _GRAMMARS, StatementBuilder())


def _explain(error: UnexpectedInput, text: str, keywords: tuple[str, ...]) -> QueryError:
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    at = len(text.rstrip()) if ended else error.pos_in_stream or 0
    word = re.match(r"\w{0,60}", text[at:])[0] or text[at : at + 1]  # type: ignore[index]
    for construct, message in _UNSUPPORTED.items():
        if re.compile(construct, re.IGNORECASE).match(text, at) and (
            word.lower() != "on" or not text[:at].strip()
        ):
            return QueryError(message, at)
    # A misspelt keyword often passes for an alias, so that the parser stumbles one word later.
    before = re.search(r"(\w+)\s*$", text[max(0, at - 80) : at])
    suspects = [(word, at), *([(before[1], max(0, at - 80) + before.start())] if before else [])]
    for suspect, place in suspects:
        meant = nearest(suspect, keywords, cutoff=0.72)
        if meant and meant.lower() != suspect.lower():
            return QueryError(f'unexpected "{suspect}"; did you mean "{meant}"?', place)
    if word in {"'", '"', "`"}:
        if word != "`" and word in text[at + 1 :]:
            return QueryError("a string cannot stand here; a name goes bare or in `backquotes`", at)
        return QueryError(f"unexpected {word}: is a quote left open?", at)
    return QueryError("the query ends too early" if ended else f'unexpected "{word}"', at)


def _check_depth(root: Node) -> None:
    pending = [(root, 0, 0)]
    for _ in range(MOST_NODES):
        if not pending:
            return
        current, nesting, depth = pending.pop()
        if nesting > DEEPEST_NESTING:
            raise QueryError(f"the query nests more than {DEEPEST_NESTING} levels deep", current.at)
        if depth > LONGEST_CHAIN:
            raise QueryError(f"the expression chains more than {LONGEST_CHAIN} operations", current.at)
        for child in children(current):
            chained = _is_sum(current) and _is_sum(child) and child is next(children(current))
            pending.append((child, nesting + (not chained), depth + 1))
    raise QueryError(f"written out, the query has more than {MOST_NODES:,} parts")


def _is_sum(candidate: Node) -> bool:
    return isinstance(candidate, Op) and candidate.op in {"+", "-"}
