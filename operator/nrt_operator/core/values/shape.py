"""Checks on decoded JSON from outside. Each returns its value or raises ParseError."""

import json
from typing import Any

from nrt_operator.core.values.errors import ParseError, quote


def decode_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ParseError(f"not valid JSON: {error}") from error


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


def _unexpected(wanted: str, value: object) -> ParseError:
    return ParseError(f"expected {wanted}, found {quote(value)}")
