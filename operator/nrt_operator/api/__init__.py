"""The supported Python interface. It returns values, raises `NrtError` and prints nothing.

Every other module of the package is internal. docs/python.md has examples.
"""

from nrt_operator.api.captures import scan
from nrt_operator.api.cluster import Cluster, NodeZones, connect
from nrt_operator.api.manifests import Manifest
from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.cluster.dra import DraStock
from nrt_operator.core.cluster.occupancy import Occupancy, Share
from nrt_operator.core.planning.verdict import Opinion, Verdict
from nrt_operator.core.reports.capacity import Capacity, Headroom, Leftover
from nrt_operator.core.reports.explanation import Explanation, NodeGroup, Replicas
from nrt_operator.core.reports.make_room import Clearance, RoomSearch
from nrt_operator.core.reports.pending import WaitingPods
from nrt_operator.core.topology.fingerprint import fingerprint
from nrt_operator.core.topology.reading import Topology, Zone
from nrt_operator.core.values.errors import ApiError, NrtError, ParseError

__all__ = [
    "ApiError",
    "Capacity",
    "Clearance",
    "Cluster",
    "DraStock",
    "Explanation",
    "Figures",
    "Headroom",
    "Leftover",
    "Manifest",
    "NodeGroup",
    "NodeZones",
    "NrtError",
    "Occupancy",
    "Opinion",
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
