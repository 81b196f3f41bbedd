"""Tags, and JSON inside a string."""

import msgspec

from sidecar.plugin import Value, function

DEEPEST_JSON = 100


@function(pure=True)
def tag_part(tag: str, index: int) -> str | None:
    """One of the parts between a tag's dots, from 0, or from the end if negative."""
    parts = tag.split(".")
    return parts[index] if -len(parts) <= index < len(parts) else None


def _check_depth(value: Value) -> None:
    level = [value]
    for _ in range(DEEPEST_JSON + 1):
        containers = [
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, list | dict)
        ]
        level = [item for container in containers for item in container]
        if not level:
            return
    raise ValueError(f"the JSON is nested more than {DEEPEST_JSON} deep")


@function(name="json_parse")
@function
def parse_json(text: str | list[Value] | dict[str, Value]) -> Value:
    """The value that a JSON string spells. One that is parsed already stays as it is."""
    if not isinstance(text, str):
        return text
    value: Value = msgspec.json.decode(text)
    if text.count("[") + text.count("{") > DEEPEST_JSON:
        _check_depth(value)
    return value


@function(pure=True)
def json_extract(text: str | list[Value] | dict[str, Value], path: str) -> Value:
    """The part of that value at a path such as `$.items[0].id`."""
    value = parse_json(text)
    for step in filter(None, path.removeprefix("$").replace("[", ".").replace("]", "").split(".")):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


@function
def to_json(value: Value) -> str:
    """The value as JSON."""
    return msgspec.json.encode(value).decode()
