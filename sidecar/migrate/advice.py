"""Tells the user what to change in fluentd, and what differs."""

import os
import re
import textwrap
from collections.abc import Iterator

from sidecar.config.api import Api
from sidecar.migrate.connections import FLUENTD_PORT
from sidecar.migrate.conversion import LOOPBACK_ADDRESS, Conversion
from sidecar.migrate.model import Send
from sidecar.migrate.reader import Element


def _stanza(conversion: Conversion, pattern: str) -> str:
    listener = conversion.inputs[-1][1]
    host = LOOPBACK_ADDRESS if conversion.keeps_fluentd else "HOST_OF_THE_SIDECAR"
    return f"""\
<match {pattern}>
  @type forward
  require_ack_response true
  flush_interval 1s
  <server>
    host {host}
    port {listener.get("port", FLUENTD_PORT)}
  </server>
</match>"""


def _listener_stanza(label: str, port: int) -> str:
    lines = ["@type forward", *[f"@label {label}"] * bool(label), f"bind {LOOPBACK_ADDRESS}", f"port {port}"]
    return "\n".join(["<source>", *(f"  {line}" for line in lines), "</source>"])


def _moved(conversion: Conversion) -> tuple[list[Element], list[Element]]:
    """The rules that fluentd hands over whole, and the stores that it hands over from the rest."""
    whole: dict[Element, None] = {}
    stores: dict[Element, None] = {}
    for step in conversion.routing.all_steps():
        actions = step.branch.converted
        if step.stays:
            stores.update(dict.fromkeys(_store_of(step.rule, action.origin) for action in actions))
        elif not all(isinstance(action, Send) and action.options["type"] == "null" for action in actions):
            whole[step.rule] = None
    return list(whole), list(stores)


def _store_of(rule: Element, origin: Element) -> Element:
    """The store that is, holds or leads to `origin`."""
    stores = [store for store in rule.walk() if store.name == "store" and store.type != "copy"]
    holding = [store for store in stores if any(inner.place == origin.place for inner in store.walk())]
    return (holding or [store for store in stores if store.type == "relabel"] or [origin])[0]


def _changes(conversion: Conversion) -> Iterator[str]:
    whole, stores = _moved(conversion)
    pattern = " ".join(whole[0].argument.split()) if len(whole) == 1 else "PATTERN"
    if not conversion.keeps_fluentd:
        yield "The sidecar replaces this fluentd, and listens where it did. A sender points at it with:"
        yield textwrap.indent(_stanza(conversion, "**"), "  ")
        return
    if whole or stores:
        yield "In fluentd, this stanza points at the sidecar:"
        yield textwrap.indent(_stanza(conversion, pattern), "  ")
    else:
        yield "No <match> needs to move to the sidecar."
    yield from _listed("Put it in place of each of these, keeping their patterns:", list(map(str, whole)))
    yield from _listed(
        "In each copy, put one <store> with its body in place of these:", list(map(str, stores))
    )
    fetches = [
        fetch
        for source in conversion.original.sources
        for fetch in source.named("fetch")
        if source.type == "norikra"
    ]
    removed = [comment for comment, _ in conversion.inputs[:-1]]
    yield from _listed(
        "Remove:", removed + [str(fetch) for fetch in fetches if fetch not in conversion.staying]
    )
    if conversion.new_listeners:
        yield "Add this, for results to go back by:"
        for label, port in conversion.new_listeners.items():
            yield textwrap.indent(_listener_stanza(label, port), "  ")
    clients = list(map(str, conversion.norikra_clients))
    yield from _listed(
        f"Point these at {LOOPBACK_ADDRESS}:{Api().rpc_port}, where the sidecar answers for Norikra:", clients
    )


def _listed(heading: str, items: list[str]) -> Iterator[str]:
    if items:
        yield heading
        yield from (f"  {item}" for item in dict.fromkeys(items))


def _unreached(conversion: Conversion) -> Iterator[str]:
    reached = {step.rule for step in conversion.routing.all_steps()}
    for label, rules in conversion.original.labels.items():
        if label not in conversion.matches.followed_labels or label in conversion.routing.steps:
            yield from (str(rule) for rule in rules if rule not in reached and rule not in conversion.staying)


def _remarks(conversion: Conversion, config_text: str) -> Iterator[str]:
    gone = {inner.place for element in conversion.staying for inner in element.walk()}
    for element, remarks in conversion.notes.by_element.items():
        if element.place not in gone:
            yield from (f"{element}: {remark}" for remark in remarks)
    for query, fault in conversion.refused.items():
        yield f"{query.origin} is commented out: {fault}"
    for query in conversion.unfetched:
        yield f"{query.origin}: no <fetch> takes its results, so they wait for the API's fetch calls"
    for tags in filter(None, conversion.routing.unmatched.values()):
        fate = "go to fluentd" if conversion.original.unread else "are discarded"
        yield f"results tagged {tags} that no <match> takes {fate}"
    if conversion.stores and not any(query.origin.name == "query" for query in conversion.queries):
        yield "Norikra's queries are not in this file: give --stats, or register them through the API"
    if unset := sorted(set(re.findall(r"(?<!\$)\$\{env:(\w+)\}", config_text)) - set(os.environ)):
        yield f"`sidecar check` and `sidecar run` need these in their environment: {', '.join(unset)}"


def advice(conversion: Conversion, config_text: str) -> str:
    staying = [f"{element}: {reason}" for element, reason in conversion.staying.items()]
    staying += [f"{element}: it is about fluentd itself" for element in conversion.original.others]
    paragraphs = [
        _changes(conversion),
        _listed("Staying in fluentd:", staying),
        _listed("Not read, and so staying in fluentd:", conversion.original.unread),
        _listed("Left out, as no record reaches them:", list(_unreached(conversion))),
        _listed("Notes:", list(_remarks(conversion, config_text))),
    ]
    return "\n\n".join(filter(None, map("\n".join, paragraphs))) + "\n"
