"""Sorts what the watches show by node."""

import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from nrt_operator.core.cluster.nodes import parse_node
from nrt_operator.core.cluster.selection import Selection
from nrt_operator.core.topology.reading import parse_topology
from nrt_operator.core.values import names
from nrt_operator.core.values.shape import conditions_of
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.live.node_state import Claim, NodeState, Reservation, WatchedNode, WatchedTopology
from nrt_operator.live.pods import UNREADABLE, PodReader, WatchedPod

# A pod that is deleted by force just after its binding can still reach the kubelet.
LATE_ARRIVAL_SECONDS = 1.0
# The scheduler clears a nomination whenever an attempt fails after the last victim's end. The claim outlasts that by
# the scheduler's longest back-off, and some more.
NOMINATION_SECONDS = 15.0

logger = logging.getLogger(__name__)


class ClusterState:
    """The watch caches, and a NodeState for every name that one of them has. All of it is rebuilt from the API."""

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, wall_clock: Callable[[], float] = time.time
    ) -> None:
        self.clock, self.read_pod = clock, PodReader()
        self.nodes: dict[str, NodeState] = {}
        self.claims: dict[str, Claim] = {}  # By UID. A pod has at most one.
        self.agent_pools: Sequence[Selection] | None = None  # The nodes that agents are meant for, once that is known
        self.on_node: list[Callable[[NodeState], None]] = []
        self.on_pod: list[Callable[[WatchedPod | None, WatchedPod | None], None]] = []
        self.on_synced: list[Callable[[], None]] = []
        self._wall_offset = clock() - wall_clock()
        self._reserved: set[NodeState] = set()
        self._priorities: Counter[int] = Counter()  # Of the bound pods
        self._next_expiry = math.inf
        self.pods = WatchCache("v1", "pods", "", self._parse_pod, self._pod_changed)
        self.caches: list[WatchCache[Any]] = [
            self.pods,
            WatchCache("v1", "nodes", "", self._parse_node, self._node_changed),
            WatchCache(names.API_VERSION, names.PLURAL, "", _parse_object, self._object_changed),
        ]

    @property
    def synced(self) -> bool:
        return all(cache.synced for cache in self.caches)

    def has_pods_below(self, priority: int) -> bool:
        return any(count and other < priority for other, count in self._priorities.items())

    def state(self, name: str) -> NodeState:
        if (state := self.nodes.get(name)) is None:
            state = self.nodes[name] = NodeState(name)
        return state

    def changed(self, state: NodeState) -> None:
        state.changed(self.clock())
        if state.is_empty:
            self.nodes.pop(state.name, None)
        elif self.synced:
            state.refresh(self.clock())  # Now, since that notes when the object fell behind.
        for listener in self.on_node:
            listener(state)

    def set_agent_pools(self, pools: Sequence[Selection]) -> None:
        if pools != self.agent_pools:
            self.agent_pools = pools
            for state in [state for state in self.nodes.values() if not state.object]:
                self.changed(state)

    def reserve(self, state: NodeState, pod: WatchedPod, seconds: float) -> None:
        """Counts the pod against the node until the watch shows it bound or gone, or until the time is up."""
        if pod.uid not in state.pods:
            state.reservations[pod.uid] = Reservation(pod, self.clock() + seconds)
            self._reserved.add(state)
            self._next_expiry = min(self._next_expiry, self.clock() + seconds)
            self.changed(state)

    def claim(self, claim: Claim) -> None:
        """Keeps room for a pod, in place of any that was kept for it before."""
        if (before := self.claims.get(claim.pod.uid)) and before.node != claim.node:
            self.drop_claim(claim.pod.uid)
        state = self.state(claim.node)
        self.claims[claim.pod.uid] = state.claims[claim.pod.uid] = claim
        self._next_expiry = min(self._next_expiry, claim.until)
        self.changed(state)

    def drop_claim(self, uid: str) -> None:
        if claim := self.claims.pop(uid, None):
            del (state := self.nodes[claim.node]).claims[uid]
            self.changed(state)

    def expire(self) -> None:
        """Ends the reservations and claims whose time is up."""
        if (now := self.clock()) < self._next_expiry:
            return
        for state in list(self._reserved):
            if expired := [uid for uid, reservation in state.reservations.items() if reservation.until <= now]:
                state.reservations = {uid: each for uid, each in state.reservations.items() if uid not in expired}
                self.changed(state)
            if not state.reservations:
                self._reserved.discard(state)
        for claim in [claim for claim in self.claims.values() if claim.until <= now]:
            if self._is_nominated(claim.pod.uid, claim.node):
                self.claim(Claim(claim.pod, claim.node, "nominated", now + NOMINATION_SECONDS))
            else:
                self.drop_claim(claim.pod.uid)
        reservations = [each for state in self._reserved for each in state.reservations.values()]
        times = [*(each.until for each in reservations), *(each.until for each in self.claims.values())]
        self._next_expiry = min(times, default=math.inf)

    def _is_nominated(self, uid: str, node: str) -> bool:
        """Whether the API shows a preemption for the pod on that node."""
        pod, others = self.pods.items.get(uid), self.nodes[node].live_pods
        return bool(
            pod and pod.unbound and (pod.nominated == node or any(each.preempted_for == uid for each in others))
        )

    def _renew_nomination(self, uid: str, node: str) -> None:
        pod, before = self.pods.items.get(uid), self.claims.get(uid)
        if pod and pod.unbound and not pod.terminating and not (before and before.kind == "chosen"):
            victims = before.victims if before and before.node == node else frozenset()
            self.claim(Claim(pod, node, "nominated", self.clock() + NOMINATION_SECONDS, victims))

    def _note_victim(self, pod: WatchedPod) -> None:
        """Renews the claim of the pod that this one was preempted for, unless that has moved on to another node."""
        if pod.preempted_for and pod.node:
            claim = self.claims.get(pod.preempted_for)
            if claim is None or claim.node == pod.node:
                self._renew_nomination(pod.preempted_for, pod.node)

    def _pod_changed(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if not (pod := new or old):
            self._listed()
            return
        touched = {*(self._file(old, present=False) if old else ()), *(self._file(new, present=True) if new else ())}
        if new and new.node:
            self.nodes[new.node].reservations.pop(new.uid, None)
        if new and new.node and new.finished:
            self.nodes[new.node].note_end(new)
        if old and old.node and old.pinned and not (new or old.admitted or old.finished):
            self.reserve(self.nodes[old.node], old, LATE_ARRIVAL_SECONDS)
        if new is None or new.node or new.terminating:
            self.drop_claim(pod.uid)
        elif new.nominated and new.nominated != (old and old.nominated):
            self._renew_nomination(pod.uid, new.nominated)
        elif old and old.nominated and (claim := self.claims.get(pod.uid)) and claim.node == old.nominated:
            self._renew_nomination(pod.uid, old.nominated)
        self._note_victim(pod)
        for state in touched:
            self.changed(state)
        for listener in self.on_pod:
            listener(old, new)

    def _file(self, pod: WatchedPod, *, present: bool) -> list[NodeState]:
        """Adds the pod to its node's lists, or takes it out. Returns the nodes that this changed."""
        lists = []
        if pod.node:
            lists.append((state := self.state(pod.node), state.pods))
            self._priorities[pod.priority] += 1 if present else -1
        if pod.agent and pod.agent.node:
            lists.append((state := self.state(pod.agent.node), state.agents))
        for _, members in lists:
            if present:
                members[pod.uid] = pod
            else:
                members.pop(pod.uid, None)
        return [state for state, _ in lists]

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
            return WatchedPod(body["metadata"]["uid"], "", body["metadata"]["name"], None, "Unknown", UNREADABLE)

    def _parse_node(self, body: Mapping[str, Any]) -> WatchedNode:
        try:
            node = parse_node(body)
            node = replace(node, labels={sys.intern(key): sys.intern(value) for key, value in node.labels.items()})
            became_ready = conditions_of(body).get("Ready", {}).get("lastTransitionTime") or ""
            stamp = max(body["metadata"]["creationTimestamp"], became_ready)
            since = datetime.fromisoformat(stamp).timestamp() + self._wall_offset
        except Exception as error:
            _warn("Node", body, error)
            return WatchedNode(parse_node({"metadata": {"name": body["metadata"]["name"]}}), math.inf)
        return WatchedNode(node, since)


def _parse_object(body: Mapping[str, Any]) -> WatchedTopology:
    try:
        return WatchedTopology(body["metadata"]["name"], parse_topology(body))
    except Exception as error:  # Anyone who may write an object can put anything there. Only its node is affected.
        _warn("object", body, error)
        return WatchedTopology(body["metadata"]["name"], None)


def _warn(kind: str, body: Mapping[str, Any], error: Exception) -> None:
    logger.warning(
        "can't read an API object", extra={"kind": kind, "object": body["metadata"]["name"], "error": repr(error)}
    )
