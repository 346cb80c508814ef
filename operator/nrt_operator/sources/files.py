"""Reads YAML and JSON files, each as the program that owns it does: kubectl, the kubelet, or this one."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.quantity import format_bytes
from nrt_operator.sources.node_files import LOCAL_FILES, NodeFiles
from nrt_operator.sources.yaml_values import YamlReader

MIB = 2**20

_CHUNK_BYTES = 2**16
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
_SPACE = re.compile(r"\s*")


def read_bytes(path: Path, max_bytes: int, files: NodeFiles = LOCAL_FILES) -> bytes:
    try:
        with files.open(path) as stream:
            return read_at_most(stream, str(path), max_bytes)
    except OSError as error:
        raise ParseError(f"can't read {path}: {error.strerror}") from error


def read_documents(path: Path, max_bytes: int) -> list[Any]:
    """A file of manifests as kubectl reads it, without the empty documents."""
    return _manifests(read_bytes(path, max_bytes), str(path))


def load_documents(stream: BinaryIO, name: str, max_bytes: int) -> list[Any]:
    """The same from a stream."""
    return _manifests(read_at_most(stream, name, max_bytes), name)


def read_first_document(path: Path, max_bytes: int = MIB, files: NodeFiles = LOCAL_FILES) -> object:
    """A config file as the kubelet reads it: of a repeated key the last counts, and later documents are ignored."""
    data = read_bytes(path, max_bytes, files)
    with _naming_the_fault(str(path), data):
        return next(YamlReader(data, strict=False).documents(), None)


def read_mapping(path: Path, max_bytes: int = MIB) -> dict[Any, Any]:
    """A file of ours: one mapping, with no key repeated. An empty file is an empty mapping."""
    data = read_bytes(path, max_bytes)
    with _naming_the_fault(str(path), data):
        documents = [document for document in YamlReader(data, strict=True).documents() if document is not None] or [{}]
    if len(documents) > 1:
        raise ParseError(f"{path} holds {len(documents)} YAML documents; keep one")
    if not isinstance(documents[0], dict):
        raise ParseError(f"{path} must hold `key: value` pairs, not {quote(documents[0])}")
    return documents[0]


def read_at_most(stream: BinaryIO, name: str, max_bytes: int) -> bytes:
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):  # One read would allocate the whole limit.
        data += chunk
        if len(data) > max_bytes:
            raise ParseError(f"{name} is larger than the limit of {format_bytes(max_bytes)}B")
    return bytes(data)


def _manifests(data: bytes, name: str) -> list[Any]:
    """What begins with `{` is tried as JSON first (apimachinery's util/yaml/decoder.go, YAMLOrJSONDecoder)."""
    with _naming_the_fault(name, data):
        documents: list[Any] = []
        if _JSON_START.match(data):
            try:
                for document in _json_values(data.decode("utf-8-sig")):
                    documents.append(document)  # noqa: PERF402 - what came before an error decides what it means.
            except ValueError:
                if len(documents) > 1:
                    raise
                documents.clear()
        return [
            document for document in documents or YamlReader(data, strict=False).documents() if document is not None
        ]


def _json_values(text: str) -> Iterator[object]:
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


@contextmanager
def _naming_the_fault(name: str, data: bytes) -> Iterator[None]:
    try:
        yield
    except yaml.reader.ReaderError as error:
        raise ParseError(
            f"{name} is not UTF-8 text at byte {error.position}: {error.reason}; save it as UTF-8"
        ) from error
    except yaml.MarkedYAMLError as error:
        # Newer versions of libyaml have a limit of their own, which their look-ahead can reach before ours.
        problem = str(error.problem).replace("exceeded maximum nesting depth", "it is nested too deeply")
        raise ParseError(f"{name}{_locate(error, data)}: {problem}") from error
    except RecursionError as error:
        raise ParseError(f"{name} is nested too deeply") from error
    except (yaml.YAMLError, ValueError, ParseError) as error:
        raise ParseError(f"{name}: {' '.join(str(error).split())}") from error


def _locate(error: yaml.MarkedYAMLError, data: bytes) -> str:
    """The cause is often on the line before, and often a character that only an escape shows."""
    if not error.problem_mark:
        return ""
    number = error.problem_mark.line
    lines = data.split(b"\n", number + 1)[max(0, number - 1) : number + 1]
    near = b" ".join(line.strip(b" \r") for line in lines).decode(errors="replace")
    return f", line {number + 1}, near {quote(near, 100)}"
