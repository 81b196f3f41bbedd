"""From a file to a checked config."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from yaml import Node

from sidecar.config.clashes import clashes
from sidecar.config.document import ConfigError, Document
from sidecar.config.reader import FAILED, Reader, is_blank
from sidecar.config.schema import Config
from sidecar.config.section import Section
from sidecar.functions.table import set_file_root
from sidecar.language.planner import plan_query
from sidecar.outputs.contract import Context, Output
from sidecar.outputs.registry import find_output
from sidecar.pipeline.reachability import dead_ends, unused_parts
from sidecar.pipeline.rules import Fault, RuleError, Rules, rules_of
from sidecar.pipeline.wiring import Wiring
from sidecar.plugin_loading import load_plugin_dirs

__all__ = ["ConfigError", "LoadedConfig", "load_config", "prepare_planning"]

_OUTPUT_NAME = re.compile(r"\w[\w.-]{0,63}")
_ONLY_FOR_SERVING = ("inputs", "outputs", "api", "state_dir")

type ConfiguredOutput = tuple[type[Output[Any]], Section]


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    """Of each output it has only the type."""
    base_dir: Path
    rules: Rules
    outputs: dict[str, ConfiguredOutput]
    warnings: list[str]


def load_config(path: Path | str, *, serving: bool = True) -> LoadedConfig:
    """Raises ConfigError with every fault.

    Unless `serving`, results need not reach anything, and inputs and outputs may lack their secrets.
    """
    path = Path(path)
    base_dir = path.absolute().parent
    reader = Reader(Document(path))
    root = reader.document.root
    entries = reader.entries(root, ()) if root else {}
    output_entries = reader.entries(entries.pop("outputs")[1], ("outputs",)) if "outputs" in entries else {}
    if "inputs" in entries and is_blank(entries["inputs"][1]):
        del entries["inputs"]
    values = reader.fields(entries, Config, ())
    try:
        prepare_planning(base_dir, values.get("plugin_dirs", ()))
    except ValueError as error:
        reader.fault(("plugin_dirs",), error)

    types, outputs = {}, {}
    for name, (_, node) in output_entries.items():
        state_dir = base_dir / values.get("state_dir", "state")
        context = Context(name=name, origin="", base_dir=base_dir, state_dir=state_dir)
        types[name], output = _read_output(reader, node, context)
        if output is not None:
            outputs[name] = output
    config = reader.build(Config, values | {"outputs": {name: {"type": types[name]} for name in types}}, ())

    excused = [] if serving else [f for f in reader.unavailable if f.place[0] in _ONLY_FOR_SERVING]
    faults = [fault for fault in reader.faults if fault not in excused]
    if config is FAILED:
        raise ConfigError(reader.describe(faults))
    if serving:
        faults += clashes(config, outputs)
    rules = rules_of(config)
    # Routes are known by their index, so the rest cannot be judged while one is left out.
    routes_failed = any(fault.place[:1] == ("routes",) for fault in faults)
    warnings: list[Fault] = []
    try:
        wiring = Wiring(msgspec.structs.replace(rules, routes=()) if routes_failed else rules)
    except RuleError as error:
        faults += error.faults
    else:
        if serving and all(len(fault.place) > 1 and fault.place[0] == "outputs" for fault in faults):
            faults += dead_ends(wiring)
            warnings += unused_parts(wiring)
    if faults:
        raise ConfigError(reader.describe(faults))
    configured: dict[str, ConfiguredOutput] = {
        name: (type(each), each.options) for name, each in outputs.items()
    }
    return LoadedConfig(config, base_dir, rules, configured, reader.describe(warnings))


def prepare_planning(base_dir: Path, plugin_dirs: tuple[str, ...]) -> None:
    """Raises ValueError if a plugin cannot be loaded."""
    set_file_root(base_dir)
    plan_query.cache_clear()  # planning reads plugins and lookup files, which may have changed
    load_plugin_dirs([base_dir / folder for folder in plugin_dirs])


def _read_output(reader: Reader, node: Node, context: Context) -> tuple[str, Output[Any] | None]:
    """The output's type, and the output if its options are sound."""
    place = ("outputs", context.name)
    faults = len(reader.faults)
    if not _OUTPUT_NAME.fullmatch(context.name):
        reader.fault(place, "an output's name has up to 64 letters, digits, dots, hyphens and underscores")
    entries = reader.entries(node, place)
    if "type" not in entries:
        reader.fault(place, 'the key "type" is missing')
        return "", None
    output_type = reader.read(entries.pop("type")[1], str, (*place, "type"))
    if output_type is FAILED:
        return "", None
    try:
        output_class = find_output(output_type)
    except ValueError as error:
        reader.fault((*place, "type"), error)
        return output_type, None
    values = reader.fields(entries, output_class.options_type, place)
    options = (
        FAILED if len(reader.faults) > faults else reader.build(output_class.options_type, values, place)
    )
    if options is FAILED:
        return output_type, None
    try:
        return output_type, output_class(options, context)
    except Exception as error:  # a plugin's own code
        reader.fault(place, error if isinstance(error, ValueError) else repr(error))
        return output_type, None
