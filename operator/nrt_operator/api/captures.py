"""Scans of files that `nrt capture` wrote."""

from os import PathLike
from pathlib import Path

from nrt_operator.core.accounting.capture import decode_capture
from nrt_operator.core.accounting.snapshot import Snapshot
from nrt_operator.core.cluster.topology import Topology, parse_topology
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.values.errors import ParseError
from nrt_operator.sources.files import MIB, read_mapping

MAX_CAPTURE_BYTES = 64 * MIB


def scan(capture: str | PathLike[str]) -> Topology:
    """What an agent with the default settings would publish for the captured node. It needs no cluster."""
    return parse_topology(describe(read_capture(Path(capture)), Options()).document)


def read_capture(path: Path) -> Snapshot:
    content = read_mapping(path, MAX_CAPTURE_BYTES)
    try:
        return decode_capture(content)
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from error
