"""One node as it is watched: its object, its pods, and the pods that are on their way to it or have a claim on it."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import Amounts
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.restarts import has_init_memory
from nrt_operator.core.planning.trust import Distrust, covered_by_fingerprint, find_distrust, find_lag
from nrt_operator.core.topology.reading import Topology
from nrt_operator.live.pods import WatchedPod

STALE_SECONDS = 5.0  # An agent that works shows a pod's start or end well within this.


class WatchedNode(NamedTuple):
    """A Node."""

    node: ClusterNode  # Without its pods
    ready_since: float  # On the cluster state's clock


class WatchedTopology(NamedTuple):
    """A node's object."""

    node: str
    topology: Topology | None  # None if it can't be read.


class Reservation(NamedTuple):
    """A place on the node for a pod that may be bound to it, though the pod watch doesn't show that."""

    pod: WatchedPod
    until: float = math.inf


class Claim(NamedTuple):
    """Room that is kept on a node for a pod that isn't bound yet."""

    pod: WatchedPod
    node: str
    # `chosen`: the scheduler has picked the node, and waits for volumes. `nominated`: pods are preempted for it there.
    # `next`: it waited, and is the most important pod that fits room that has come free.
    kind: Literal["chosen", "nominated", "next"]
    until: float
    victims: frozenset[str] = frozenset()  # The UIDs of pods that are about to be deleted for it

    def dooms(self, other: WatchedPod) -> bool:
        """Whether that pod has been chosen as a victim for this one, though the watch may not show it going yet."""
        return other.uid in self.victims or other.preempted_for == self.pod.uid

    def outranks(self, priority: int) -> bool:
        """Whether a pod of that priority must leave the room alone."""
        if self.kind == "next":
            return self.pod.priority > priority
        return self.kind == "chosen" or self.pod.priority >= priority


@dataclass(eq=False)
class NodeState:
    """The facts about one node, and what follows from them. Call `changed` after changing one."""

    name: str
    node: WatchedNode | None = None
    object: WatchedTopology | None = None
    object_deleted: float = -math.inf  # When
    pods: dict[str, WatchedPod] = field(default_factory=dict)  # Those that are bound to it, by UID
    agents: dict[str, WatchedPod] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    reservations: dict[str, Reservation] = field(default_factory=dict)
    queued: dict[str, WatchedPod] = field(default_factory=dict)  # Their binds wait for the arrivals.
    revision: int = 0  # Counts the changes.
    changed_at: float = -math.inf

    # Derived by `refresh`
    arrivals: list[WatchedPod] = field(default_factory=list)  # Pods that may hold more than the figures show
    terminating: list[WatchedPod] = field(default_factory=list)
    lowest_priority: float = math.inf
    departed_since: float | None = None  # Set while the figures still cover a pod that has ended.
    stale_from: float = math.inf  # When the object will have been behind for too long

    _dirty: bool = True
    _ended_victims: dict[str, WatchedPod] = field(default_factory=dict)  # Those that the figures still cover, by token
    _unmatched_since: dict[str, float] = field(default_factory=dict)  # By token
    _fingerprinted: frozenset[str] = frozenset()  # Tokens of the pods that a fingerprint has shown to be covered
    _model: NodeModel | None = None
    _ceilings: dict[int, Amounts] = field(default_factory=dict)  # By priority
    _waiters: list[asyncio.Future[None]] = field(default_factory=list)

    @property
    def topology(self) -> Topology | None:
        return self.object.topology if self.object else None

    @property
    def is_empty(self) -> bool:
        return not (self.node or self.object or self.pods or self.agents or self.claims or self.queued)

    @property
    def live_pods(self) -> list[WatchedPod]:
        return [pod for pod in self.pods.values() if not pod.finished]

    def is_catching_up(self, now: float) -> bool:
        """Whether the figures are about to show a pod's start or end."""
        return now < self.stale_from < math.inf

    def is_emptying(self, now: float) -> bool:
        """Whether a pod has just left, so that the next figures may show room for which nobody need go."""
        return self.departed_since is not None and self.is_catching_up(now)

    def is_unsettled(self, now: float) -> bool:
        return bool(self.queued) or self.is_catching_up(now)

    def distrust(self, now: float) -> Distrust | None:
        self.refresh(now)
        if self.object and not self.object.topology:
            return Distrust.UNREADABLE
        topology, agents = self.topology, [pod.agent for pod in self.agents.values() if pod.agent]
        # With no way to tell what the figures cover, they will never be seen to catch up.
        behind = self.stale_from <= now or bool(self.arrivals and topology and not topology.tells_coverage)
        return find_distrust(topology, agents, behind=behind)

    def model(self, now: float) -> NodeModel:
        """Models the node as its figures show it, with only the pods that the kubelet's admission can depend on."""
        if self._dirty or self._model is None or (self.stale_from <= now and not self._model.distrust):
            self.refresh(now)
            inits = (pod for pod in self.live_pods if pod.pinned and has_init_memory(pod.template.pod))
            self._model = self._build({pod.uid: pod for pod in (*inits, *self.terminating)}.values(), now)
        return self._model

    def full_model(self, now: float) -> NodeModel:
        """Models the node as its figures show it, with every pod. That takes time and memory, so it isn't kept."""
        self.refresh(now)
        return self._build(self.live_pods, now)

    def ceiling_for(self, priority: int, now: float) -> Amounts:
        """Gives the model's `ceiling` for a pod that may preempt all those below that priority."""
        self.refresh(now)
        if priority not in self._ceilings:
            lower = [pod.key for pod in self.live_pods if pod.priority < priority]
            self._ceilings[priority] = self.full_model(now).without(lower).ceiling
        return self._ceilings[priority]

    def note_end(self, pod: WatchedPod) -> None:
        """Lets a victim's room count from now on, so that its preemptor needn't wait for the agent."""
        if pod.pinned and not pod.template.pod.static and any(claim.dooms(pod) for claim in self.claims.values()):
            self._ended_victims[pod.token] = pod

    def changed(self, now: float) -> None:
        self._dirty, self.revision, self.changed_at = True, self.revision + 1, now
        while self._waiters:
            self._waiters.pop().set_result(None)

    async def wait_for_change(self, seconds: float) -> None:
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        await asyncio.wait([waiter], timeout=seconds)

    def refresh(self, now: float) -> None:
        """Sets the object beside the pods. It is current when it covers exactly those that hold something."""
        if not self._dirty:
            return
        self._dirty, self._model, self._ceilings = False, None, {}
        live = self.live_pods
        self.terminating = [pod for pod in live if pod.terminating]
        self.lowest_priority = min((pod.priority for pod in live), default=math.inf)
        pinned = {pod.token: pod for pod in (*(each.pod for each in self.reservations.values()), *live) if pod.pinned}
        arrivals, departed = [], frozenset[str]()
        if topology := self.topology:
            lag = find_lag(topology, {token: pod.template.pod for token, pod in pinned.items()})
            arrivals = self._not_fingerprinted([pinned[token] for token in lag.arrivals], topology)
            departed = frozenset(lag.departed)
        self.arrivals = arrivals
        self._ended_victims = {token: pod for token, pod in self._ended_victims.items() if token in departed}
        unmatched = departed | {pod.token for pod in arrivals}
        self._unmatched_since = {token: self._unmatched_since.get(token, now) for token in unmatched}
        self.departed_since = max((self._unmatched_since[token] for token in departed), default=None)
        self.stale_from = min(self._unmatched_since.values(), default=math.inf) + STALE_SECONDS

    def _build(self, pods: Iterable[WatchedPod], now: float) -> NodeModel:
        distrust, arriving = self.distrust(now), {pod.uid for pod in self.arrivals}
        node = self.node.node if self.node else ClusterNode(self.name, {})
        shown = [pod.counted() for pod in pods if pod.uid not in arriving]
        # The agent is about to free what these held, by the same rule. Their names may have passed to new pods.
        ended = self._ended_victims.values() if self.topology and self.topology.frees_ended_pods else ()
        gone = [pod.template.named("", pod.uid, uid=pod.kubelet_uid) for pod in ended]
        model = NodeModel.of(replace(node, pods=shown + gone) if shown or gone else node, self.topology, distrust)
        return model.without([pod.name for pod in gone])

    def _not_fingerprinted(self, pods: list[WatchedPod], topology: Topology) -> list[WatchedPod]:
        """Leaves out the pods that a fingerprint has shown to be covered, though the next pod may have changed it."""
        if topology.covered is not None:  # Only this very object counts, should etcd go back.
            self._fingerprinted = frozenset()
        if any(pod.admitted and pod.token not in self._fingerprinted for pod in pods):
            self._fingerprinted |= covered_by_fingerprint(topology, [pod.counted().pod for pod in self.pods.values()])
        self._fingerprinted &= {pod.token for pod in pods}
        return [pod for pod in pods if pod.token not in self._fingerprinted]
