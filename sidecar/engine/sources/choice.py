"""Picks the source for one item of FROM."""

from sidecar.engine.context import Context
from sidecar.engine.patterns.pattern import PatternSource
from sidecar.engine.patterns.recognize import RecognizeSource
from sidecar.engine.sources.base import Source, Windowed
from sidecar.language.pattern_tree import PatternMatches, RowMatches
from sidecar.language.plan import Stream


def build_source(context: Context, stream: Stream) -> Source:
    match stream:
        case PatternMatches():
            return PatternSource(context, stream)
        case RowMatches():
            return RecognizeSource(context, stream)
    return Windowed(context, stream)
