"""Sorts what the three watches show by node."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.topology.coverage import decode_coverage
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.core.values import names
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.live.node_state import NodeState, Reservation, WatchedNode, WatchedTopology
from nrt_operator.live.pods import PodReader, WatchedPod

# A pod that is deleted by force just after its binding can still reach the kubelet.
LATE_ARRIVAL_SECONDS = 1.0

logger = logging.getLogger(__name__)


class ClusterState:
    """The extender's caches, and a NodeState for every name that one of them has. All of it is rebuilt from the API."""

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, wall_clock: Callable[[], float] = time.time
    ) -> None:
        self.clock, self.read_pod = clock, PodReader()
        self.nodes: dict[str, NodeState] = {}
        self.on_node: list[Callable[[NodeState], None]] = []
        self.on_pod: list[Callable[[WatchedPod | None, WatchedPod | None], None]] = []
        self.on_synced: list[Callable[[], None]] = []
        self._wall_offset = clock() - wall_clock()
        self._expiring: set[NodeState] = set()
        self.pods = WatchCache("v1", "pods", "", self._parse_pod, self._pod_changed)
        self.caches: list[WatchCache[Any]] = [
            self.pods,
            WatchCache("v1", "nodes", "", self._parse_node, self._node_changed),
            WatchCache(names.API_VERSION, names.PLURAL, "", _parse_object, self._object_changed),
        ]

    @property
    def synced(self) -> bool:
        return all(cache.synced for cache in self.caches)

    def state(self, name: str) -> NodeState:
        if (state := self.nodes.get(name)) is None:
            state = self.nodes[name] = NodeState(name)
        return state

    def changed(self, state: NodeState) -> None:
        state.changed()
        if state.is_empty:
            self.nodes.pop(state.name, None)
        elif self.synced:
            state.refresh(self.clock())  # Now, since that notes when the object fell behind.
        for listener in self.on_node:
            listener(state)

    def reserve(self, state: NodeState, pod: WatchedPod, seconds: float = math.inf) -> None:
        """Counts the pod against the node until the watch shows it bound or gone, or until the time is up."""
        if pod.uid not in state.pods:
            state.reservations[pod.uid] = Reservation(pod, self.clock() + seconds)
            self._expiring.add(state)
            self.changed(state)

    def release(self, state: NodeState, uid: str) -> None:
        if state.reservations.pop(uid, None):
            self.changed(state)

    def expire_reservations(self) -> None:
        now = self.clock()
        for state in list(self._expiring):
            for uid in [uid for uid, reservation in state.reservations.items() if reservation.until <= now]:
                self.release(state, uid)
            if not state.reservations:
                self._expiring.discard(state)

    def _pod_changed(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if not (new or old):
            self._listed()
            return
        touched: set[NodeState] = set()
        for pod, present in ((old, False), (new, True)):
            if pod is None:
                continue
            for name, kind in (
                (pod.node, "pods"),
                (pod.agent and pod.agent.node, "agents"),
                (pod.nominated, "nominees"),
            ):
                if name:
                    state = self.state(name)
                    members: dict[str, WatchedPod] = getattr(state, kind)
                    if present:
                        members[pod.uid] = pod
                    else:
                        members.pop(pod.uid, None)
                    touched.add(state)
        if new and new.node:
            self.nodes[new.node].reservations.pop(new.uid, None)
        if old and old.node and old.shape and not (new or old.admitted or old.finished):
            self.reserve(self.nodes[old.node], old, LATE_ARRIVAL_SECONDS)
        for state in touched:
            self.changed(state)
        for listener in self.on_pod:
            listener(old, new)

    def _node_changed(self, old: WatchedNode | None, new: WatchedNode | None) -> None:
        if either := new or old:
            state = self.state(either.node.name)
            if new or state.node is old:  # The deletion of an earlier Node of that name can come late.
                state.node = new
                self.changed(state)
        else:
            self._listed()

    def _object_changed(self, old: WatchedTopology | None, new: WatchedTopology | None) -> None:
        if either := new or old:
            state = self.state(either.node)
            if new or state.object is old:
                state.object, state.object_deleted = new, -math.inf if new else self.clock()
                self.changed(state)
        else:
            self._listed()

    def _listed(self) -> None:
        if self.synced:
            for state in self.nodes.values():
                state.refresh(self.clock())
            for listener in self.on_synced:
                listener()

    def _parse_pod(self, body: Mapping[str, Any]) -> WatchedPod:
        try:
            return self.read_pod(body)
        except Exception as error:  # One pod must not stop the watch. Its node's object will still count it.
            _warn("pod", body, error)
            return WatchedPod(body["metadata"]["uid"], "", body["metadata"]["name"], None, "Unknown", None)

    def _parse_node(self, body: Mapping[str, Any]) -> WatchedNode:
        try:
            node = replace(parse_node(body), labels={}, taints=(), cordoned=False)  # The scheduler has checked those.
            ready = [c for c in body.get("status", {}).get("conditions") or () if c["type"] == "Ready"]
            stamps = [
                body["metadata"]["creationTimestamp"],
                *filter(None, (c.get("lastTransitionTime") for c in ready)),
            ]
            since = datetime.fromisoformat(max(stamps)).timestamp() + self._wall_offset
        except Exception as error:
            _warn("Node", body, error)
            return WatchedNode(parse_node({"metadata": {"name": body["metadata"]["name"]}}), math.inf)
        return WatchedNode(node, since)


def _parse_object(body: Mapping[str, Any]) -> WatchedTopology:
    try:
        topology = parse_topology(body)
        attributes = dict(topology.attributes)
        text = attributes.pop(names.COVERED_PODS, None)
        covered = None if text is None else decode_coverage(text)
    except Exception as error:  # Anyone who may write an object can put anything there. Only its node is affected.
        _warn("object", body, error)
        return WatchedTopology(body["metadata"]["name"], None)
    return WatchedTopology(topology.node, replace(topology, attributes=attributes), covered)


def _warn(kind: str, body: Mapping[str, Any], error: Exception) -> None:
    logger.warning(
        "can't read an API object", extra={"kind": kind, "object": body["metadata"]["name"], "error": repr(error)}
    )
