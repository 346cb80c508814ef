"""Holds the pods that the kubelet refuses against settings that its /configz hasn't confirmed."""

import time
from collections import deque
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import KubeletConfig, Node
from nrt_operator.core.admission.refusals import MISALIGNED, PARTIAL_CORE
from nrt_operator.core.topology.schema import Document

MAX_REMEMBERED = 64  # Objects


class Refusal(NamedTuple):
    """A pod that the kubelet has refused."""

    pod: Pod
    reason: str
    time: float  # The whole second in which the kubelet refused it, on the wall clock


class RefusalCheck:
    """Remembers the latest objects, since the figures may have changed by the time that a refusal is reported."""

    def __init__(self) -> None:
        self._objects: deque[tuple[float, Document]] = deque(maxlen=MAX_REMEMBERED)  # Each with when it came to hold

    def remember(self, document: Document) -> None:
        if not self._objects or self._objects[-1][1] != document:
            self._objects.append((time.time(), document))

    def is_unexplained(self, refusal: Refusal, config: KubeletConfig, node: Node) -> bool:
        """Whether a kubelet with this config can't have refused the pod, in any state that it has been in since."""
        if refusal.reason == PARTIAL_CORE:
            return not config.may_want_whole_cores
        if refusal.reason != MISALIGNED:
            return False
        if config.topology_policy in ("none", "best-effort"):
            return True
        earlier = [document for since, document in self._objects if since < refusal.time]
        later = [document for since, document in self._objects if since >= refusal.time]
        return bool(earlier) and all(_admits(document, refusal.pod, node) for document in [earlier[-1], *later])


def _admits(document: Document, pod: Pod, node: Node) -> bool:
    # Late, since few agents ever need the model.
    from nrt_operator.core.admission.admit import Admission
    from nrt_operator.core.admission.kubelet import read_kubelet
    from nrt_operator.core.admission.state import read_state
    from nrt_operator.core.cluster.nodes import ClusterNode
    from nrt_operator.core.topology.reading import parse_topology

    topology = parse_topology(document)
    allocatable = {name: topology.total(name).allocatable for name in topology.resources}
    in_api = ClusterNode(node.name, allocatable, node.kubelet_version or (), capacity=node.device_capacity)
    return Admission(read_kubelet(in_api, topology), pod).judge([read_state(topology)]).answer == "yes"
