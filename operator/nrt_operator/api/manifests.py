"""The forms in which a caller can hand over a manifest."""

import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from nrt_operator.core.cluster.manifest_limits import require_within_limits
from nrt_operator.core.cluster.manifests import Template, find_templates
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.sources.files import MIB, load_documents, read_documents

MAX_MANIFEST_BYTES = 16 * MIB

# A file, YAML or JSON text, one decoded object, or several. The commands pass templates that they have read.
Manifest = PathLike[str] | str | bytes | Mapping[str, object] | Sequence[Mapping[str, object] | Template]


def templates_in(manifest: Manifest) -> list[Template]:
    if isinstance(manifest, PathLike):
        return _within_limits(read_documents(Path(manifest), MAX_MANIFEST_BYTES), str(manifest))
    if isinstance(manifest, str) and ":" not in manifest:
        raise ParseError(f"{quote(manifest)} is no YAML or JSON manifest; for a file, pass a pathlib.Path")
    if isinstance(manifest, str | bytes):
        data = manifest.encode(errors="replace") if isinstance(manifest, str) else manifest
        return read_templates(io.BytesIO(data), "the manifest")
    items = [manifest] if isinstance(manifest, Mapping) else manifest
    templates = [item for item in items if isinstance(item, Template)]
    return templates or find_templates(
        [dict(item) if isinstance(item, Mapping) else item for item in items], "the manifest"
    )


def read_templates(stream: BinaryIO, name: str) -> list[Template]:
    return _within_limits(load_documents(stream, name, MAX_MANIFEST_BYTES), name)


def _within_limits(documents: Sequence[object], name: str) -> list[Template]:
    require_within_limits(documents, name)
    return find_templates(documents, name)
