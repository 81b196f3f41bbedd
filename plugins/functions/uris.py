"""URIs, as in norikra-udf-uri_parser."""

import re
from typing import Annotated

from sidecar.plugin import function

# RFC 3986, appendix B, with the authority taken apart.
_URI = re.compile(
    r"""(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?+
        (?://(?:(?P<userinfo>[^/?#]*)@)?(?P<host>\[[^\]/?#]*\]|[^\s:/?#@]*)(?::(?P<port>\d*))?(?![^/?#])
           | (?!//))
        (?(scheme)(?(host)|(?P<opaque>[^/#][^#]*)?))
        (?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:\#(?P<fragment>.*))?""",
    re.VERBOSE | re.DOTALL,
)


def _part_name(name: object) -> object:
    if name not in _URI.groupindex:
        raise ValueError(f"a URI has no {name!r}, only {', '.join(_URI.groupindex)}")
    return name


@function(pure=True)
def splituri(uri: str, part: Annotated[str, _part_name]) -> str | None:
    """The `scheme`, `userinfo`, `host`, `port`, `path`, `opaque`, `query` or `fragment`; empty if absent."""
    found = _URI.fullmatch(uri)
    return (found[part] or "") if found else None


@function(pure=True)
def splitquery(query: str, key: str) -> str | list[str] | None:
    """A query string's decoded value for a key. An array if the key is repeated, and NULL if it is absent."""
    from urllib.parse import parse_qs

    values = parse_qs(query.replace(";", "&"), keep_blank_values=True).get(key)
    return values[0] if values and len(values) == 1 else values
