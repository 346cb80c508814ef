"""The forms in which a caller can hand over a manifest."""

import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from nrt_operator.core.cluster.manifests import Bundle, read_bundle
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.sources.files import MIB, load_documents, read_documents

MAX_MANIFEST_BYTES = 16 * MIB

_UNNAMED = "the manifest"

# A file, a binary stream, YAML or JSON text, one decoded object, or several
Source = PathLike[str] | BinaryIO | str | bytes | Mapping[str, object] | Sequence[Mapping[str, object]]


class Manifests:
    """One or more manifests that have been read and checked, which needs no cluster. They are judged as one."""

    def __init__(self, *sources: Source) -> None:
        self._bundle = read_bundle(list(map(_documents, sources)))

    @property
    def skipped(self) -> tuple[str, ...]:
        """Each workload that can't be judged, and why."""
        return tuple(self._bundle.skipped)


Manifest = Source | Manifests


def bundle_of(manifest: Manifest) -> Bundle:
    return (manifest if isinstance(manifest, Manifests) else Manifests(manifest))._bundle


def _documents(source: Source) -> tuple[str, Sequence[object]]:
    """The source's name for messages, and its decoded documents."""
    if isinstance(source, PathLike):
        return str(source), read_documents(Path(source), MAX_MANIFEST_BYTES)
    if isinstance(source, Mapping):
        return _UNNAMED, [dict(source)]
    if isinstance(source, str):
        if ":" not in source:
            raise ParseError(f"{quote(source)} is no YAML or JSON manifest; for a file, pass a pathlib.Path")
        source = source.encode(errors="replace")
    if isinstance(source, bytes):
        source = io.BytesIO(source)
    if isinstance(source, Sequence):
        return _UNNAMED, [dict(item) if isinstance(item, Mapping) else item for item in source]
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise ParseError(f"a manifest is text, a path, a binary stream or decoded objects, not {quote(source)}")
    name = str(getattr(source, "name", _UNNAMED)).replace("<stdin>", "standard input")
    return name, load_documents(source, name, MAX_MANIFEST_BYTES)
