"""Reads the YAML and JSON files that people write, however their editor saved them."""

import codecs
import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.quantity import format_bytes

MIB = 2**20

_CHUNK_BYTES = 2**16
_MAX_ALIASED_VALUES = 100_000
_MERGE_TAG = "tag:yaml.org,2002:merge"


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as stream:
            return _read_at_most(stream, str(path), max_bytes)
    except OSError as error:
        raise ParseError(f"can't read {path}: {error.strerror}") from error


def read_documents(path: Path, max_bytes: int) -> list[Any]:
    """The file's documents, without the empty ones."""
    return _decode(read_bytes(path, max_bytes), str(path))


def read_mapping(path: Path, max_bytes: int = MIB) -> dict[Any, Any]:
    """A file with one mapping in it. An empty file is an empty mapping."""
    documents = read_documents(path, max_bytes) or [{}]
    if len(documents) > 1:
        raise ParseError(f"{path} holds {len(documents)} YAML documents; keep one")
    if not isinstance(documents[0], dict):
        raise ParseError(f"{path} must hold `key: value` pairs, not {quote(documents[0])}")
    return documents[0]


def load_documents(stream: BinaryIO, name: str, max_bytes: int) -> list[Any]:
    return _decode(_read_at_most(stream, name, max_bytes), name)


def _read_at_most(stream: BinaryIO, name: str, max_bytes: int) -> bytes:
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):  # One read would allocate the whole limit.
        data += chunk
        if len(data) > max_bytes:
            raise ParseError(f"{name} is larger than the limit of {format_bytes(max_bytes)}B")
    return bytes(data)


def _decode(data: bytes, name: str) -> list[Any]:
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        return [document for document in _parse(text) if document is not None]
    except UnicodeDecodeError as error:
        raise ParseError(f"{name} is not UTF-8 text at byte {error.start}; save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        raise ParseError(f"{name}{_locate(error, text)}: {error.problem}") from error
    except RecursionError as error:
        raise ParseError(f"{name} is nested too deeply, or an alias contains itself") from error
    except (yaml.YAMLError, ValueError, ParseError) as error:
        raise ParseError(f"{name}: {' '.join(str(error).split())}") from error


def _locate(error: yaml.MarkedYAMLError, text: str) -> str:
    """The cause is often on the line before, and often a character that only an escape shows."""
    if not error.problem_mark:
        return ""
    number = error.problem_mark.line
    near = " ".join(line.strip(" \r") for line in text.split("\n", number + 1)[max(0, number - 1) : number + 1])
    return f", line {number + 1}, near {quote(near, 100)}"


def _parse(text: str) -> list[Any]:
    try:
        return [json.loads(text, object_pairs_hook=_unique)]  # JSON may be indented with tabs, which YAML forbids.
    except json.JSONDecodeError:
        return list(yaml.load_all(text, _Loader))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ParseError(f"the key {quote(key)} appears twice")
        mapping[key] = value
    return mapping


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        sizes: dict[int, int] = {}
        if _check(node, sizes) - len(sizes) > _MAX_ALIASED_VALUES:
            raise ParseError(f"its aliases expand to more than {_MAX_ALIASED_VALUES:,} values")
        return super().construct_document(node)


def _check(node: yaml.Node, sizes: dict[int, int]) -> int:
    """Refuses repeated keys, and returns how many values the node has once its aliases are expanded."""
    if id(node) not in sizes:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            seen: set[Hashable] = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE_TAG:
                    if key.value in seen:
                        raise ParseError(f"the key {quote(key.value)} appears twice, on line {key.start_mark.line + 1}")
                    seen.add(key.value)
        sizes[id(node)] = 1 + sum(_check(child, sizes) for child in children)
    return sizes[id(node)]
