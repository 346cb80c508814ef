"""The pinned pods that the scheduler has found no node for, in the order in which it would serve them."""

import asyncio
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.pods import WatchedPod


@dataclass(eq=False)
class Waiting:
    """One such pod."""

    pod: WatchedPod
    offered: frozenset[str] = frozenset()  # The nodes that passed the scheduler's own filters at its last attempt
    # It didn't take a node that it was woken for, so something that isn't checked here keeps it from some nodes.
    picky: bool = False
    woken_for: str | None = None  # That node
    wakeups: int = 0  # Since its last attempt that the extender saw
    not_before: float = -math.inf  # For the next wake-up
    rejected_at: float = -math.inf
    preempted_at: float = -math.inf  # When victims were last chosen for it
    put_off_since: float = math.inf  # When a preemption for it first gave way to room that was coming free
    was_unschedulable: bool = False  # Before the first rejection that is yet to be considered
    in_filter: asyncio.Future[None] | None = None  # Done unless the scheduler waits for a filter for it
    retries: int = 0  # Of a preemption that was turned down on lagging figures


class WaitingPods:
    """Those pods by UID. A standby replica has none but what it found at its start, as its scheduler never calls."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self.by_uid: dict[str, Waiting] = {}
        self.rejected: dict[str, Waiting] = {}  # Those for which preemption is yet to be considered
        self.news = asyncio.Event()  # Set when one of those is added or changes.
        self._schedulers: set[str] = set()  # The names of the profiles that have called
        self._node_sets: WeakValueDictionary[int, frozenset[str]] = WeakValueDictionary()
        self._groups: dict[tuple[int, str], dict[str, Waiting]] = {}  # By priority and shape
        cluster.on_pod.append(self._on_pod)

    def __len__(self) -> int:
        return len(self.by_uid)

    def groups(self) -> Iterator[Sequence[Waiting]]:
        """Gives the pods of each priority and shape, the highest priority first and then the longest wait."""
        for key in sorted(self._groups, key=lambda key: -key[0]):
            if group := self._groups.get(key):
                yield list(group.values())

    def any_above(self, priority: int) -> bool:
        return any(other > priority for other, _ in self._groups)

    def add(self, pod: WatchedPod) -> Waiting:
        if (entry := self.by_uid.get(pod.uid)) is None or _group(entry.pod) != _group(pod):  # It may be resized.
            self.remove(pod.uid)
            entry = self.by_uid[pod.uid] = Waiting(pod)
            self._groups.setdefault(_group(pod), {})[pod.uid] = entry
        entry.pod = pod
        return entry

    def remove(self, uid: str) -> None:
        self.rejected.pop(uid, None)
        if entry := self.by_uid.pop(uid, None):
            del (group := self._groups[_group(entry.pod)])[uid]
            if not group:
                del self._groups[_group(entry.pod)]

    @contextmanager
    def filtering(self, uid: str) -> Iterator[None]:
        """Marks the time in which the scheduler waits for a filter for that pod, and so places no other."""
        entry, done = self.by_uid.get(uid), asyncio.get_running_loop().create_future()
        if entry:
            entry.in_filter = done
        try:
            yield
        finally:
            done.set_result(None)

    def note_rejected(self, pod: WatchedPod, nodes: Collection[str]) -> None:
        entry, offered = self.add(pod), frozenset(nodes)
        shared = self._node_sets.setdefault(hash(offered), offered)  # Thousands of pods can wait on thousands of nodes.
        entry.offered = shared if shared == offered else offered
        entry.picky |= entry.woken_for is not None and entry.woken_for not in offered and not pod.nominated
        entry.woken_for, entry.wakeups, entry.not_before = None, 0, -math.inf
        if pod.uid not in self.rejected:  # The scheduler often tries again at once, which is no reason to wait longer.
            entry.was_unschedulable = bool(pod.unbound and pod.unbound.unschedulable)
        entry.rejected_at, self.rejected[pod.uid] = self._cluster.clock(), entry
        if (claim := self._cluster.claims.get(pod.uid)) and claim.kind == "next":
            self._cluster.drop_claim(pod.uid)
        self.news.set()

    def note_scheduler(self, pod: WatchedPod) -> bool:
        """Takes in the waiting pods of the pod's scheduler, if this is its first call. Returns whether it is."""
        if pod.unbound is None or pod.unbound.scheduler in self._schedulers:
            return False
        self._schedulers.add(pod.unbound.scheduler)
        for other in self._cluster.pods.items.values():
            if other.unbound and other.unbound.scheduler == pod.unbound.scheduler and _waits(other):
                self.add(other)
        return True

    def _on_pod(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if new is None or new.unbound is None or new.terminating:
            if pod := new or old:
                self.remove(pod.uid)
        elif new.uid in self.rejected:
            self.news.set()
        elif _waits(new) and not (old and _waits(old)):
            # The scheduler's own filters left no node, its attempt failed, or it was before this process started.
            from_before = new.unbound.rejected_here and not self._cluster.pods.synced
            if from_before or new.unbound.scheduler in self._schedulers:
                self.add(new)


def _waits(pod: WatchedPod) -> bool:
    failed = pod.unbound and (pod.unbound.unschedulable or pod.unbound.errored)
    return bool(failed) and pod.pinned and not pod.terminating


def _group(pod: WatchedPod) -> tuple[int, str]:
    return pod.priority, pod.template.shape.key
