"""Checks on decoded JSON from outside. Each returns its value or raises ParseError."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from nrt_operator.core.values.errors import ParseError, quote

MAX_JSON_VALUES = 1_000_000
MAX_NODE_IDS = 1024  # The most NUMA nodes that Linux can be built for


def decode_json(data: bytes | str, object_hook: Callable[[dict[str, Any]], object] | None = None) -> Any:
    """The values are counted first, by their separators, since text such as `[[],[],...]` takes 20 times its size."""
    if len(data) > MAX_JSON_VALUES:
        raw = data.encode(errors="replace") if isinstance(data, str) else data
        if sum(map(raw.count, b",[{")) > MAX_JSON_VALUES:
            raise ParseError(f"it has more than the limit of {MAX_JSON_VALUES:,} values")
    try:
        return json.loads(data, object_hook=object_hook)
    except RecursionError as error:
        raise ParseError("it is nested too deeply") from error
    except ValueError as error:
        raise ParseError(f"not valid JSON, or cut short: {error}") from error


def text(value: object) -> str:
    if isinstance(value, str) and value.isprintable():
        return value
    raise _unexpected("printable text", value)


def flag(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise _unexpected("true or false", value)


def integer(value: object, lowest: int = 0) -> int:
    if type(value) is int and lowest <= value < 2**64:
        return value
    raise _unexpected(f"a whole number from {lowest}", value)


def integer_key(key: str, lowest: int = 0) -> int:
    """JSON keys are always strings."""
    return integer(int(key) if len(key) < 20 and key.removeprefix("-").isdecimal() else key, lowest)


def node_ids(value: object) -> tuple[int, ...]:
    """A set of NUMA nodes, in ascending order."""
    ids = tuple(sorted({integer(id_) for id_ in sequence(value)}))
    if ids and ids[-1] >= MAX_NODE_IDS:
        raise _unexpected(f"NUMA node ids below {MAX_NODE_IDS}", value)
    return ids


def sequence(value: object) -> list[Any]:
    """Go writes an empty list as null."""
    if value is None or isinstance(value, list):
        return value or []
    raise _unexpected("a list", value)


def mapping(value: object) -> dict[str, Any]:
    if value is None or isinstance(value, dict):
        return value or {}
    raise _unexpected("a mapping", value)


def fields(value: object, *names: str) -> list[Any]:
    found = mapping(value)
    try:
        return [found[name] for name in names]
    except KeyError as missing:
        raise ParseError(f"the key {missing} is missing") from None


def conditions_of(body: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Gives an API object's conditions by their type."""
    return {condition["type"]: condition for condition in (body.get("status") or {}).get("conditions") or ()}


def _unexpected(wanted: str, value: object) -> ParseError:
    return ParseError(f"expected {wanted}, found {quote(value)}")
