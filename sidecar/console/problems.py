"""Why nothing is coming out, in words."""

from collections.abc import Iterator
from itertools import islice

from sidecar.console.overview import Absence, Overview, Problem, QueryView, similar_name

_RECENT = 600_000
"""A tag that has been silent for longer is no longer a problem."""
_STUCK_SECONDS = 30
_MOST_OF_A_KIND = 30
_MOST_COMPARED = 100
_CLOSE = 0.85
"""Tags share prefixes, so most are somewhat alike."""


def find_problems(overview: Overview) -> list[Problem]:
    """The worst first."""
    finders = _paused, _dead_outputs, _unread_tags, _absent_fields, _drops
    found = [problem for finder in finders for problem in islice(finder(overview), _MOST_OF_A_KIND)]
    return sorted(found, key=lambda problem: not problem.severe)


def _paused(overview: Overview) -> Iterator[Problem]:
    if overview.unready:
        yield Problem(True, "server", "", f"Input is paused: {overview.unready}.", "Senders wait and retry.")


def _dead_outputs(overview: Overview) -> Iterator[Problem]:
    for output in overview.outputs:
        hint = "Its rows wait on disk, and are retried."
        if output.error:
            yield Problem(
                True,
                "output",
                output.name,
                f"Output {output.name} is failing: {output.error.rstrip('.')}.",
                hint,
            )
        elif output.busy_seconds > _STUCK_SECONDS:
            text = f"Output {output.name} has not answered for {output.busy_seconds:.0f} s."
            yield Problem(True, "output", output.name, text, hint)


def _unread_tags(overview: Overview) -> Iterator[Problem]:
    read = {target.name for target in overview.targets if target.queries}
    starved = [target.name for target in overview.targets if target.queries and not target.flow.total]
    working = dict.fromkeys(
        tag.name
        for tag in overview.tags
        if tag.outputs or not tag.targets or not read.isdisjoint(tag.targets)
    )
    for tag in sorted(overview.tags, key=lambda tag: -tag.flow.total):
        if tag.name in working or overview.now - tag.last_seen > _RECENT:
            continue
        target, how = tag.targets[0], f"follows {tag.route}" if tag.route else "matches no route"
        text = f"Tag {tag.name} is dropped: it {how}, and no query reads its target, {target}."
        if similar := similar_name(target, starved):
            hint = f"Did you mean the target {similar}?"
        elif similar := similar_name(tag.name, islice(working, _MOST_COMPARED), _CLOSE):
            hint = f"Did you mean the tag {similar}?"
        else:
            hint = ""
        yield Problem(True, "tag", tag.name, text, hint)


def _absent_fields(overview: Overview) -> Iterator[Problem]:
    for query in overview.queries:
        for absence in query.absences:
            if problem := _absence_problem(query, absence):
                yield problem


def _absence_problem(query: QueryView, absence: Absence) -> Problem | None:
    """A field that is merely rare is no problem; the funnel shows it."""
    hint = f"Did you mean {absence.nearest}?" if absence.nearest else ""
    if absence.skipped and absence.skipped >= query.received.total:
        text = f"Query {query.name} skips every record: none has the field {absence.field}."
        return Problem(True, "query", query.name, text, hint)
    if absence.never_seen and (absence.nearest or not absence.skipped):
        text = f"Query {query.name} reads {absence.field}, which no sampled record of {absence.target} has."
        return Problem(False, "query", query.name, text, hint)
    return None


def _drops(overview: Overview) -> Iterator[Problem]:
    explained = {tag.name for tag in overview.tags}
    unread = {target.name for target in overview.targets if not target.queries}
    for drop in overview.drops:
        if drop.reason == "unrouted" and drop.name in explained:
            continue
        if drop.reason == "unrouted" and drop.name in unread:
            text = f"Records sent to the target {drop.name} were dropped: no query reads it."
            similar = similar_name(drop.name, [target.name for target in overview.targets if target.queries])
            yield Problem(
                bool(drop.flow.rate), "target", drop.name, text, f"Did you mean {similar}?" * bool(similar)
            )
        elif drop.flow.rate:
            where = f" at {drop.kind} {drop.name}" if drop.kind else ""
            text = f"Records are being dropped{where}: {drop.reason.replace('_', ' ')}."
            yield Problem(False, drop.kind, drop.name, text, "The log says more.")
