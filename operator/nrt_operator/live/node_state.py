"""One node as the extender knows it: its object, its pods, and those that the object doesn't cover yet."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.planning.arrivals import pinned_total
from nrt_operator.core.topology.fingerprint import EXCLUSIVE_RULES, INFORMER_MODES, fingerprint, hashed_pods
from nrt_operator.core.topology.reading import Topology
from nrt_operator.core.values import names
from nrt_operator.live.pods import WatchedPod

STALE_SECONDS = 5.0  # An agent that works shows a pod's start or end well within this.


class WatchedNode(NamedTuple):
    """A Node."""

    node: ClusterNode  # Without its pods
    ready_since: float  # On the extender's clock. Infinite while it isn't ready.


class WatchedTopology(NamedTuple):
    """A node's object."""

    node: str
    topology: Topology | None  # None if it can't be read.
    covered: frozenset[str] | None = None  # None if its writer doesn't say.


class Reservation(NamedTuple):
    """A place on the node for a pod that the pod watch doesn't show there."""

    pod: WatchedPod
    until: float = math.inf


@dataclass(eq=False)
class NodeState:
    """The facts about one node, and what follows from them. Call `changed` after changing one."""

    name: str
    node: WatchedNode | None = None
    object: WatchedTopology | None = None
    object_deleted: float = -math.inf  # When
    pods: dict[str, WatchedPod] = field(default_factory=dict)  # Those that are bound to it, by UID
    agents: dict[str, WatchedPod] = field(default_factory=dict)
    nominees: dict[str, WatchedPod] = field(default_factory=dict)
    reservations: dict[str, Reservation] = field(default_factory=dict)
    queued: dict[str, WatchedPod] = field(default_factory=dict)  # Their binds wait for the arrivals.

    # Derived by `refresh`
    arrivals: list[WatchedPod] = field(default_factory=list)  # Pods that may hold more than the figures show
    departed_since: float | None = None  # Set while the figures still cover a pod that has ended.
    stale_from: float = math.inf  # When the object will have been behind for too long

    _dirty: bool = True
    _unmatched_since: dict[str, float] = field(default_factory=dict)  # By token
    _fingerprinted: frozenset[str] = frozenset()  # Tokens of the pods that a fingerprint has shown to be covered
    _waiters: list[asyncio.Future[None]] = field(default_factory=list)

    @property
    def topology(self) -> Topology | None:
        return self.object.topology if self.object else None

    @property
    def is_empty(self) -> bool:
        return not (self.node or self.object or self.pods or self.agents or self.nominees or self.queued)

    @property
    def tells_coverage(self) -> bool:
        """Whether there is any way to know which pods the figures include."""
        return bool(self.object and (self.object.covered is not None or self._published_fingerprint()))

    def is_catching_up(self, now: float) -> bool:
        """Whether the figures are about to show a pod's start or end."""
        return now < self.stale_from < math.inf

    def cluster_node(self) -> ClusterNode | None:
        """With the pods that hold something in a zone."""
        pods = [replace(pod.shape.counted, pod=pod.pod) for pod in self.pods.values() if pod.shape and not pod.finished]
        return replace(self.node.node, pods=pods) if self.node else None

    def changed(self) -> None:
        self._dirty = True
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)

    async def wait_for_change(self, seconds: float) -> None:
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await waiter

    def refresh(self, now: float) -> None:
        """Sets the object beside the pods. It is current when it covers exactly those that hold something."""
        if not self._dirty:
            return
        self._dirty = False
        covered = (self.object and self.object.covered) or frozenset()
        live = [pod for pod in self.pods.values() if pod.shape and not pod.finished]
        bound = self._uncovered([pod for pod in live if pod.token not in covered])
        reserved = [pod for pod, _ in self.reservations.values() if pod.token not in covered and self._holds(pod)]
        known = {pod.token for pod in live} | {pod.token for pod, _ in self.reservations.values()}
        self.arrivals, departed = bound + reserved, covered - known
        unmatched = departed | {pod.token for pod in self.arrivals}
        self._unmatched_since = {token: self._unmatched_since.get(token, now) for token in unmatched}
        self.departed_since = max((self._unmatched_since[token] for token in departed), default=None)
        self.stale_from = min(self._unmatched_since.values(), default=math.inf) + STALE_SECONDS

    def _holds(self, pod: WatchedPod) -> bool:
        return bool(pod.shape and self.topology and pinned_total(pod.shape.counted.pod, self.topology))

    def _uncovered(self, unlisted: list[WatchedPod]) -> list[WatchedPod]:
        """Of those that `coveredPods` lacks. A static pod is never on its way: it runs before its mirror is made."""
        pods = [pod for pod in unlisted if not pod.static and self._holds(pod)]
        if not self.tells_coverage:
            return [pod for pod in pods if not pod.admitted]
        if self.object and self.object.covered is not None:  # Only this very object counts, should etcd go back.
            self._fingerprinted = frozenset()
        if any(pod.admitted and pod.token not in self._fingerprinted for pod in pods):
            self._fingerprinted = self._fingerprinted.union(self._tokens_in_fingerprint())
        self._fingerprinted &= {pod.token for pod in pods}
        return [pod for pod in pods if pod.token not in self._fingerprinted]

    def _published_fingerprint(self) -> str | None:
        if (topology := self.topology) is None:
            return None
        return topology.attributes.get(names.FINGERPRINT) or topology.annotations.get(
            names.LEGACY_FINGERPRINT_ANNOTATION
        )

    def _tokens_in_fingerprint(self) -> Iterator[str]:
        """The figures cover every pod in the fingerprint, which is all that older agents and other updaters give."""
        if (topology := self.topology) is None or not (published := self._published_fingerprint()):
            return
        method = topology.attributes.get(names.FINGERPRINT_METHOD, "all")
        pods = [pod.pod for pod in self.pods.values()]
        choices = [
            hashed_pods(pods, mode, method, rule, topology.resources)
            for mode, rule in product(INFORMER_MODES, EXCLUSIVE_RULES[: 1 if method == "all" else None])
        ]
        for hashed in (*choices, [pod for pod in pods if not pod.finished]):  # The last is the kubelet's own list.
            if fingerprint(pod.key for pod in hashed) == published:
                yield from (watched.token for pod in hashed if (watched := self.pods[pod.uid]).admitted)
