"""A target's fields: those declared, and those that its sampled records held."""

from msgspec import Struct

from sidecar.api.backend import Catalog, SeenFields
from sidecar.api.registry import declared_fields, reserved_fields


class FieldSummary(Struct):
    name: str
    type: str
    declared: bool
    optional: bool
    share: float | None
    """Of the sampled records, how many held it."""


def summarise_fields(catalog: Catalog, target: str, seen: SeenFields) -> list[FieldSummary]:
    declared, reserved = declared_fields(catalog, target), reserved_fields(catalog, target)
    summaries = []
    for name in sorted(declared.keys() | seen.kinds.keys()):
        kinds = seen.kinds.get(name, {})
        share = min(sum(kinds.values()) / seen.records, 1) if seen.records else None
        optional = name in reserved if name in declared else share != 1
        summaries.append(
            FieldSummary(name, declared.get(name) or _usual(kinds), name in declared, optional, share)
        )
    return summaries


def _usual(kinds: dict[str, int]) -> str:
    usual = max(kinds.keys() - {"null"}, key=lambda kind: (kinds[kind], kind), default="string")
    return "float" if usual == "integer" and "float" in kinds else usual
