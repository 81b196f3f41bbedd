"""Faults in the `routes:` and `targets:` sections."""

from collections.abc import Iterator

from sidecar.config.schema import Route
from sidecar.pipeline.rules import Fault, Rules
from sidecar.routing.names import NameTemplate, check_target
from sidecar.routing.patterns import TagPattern, tag_pattern
from sidecar.suggest import did_you_mean


def route_faults(rules: Rules) -> Iterator[Fault]:
    earlier: dict[int, TagPattern] = {}
    for index, route in enumerate(rules.routes):
        yield from _destination_faults(index, route, rules)
        yield from _name_faults(index, route)
        try:
            pattern = tag_pattern(route.match)
        except ValueError as error:
            yield Fault.at(("routes", index, "match"), error)
            continue
        if takers := pattern.hidden_by(list(earlier.values())):
            indexes = [list(earlier)[taker] for taker in takers]
            names = " or ".join(f"routes[{taker}] ({earlier[taker].text})" for taker in indexes)
            cause = f"this route can never match: every tag of {route.match} goes to {names} first"
            yield Fault.at(("routes", index, "match"), cause)
        earlier[index] = pattern
    for name in rules.targets:
        try:
            check_target(name)
        except ValueError as error:
            yield Fault.at(("targets", name), error)


def _destination_faults(index: int, route: Route, rules: Rules) -> Iterator[Fault]:
    if route.target is None and not route.copy_to and not route.outputs:
        cause = "a route needs a target, outputs or both; to discard records, use an output of type null"
        yield Fault.at(("routes", index), cause)
    if route.whole_to_outputs and not (route.outputs and (route.target or route.copy_to)):
        yield Fault.at(("routes", index, "whole_to_outputs"), "this needs both a target and outputs")
    for position, output in enumerate(route.outputs):
        place = ("routes", index, "outputs", position)
        if output not in rules.outputs:
            yield Fault.at(place, f'no output is named "{output}"{did_you_mean(output, rules.outputs)}')
        elif output in route.outputs[:position]:
            yield Fault.at(place, f'"{output}" is listed twice')


def _name_faults(index: int, route: Route) -> Iterator[Fault]:
    key = "target"
    try:
        target = NameTemplate(route.target or "", ["tag"])
        if route.target is not None and target.is_fixed:
            check_target(route.target)
        key = "copy_to"
        for name in route.copy_to:
            check_target(name)
        key = "output_tag"
        output_tag = NameTemplate(route.output_tag or "", ["tag"])
        if output_tag.fields:
            raise ValueError("this can be made of ${tag} and ${tag[N]}, but not of fields")
        if route.output_tag is not None and not route.outputs:
            raise ValueError("the route has no outputs")
        key = "remove_tag_prefix"
        if route.remove_tag_prefix is not None and not target.reads_tag and not output_tag.reads_tag:
            raise ValueError(
                "this changes only ${tag}, which the route uses in neither target nor output_tag"
            )
    except ValueError as error:
        yield Fault.at(("routes", index, key), error)
