"""Scans of files that `nrt capture` wrote."""

from os import PathLike
from pathlib import Path

from nrt_operator.api.zones import Topology, present_topology
from nrt_operator.core.planning.trust import find_distrust
from nrt_operator.core.topology.document import Options, describe
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.sources.capture_file import read_capture


def scan(capture: str | PathLike[str]) -> Topology:
    """What an agent with the default settings would publish for the captured node. It needs no cluster."""
    topology = parse_topology(describe(read_capture(Path(capture)), Options()).document)
    return present_topology(topology, find_distrust(topology, (), behind=False))
