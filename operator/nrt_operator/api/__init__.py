"""The supported Python interface. It returns values, raises `NrtError` and prints nothing.

Every other module of the package is internal. docs/python.md has examples.
"""

from nrt_operator.api.allocations import Allocation
from nrt_operator.api.capacity import Capacity, Headroom, Leftover
from nrt_operator.api.captures import scan
from nrt_operator.api.cluster import Cluster, connect
from nrt_operator.api.doctor import Checkup, Finding
from nrt_operator.api.explanations import (
    Admitted,
    Clearance,
    Comparison,
    Explanation,
    NewNodes,
    Refusal,
    Replicas,
    RoomSearch,
    Scheduler,
    Spot,
    WaitingPods,
)
from nrt_operator.api.manifests import Manifest, Manifests
from nrt_operator.api.verdicts import ContainerZones, Node, Opinion, Shortage, Verdict
from nrt_operator.api.zones import DraStock, Figures, NodeZones, Occupancy, Share, Topology, Zone
from nrt_operator.core.topology.fingerprint import fingerprint
from nrt_operator.core.values.errors import ApiError, NrtError, ParseError

__all__ = [
    "Admitted",
    "Allocation",
    "ApiError",
    "Capacity",
    "Checkup",
    "Clearance",
    "Cluster",
    "Comparison",
    "ContainerZones",
    "DraStock",
    "Explanation",
    "Figures",
    "Finding",
    "Headroom",
    "Leftover",
    "Manifest",
    "Manifests",
    "NewNodes",
    "Node",
    "NodeZones",
    "NrtError",
    "Occupancy",
    "Opinion",
    "ParseError",
    "Refusal",
    "Replicas",
    "RoomSearch",
    "Scheduler",
    "Share",
    "Shortage",
    "Spot",
    "Topology",
    "Verdict",
    "WaitingPods",
    "Zone",
    "connect",
    "fingerprint",
    "scan",
]
