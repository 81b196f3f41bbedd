"""Each member's share of the config. Members never read the file: it may have been edited since."""

import pickle
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from msgspec import structs

from sidecar.config.api import Api
from sidecar.config.inputs import ForwardInput
from sidecar.config.load import LoadedConfig, prepare_planning
from sidecar.pipeline.rules import rules_of
from sidecar.server.additions import Additions

MERGER = "merger"


def shard_name(index: int) -> str:
    return f"shard-{index}"


@dataclass(frozen=True)
class Setup:
    path: Path
    plugin_dirs: tuple[str, ...]
    pickled: bytes = field(repr=False)
    """Apart, since it may name classes that exist only once the plugins are loaded. It is never stored."""
    version: int = field(default_factory=count(1).__next__)

    def load(self) -> LoadedConfig:
        prepare_planning(self.path.parent, self.plugin_dirs)
        loaded: LoadedConfig = pickle.loads(self.pickled)
        return loaded


def for_merger(path: Path, loaded: LoadedConfig) -> Setup:
    return _setup(path, loaded, MERGER, ())


def for_shard(path: Path, loaded: LoadedConfig, additions: Additions, index: int) -> Setup:
    config = additions.merged_into(loaded.config)
    inputs = tuple(_shifted(each, index) for each in config.inputs)
    own = replace(loaded, config=config, rules=rules_of(config), outputs={}, warnings=[])
    return _setup(path, own, shard_name(index), inputs)


def _shifted(options: ForwardInput, index: int) -> ForwardInput:
    if options.path is not None:
        return structs.replace(options, path=f"{options.path}.{index}")
    if options.port + index > 65535:
        raise ValueError(f"the input on {options.address} leaves no port for {shard_name(index)}")
    return structs.replace(options, port=options.port and options.port + index)


def _setup(path: Path, loaded: LoadedConfig, name: str, inputs: tuple[ForwardInput, ...]) -> Setup:
    config = loaded.config
    # Members only need to know that there is an API, and not its token.
    config = structs.replace(
        config, state_dir=f"{config.state_dir}/{name}", inputs=inputs, api=config.api and Api()
    )
    return Setup(path, config.plugin_dirs, pickle.dumps(replace(loaded, config=config)))
