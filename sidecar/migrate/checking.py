"""Tries converted pieces on the real loader, so that what is printed passes `sidecar check`."""

import re
import tempfile
from pathlib import Path
from typing import Any

import yaml

from sidecar.config.load import ConfigError, load_config
from sidecar.config.schema import Query, Route, Target
from sidecar.config.section import convert
from sidecar.migrate.options import Unconvertible
from sidecar.pipeline.rules import RuleError, Rules
from sidecar.pipeline.wiring import Wiring


def check_piece(config: dict[str, Any]) -> None:
    """Raises Unconvertible for a config that holds only an input or an output, if it would not load."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "piece.yaml")
        path.write_text(yaml.safe_dump(config), encoding="utf-8")
        try:
            load_config(path, serving=False)
        except ConfigError as error:
            fault = error.faults[0].splitlines()[0].replace(f"{folder}/", "")
            raise Unconvertible(re.sub(r"^piece\.yaml[:\d]* \w+(\.piece|\[0\])[.:] ?", "", fault)) from None


def query_faults(config: dict[str, Any]) -> dict[str, str]:
    """Why each query that cannot run, alone or as part of a loop, cannot."""
    rules = Rules(
        routes=convert(config["routes"], tuple[Route, ...]),
        targets=convert(config["targets"], dict[str, Target]),
        queries=convert(config["queries"], dict[str, Query]),
        outputs=tuple(config["outputs"]),
    )
    try:
        Wiring(rules, opens_files=False)
    except RuleError as error:
        faults = [fault for fault in error.faults if fault.place[:1] == ("queries",)]
        return {str(fault.place[1]): fault.message.splitlines()[0] for fault in faults}
    return {}
