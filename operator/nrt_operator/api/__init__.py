"""The supported Python interface. It returns values, raises `NrtError` and prints nothing.

Every other module of the package is internal. docs/python.md has examples.
"""

from nrt_operator.api.allocations import Allocation
from nrt_operator.api.captures import scan
from nrt_operator.api.cluster import Cluster, connect
from nrt_operator.api.doctor import Checkup, Finding
from nrt_operator.api.manifests import Manifest, Manifests
from nrt_operator.api.zones import DraStock, Figures, NodeZones, Occupancy, Share, Topology, Zone
from nrt_operator.core.reports.capacity import Capacity, Headroom, Leftover
from nrt_operator.core.reports.explanation import Explanation, NodeGroup, Replicas
from nrt_operator.core.reports.make_room import Clearance, RoomSearch
from nrt_operator.core.reports.pending import WaitingPods
from nrt_operator.core.reports.verdict import Verdict
from nrt_operator.core.topology.fingerprint import fingerprint
from nrt_operator.core.values.errors import ApiError, NrtError, ParseError

__all__ = [
    "Allocation",
    "ApiError",
    "Capacity",
    "Checkup",
    "Clearance",
    "Cluster",
    "DraStock",
    "Explanation",
    "Figures",
    "Finding",
    "Headroom",
    "Leftover",
    "Manifest",
    "Manifests",
    "NodeGroup",
    "NodeZones",
    "NrtError",
    "Occupancy",
    "ParseError",
    "Replicas",
    "RoomSearch",
    "Share",
    "Topology",
    "Verdict",
    "WaitingPods",
    "Zone",
    "connect",
    "fingerprint",
    "scan",
]
