"""User agents, as in norikra-udf-woothee."""

from functools import lru_cache
from typing import Annotated

from sidecar.plugin import Value, function

LONGEST_AGENT = 1024
"""Characters that are read. Some of woothee's patterns take quadratic time."""


@lru_cache(maxsize=4096)
def _classify(agent: str) -> dict[str, Value]:
    import woothee

    return dict(woothee.parse(agent))


def _parsed(agent: Value) -> dict[str, Value] | None:
    if isinstance(agent, str):
        return _classify(agent[:LONGEST_AGENT])
    return agent if isinstance(agent, dict) else None


type Agent = Annotated[dict[str, Value], _parsed]


@function(name="parseAgent", pure=True)
def parse_agent(agent: Agent) -> dict[str, Value]:
    """A map of `name`, `category`, `os`, `os_version`, `version` and `vendor`."""
    return agent


@function(name="isIn", pure=True)
def is_in(agent: Agent, categories: list[Value]) -> bool:
    """Whether an agent, parsed or not, has one of these categories."""
    return agent.get("category") in categories


def _define_test(name: str, category: str) -> None:
    @function(name=name, pure=True)
    def has_category(agent: Agent) -> bool:
        """Whether an agent, parsed or not, has that category."""
        return is_in(agent, [category])


for _kind in ("PC", "SmartPhone", "MobilePhone", "Appliance", "Misc", "Crawler"):
    _define_test(f"is{_kind}", _kind.lower())
_define_test("isUnknown", "UNKNOWN")
