"""Turns the events of libyaml's parser into values, within limits.

PyYAML's own composer recurses in C, so deep nesting would crash the process, and it keeps about 500 bytes for each
value until the document ends. Scalars and tags are still PyYAML's to read.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import yaml
from yaml.constructor import ConstructorError

from nrt_operator.core.values.errors import ParseError, quote

MAX_DEPTH = 200
MAX_VALUES = 4_000_000
MAX_ALIASED_VALUES = 100_000  # In one file

_TAG = "tag:yaml.org,2002:"
# Kubernetes reads YAML as JSON, which has no other scalars. A date or a bare `=` is text there.
_JSON_TAGS = frozenset(_TAG + name for name in ("null", "bool", "int", "float"))
_MERGE = object()  # The key `<<`
_LONGEST_NUMBER = 100
_REMEMBERED_SCALARS = 10_000


class YamlReader:
    """The documents of one file. Of a repeated key the last value counts, unless `strict` refuses it."""

    def __init__(self, data: bytes, *, strict: bool) -> None:
        self._loader, self._strict = yaml.CSafeLoader(data), strict
        self._anchors: dict[str, tuple[object, int]] = {}  # Each with the number of values in it
        self._scalars: dict[str, object] = {}
        self._values = self._aliased = 0

    def documents(self) -> Iterator[Any]:
        """Nothing is parsed beyond the document that is asked for."""
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield self._value(self._next(), 0)

    def _next(self) -> Any:
        return self._loader.get_event()

    def _value(self, event: Any, depth: int, *, is_key: bool = False) -> object:
        kind, before = type(event), self._values + self._aliased
        if kind is yaml.AliasEvent:
            return self._alias(event)
        self._values += 1
        if self._values > MAX_VALUES:
            raise ParseError(f"it has more than the limit of {MAX_VALUES:,} values")
        if kind is yaml.ScalarEvent:
            value = _MERGE if is_key and event.value == "<<" and event.implicit[0] else self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise ParseError(f"it is nested too deeply, past the limit of {MAX_DEPTH} levels")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._sequence(depth + 1)
        if event.anchor and value is not _MERGE:
            self._anchors[event.anchor] = value, self._values + self._aliased - before
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise _problem(f"the alias {quote(event.anchor)} has no anchor before it, or contains itself", event)
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise ParseError(f"its aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return value

    def _scalar(self, event: Any) -> object:
        text = event.value
        if event.tag not in (None, "!"):
            return self._construct(event.tag, event)
        if not event.implicit[0] or len(text) > _LONGEST_NUMBER:
            return text
        if text not in self._scalars:
            if len(self._scalars) >= _REMEMBERED_SCALARS:
                self._scalars.clear()
            tag = self._loader.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
            self._scalars[text] = self._construct(tag, event)
        return self._scalars[text]

    def _construct(self, tag: str, event: Any) -> object:
        if tag not in _JSON_TAGS or len(event.value) > _LONGEST_NUMBER:
            return event.value
        try:
            return self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, event.value))
        except (ValueError, LookupError):  # Such as `0x_`, which only looks like a number
            return event.value

    def _sequence(self, depth: int) -> list[object]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[Hashable, object]:
        own: dict[Hashable, object] = {}
        merged: dict[Hashable, object] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._value(event, depth, is_key=True), self._value(self._next(), depth)
            if key is _MERGE:
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _problem("`<<` takes a mapping or a list of mappings", event)
                    merged |= source
            elif isinstance(key, list | dict):
                raise _problem("a key must be text, not a list or a mapping", event)
            elif self._strict and key in own:
                raise ParseError(f"the key {quote(key)} appears twice, on line {event.start_mark.line + 1}")
            else:
                own[key] = value
        return merged | own if merged else own


def _problem(message: str, event: Any) -> ConstructorError:
    return ConstructorError(problem=message, problem_mark=event.start_mark)
