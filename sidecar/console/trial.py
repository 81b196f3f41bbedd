"""Runs draft queries over sampled records. It is a process of its own, which the server can kill."""

import logging
import os
import resource
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from sidecar.api.backend import Refusal
from sidecar.api.plans import fields_read, plan_offered
from sidecar.console.preview import LENGTH_BYTES, PATIENCE, Draft, Mistake, Outcome, framed
from sidecar.files.tables import read_table
from sidecar.functions.table import set_file_root
from sidecar.pipeline.effects import Effects
from sidecar.pipeline.pipeline import Pipeline
from sidecar.pipeline.rules import RuleError, Rules
from sidecar.plugin_loading import load_plugin_dirs
from sidecar.records.chunk import Chunk

MOST_ROWS = 200
_MOST_ROW_BYTES = 2**20
_QUERY_MEMORY = 64 * 2**20
_PROCESS_MEMORY = 2 * 2**30
_NAME = "draft"


def try_out(draft: Draft) -> Outcome:
    try:
        planned = plan_offered(_NAME, draft.query, draft.catalog)
    except RuleError as error:
        fault = error.faults[0]
        message = fault.message.partition("\n")[0].partition(": ")[2]
        return Outcome(Mistake(message, *fault.in_text or ()))
    except Refusal as error:
        return Outcome(Mistake(str(error)))
    outcome = Outcome(dialect=planned.plan.dialect, reads=fields_read(planned.plan))
    pipeline, size = Pipeline(delivers=False), 0
    try:
        for effects in _run(pipeline, draft, planned.plan.targets, planned.plan.tables):
            for at, row in ((result.time, row) for result in effects.results for row in result.rows):
                size += len(msgspec.msgpack.encode(row))
                if len(outcome.rows) == MOST_ROWS or size > _MOST_ROW_BYTES:
                    outcome.has_more = True
                    break
                outcome.rows.append((at, row))
    except (OSError, ValueError) as error:
        return Outcome(Mistake(str(error)))
    outcome.stats = pipeline.engine.stats()[_NAME]
    return outcome


def _run(
    pipeline: Pipeline, draft: Draft, targets: frozenset[str], tables: frozenset[str]
) -> Iterator[Effects]:
    events = [(event, target) for target in sorted(targets) for event in draft.samples.get(target, ())]
    events.sort(key=lambda pair: pair[0].time)
    declared = draft.catalog.tables
    rules = Rules(
        queries={_NAME: draft.query},
        targets=draft.declared,
        tables=tuple(declared),
        query_memory=_QUERY_MEMORY,
    )
    pipeline.apply(rules, events[0][0].time if events else time.time_ns() // 1_000_000)
    for name in tables & declared.keys():
        pipeline.load_table(name, read_table(declared[name], Path(draft.catalog.path).parent))
    for event, target in events:
        chunk = Chunk.of_events(event.tag, [(event.time, event.record)])
        yield pipeline.process(pipeline.admit_to(target, chunk, event.time), event.time)
    yield pipeline.finish()


def _limit(what: int, most: int) -> None:
    with suppress(ValueError, OSError):  # it is lower already
        resource.setrlimit(what, (most, resource.getrlimit(what)[1]))


def serve() -> None:
    """Answers on the socket that is its standard input, until the server closes that."""
    logging.disable()
    os.nice(10)
    _limit(resource.RLIMIT_AS, _PROCESS_MEMORY)
    _limit(resource.RLIMIT_CORE, 0)
    with socket.socket(fileno=0) as link, link.makefile("rb") as requests:
        is_first = True
        while length := int.from_bytes(requests.read(LENGTH_BYTES)):
            draft = msgspec.msgpack.decode(requests.read(length), type=Draft)
            # Ends a runaway query even if the server has died meanwhile.
            _limit(resource.RLIMIT_CPU, int(time.process_time() + 2 * PATIENCE))
            if is_first:
                set_file_root(Path(draft.catalog.path).parent)
                load_plugin_dirs(list(map(Path, draft.catalog.plugin_dirs)))
                is_first = False
            link.sendall(framed(try_out(draft)))


if __name__ == "__main__":
    serve()
