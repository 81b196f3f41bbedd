"""Arrays and maps."""

import math
from collections import Counter
from collections.abc import Sized
from typing import Annotated

from sidecar.functions.parameters import scalar_text
from sidecar.functions.sql_math import greatest, least, same
from sidecar.functions.sql_text import concat_ws
from sidecar.functions.table import built_in
from sidecar.values import Number, Record, Value, group_key, key_value, order_key, to_number, to_text

type Array = list[Value]
type Container = Annotated[Sized, lambda value: value if type(value) in (list, dict) else None]


def _text_or_container(value: Value) -> Value:
    return value if type(value) in (list, dict) else scalar_text(value)


type TextOrContainer = Annotated[str | Array | Record, _text_or_container]


@built_in("GetArrayLength", "array_length", "cardinality", "repeated_count", ".size", ".countOf")
def size(array: Container) -> int:
    """The number of elements, or of a map's keys."""
    return len(array)


@built_in("typeof")
def type_name(value: Value) -> str | None:
    """`String`, `Long`, `Double`, `Boolean`, `List` or `Map`."""
    return {str: "String", int: "Long", float: "Double", bool: "Boolean", list: "List", dict: "Map"}.get(
        type(value)
    )


@built_in(".isEmpty")
def is_empty(value: TextOrContainer) -> bool:
    """Whether a string, array or map holds nothing."""
    return not value


@built_in("GetArrayElement")
def element(array: Array, index: int) -> Value:
    """The element at that index, from 0. NULL if there is none."""
    return array[index] if 0 <= index < len(array) else None


@built_in("GetArrayElements", "GetElements")
def elements(array: Array) -> list[Record]:
    """`{ArrayIndex, ArrayValue}` for each element, for `CROSS APPLY`."""
    return [{"ArrayIndex": index, "ArrayValue": value} for index, value in enumerate(array)]


@built_in("GetRecordProperties")
def properties(map: Record) -> list[Record]:
    """`{PropertyName, PropertyValue}` for each key, for `CROSS APPLY`."""
    return [{"PropertyName": name, "PropertyValue": value} for name, value in map.items()]


@built_in("kvgen", "mappify")
def kvgen(map: Record) -> list[Record]:
    """`{key, value}` for each key, for `FLATTEN`."""
    return [{"key": name, "value": value} for name, value in map.items()]


@built_in("GetRecordPropertyValue")
def property_value(map: Record, path: str) -> Value:
    """The value under a key, or under a dotted path of keys."""
    if path in map:
        return map[path]  # type: ignore[no-any-return]
    value: Value = map
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


@built_in("map_keys", ".keySet")
def keys(map: Record) -> list[str]:
    """The keys, as an array."""
    return list(map)


@built_in("map_values", ".values")
def values(map: Record) -> Array:
    """The values, as an array."""
    return list(map.values())


@built_in(".containsKey")
def contains_key(map: Record, key: str) -> bool:
    """Whether the map has that key."""
    return key in map


@built_in(".getOrDefault")
def get_or_default(map: Record, key: str, default: Value) -> Value:
    """The value under a key, or else the default."""
    return map.get(key, default)


@built_in("contains", "array_contains", "repeated_contains", ".contains", ".containsValue")
def contains(whole: TextOrContainer, part: str | Number) -> bool:
    """Whether a string holds that text, or an array or map that value."""
    if isinstance(whole, str):
        return str(to_text(part)) in whole
    return any(same(item, part) for item in (whole.values() if isinstance(whole, dict) else whole))


@built_in("array_join", "array_to_string")
def array_join(array: Array, separator: str) -> str:
    """The elements joined as text, leaving out NULLs."""
    return concat_ws(separator, *array)


@built_in(".firstOf")
def first_of(array: Array) -> Value:
    """The first element."""
    return element(array, 0)


@built_in(".lastOf")
def last_of(array: Array) -> Value:
    """The last element."""
    return element(array, len(array) - 1)


@built_in(".take")
def take(array: Array, count: int) -> Array:
    """The first elements."""
    return array[: max(count, 0)]


@built_in(".takeLast")
def take_last(array: Array, count: int) -> Array:
    """The last elements."""
    return array[-count:] if count > 0 else []


@built_in(".subList")
def sub_list(array: Array, start: int, end: int) -> Array:
    """The elements from index `start` up to `end`."""
    if not 0 <= start <= end <= len(array):
        raise ValueError("the range is outside the array")
    return array[start:end]


@built_in("reverse", ".reverse")
def reverse(value: TextOrContainer) -> Value:
    """A string or array, backwards."""
    return value[::-1]  # type: ignore[index]


@built_in("array_distinct", ".distinctOf")
def distinct(array: Array) -> Array:
    """Without repeats."""
    return [key_value(key) for key in dict.fromkeys(map(group_key, array))]


@built_in("array_sort", ".orderBy")
def ascending(array: Array) -> Array:
    """Sorted."""
    return sorted(array, key=order_key)


@built_in(".orderByDesc")
def descending(array: Array) -> Array:
    """Sorted, largest first."""
    return sorted(array, key=order_key, reverse=True)


@built_in("array_concat", ".union")
def union(array: Array, other: Array) -> Array:
    """One array after the other."""
    return array + other


@built_in(".intersect")
def intersect(array: Array, other: Array) -> Array:
    """The elements that the other holds too."""
    wanted = set(map(group_key, other))
    return [item for item in array if group_key(item) in wanted]


@built_in(".except")
def without(array: Array, other: Array) -> Array:
    """The elements that the other lacks."""
    unwanted = set(map(group_key, other))
    return [item for item in array if group_key(item) not in unwanted]


@built_in(".sequenceEqual")
def sequence_equal(array: Array, other: Array) -> bool:
    """Whether both hold equal elements in the same order."""
    return len(array) == len(other) and all(map(same, array, other, strict=True))


def _numbers(array: Array) -> list[Number]:
    return [number for item in array if (number := to_number(item)) is not None]


@built_in(".sumOf")
def sum_of(array: Array) -> Number | None:
    """The sum of the numbers."""
    return sum(numbers) if (numbers := _numbers(array)) else None


@built_in(".average")
def average(array: Array) -> float | None:
    """The mean of the numbers."""
    return math.fsum(numbers) / len(numbers) if (numbers := _numbers(array)) else None


@built_in(".min")
def smallest(array: Array) -> Value:
    """The smallest element."""
    return least(None, *array)


@built_in(".max")
def largest(array: Array) -> Value:
    """The largest element."""
    return greatest(None, *array)


@built_in(".mostFrequent")
def most_frequent(array: Array) -> Value:
    """The commonest element; the earliest, in a tie."""
    counts = Counter(map(group_key, array))
    return key_value(max(counts, key=counts.__getitem__, default=None))  # type: ignore[no-any-return]


@built_in(".leastFrequent")
def least_frequent(array: Array) -> Value:
    """The rarest element; the earliest, in a tie."""
    counts = Counter(map(group_key, array))
    return key_value(min(counts, key=counts.__getitem__, default=None))  # type: ignore[no-any-return]


@built_in("Arrays.asList", "List.of")
def as_list(*values: Value) -> Value:
    """The arguments as an array. A lone array is returned as it is."""
    return values[0] if len(values) == 1 and isinstance(values[0], list) else list(values)
