"""The filter and prioritize verbs."""

import asyncio
from collections.abc import Sequence
from itertools import compress
from operator import not_
from typing import NamedTuple

from nrt_operator.extender.judge import Judge, Ruling
from nrt_operator.extender.scores import Scorer
from nrt_operator.extender.volumes import VolumeWaits
from nrt_operator.extender.waiting import WaitingPods
from nrt_operator.extender.waker import Waker
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pods import WatchedPod
from nrt_operator.service.loops import wait_for

BIND_SECONDS = 0.05  # How long after one pod has passed the next filter waits to learn where it went
RELEASE_SECONDS = 0.3  # How long after a pod's end a filter waits for the figures, rather than reject every node
NOMINEE_RELEASE_SECONDS = 2.0  # The same on a pod's nominated node, where a rejection would clear the nomination
# The same after a preemption for the pod, since some victims end at once. Only an idle scheduler retries that soon.
VICTIM_SECONDS = 0.1
CROWD_SECONDS = 1.0
MAX_QUEUED = 4  # Binds that wait on one node


class _Passed(NamedTuple):
    """The nodes that a filter has passed. The scheduler's next request is to score just those."""

    uid: str
    nodes: Sequence[str]
    rulings: Sequence[Ruling]
    bind_due: float


class Chooser:
    """Tells the scheduler which nodes would admit a pod, and which of those are best."""

    def __init__(
        self,
        cluster: ClusterState,
        judge: Judge,
        waiting: WaitingPods,
        waker: Waker,
        volumes: VolumeWaits,
        strategy: str,
    ) -> None:
        self._cluster, self._judge, self._waiting, self._waker, self._volumes = cluster, judge, waiting, waker, volumes
        self._scorer = Scorer(cluster, strategy)
        self._last: _Passed | None = None
        self._bind_came, self._node_changed = asyncio.Event(), asyncio.Event()
        self._busy: set[str] = set()  # Nodes with a crowd of binds, or with room about to appear
        cluster.on_node.append(self._on_node)

    def note_bind(self, uid: str) -> None:
        self._volumes.note_bind(uid)
        if self._last and self._last.uid == uid:
            self._last = None
            self._bind_came.set()

    async def filter(self, pod: WatchedPod, nodes: Sequence[str]) -> tuple[Sequence[str], dict[str, str]]:
        """Returns the nodes that pass, and the reason for each that is rejected.

        A short wait here is cheaper than a rejection or a failed bind, which costs the pod a back-off of 1 to 10 s.
        """
        with self._waiting.filtering(pod.uid):
            return await self._filter(pod, nodes)

    async def _filter(self, pod: WatchedPod, nodes: Sequence[str]) -> tuple[Sequence[str], dict[str, str]]:
        self._volumes.forget(pod.uid)
        if self._waiting.note_scheduler(pod):
            self._waker.take_over()
        await self._wait_for_last_choice()
        began, out_of_time = self._cluster.clock(), False
        while True:
            self._node_changed.clear()
            await self._waker.serve_those_above(pod.priority)
            rulings = await self._judge.rulings(pod, nodes)
            rejections = [ruling.rejection or "" for ruling in rulings]
            passed = list(compress(nodes, map(not_, rejections)))
            if uncrowded := self._uncrowded(passed):
                passed = uncrowded
                break
            deadline = began + CROWD_SECONDS if passed else self._last_hope(pod, nodes, began)
            if out_of_time or self._cluster.clock() >= deadline:
                break
            out_of_time = not await wait_for(self._node_changed, deadline - self._cluster.clock())
        if passed:
            self._waiting.remove(pod.uid)
            kept = list(compress(rulings, map(not_, rejections)))
            if len(kept) > len(passed):  # Some were left out as crowded.
                kept = await self._judge.rulings(pod, passed)
            self._last = _Passed(pod.uid, passed, kept, self._cluster.clock() + BIND_SECONDS)
            self._volumes.note_passed(pod, passed)
        else:
            self._waiting.note_rejected(pod, nodes)
            self._waker.look_again(nodes, rulings)
        return passed, dict(compress(zip(nodes, rejections, strict=True), rejections))

    async def prioritize(self, pod: WatchedPod, nodes: Sequence[str]) -> list[int]:
        last = self._last
        just_filtered = last and last.uid == pod.uid and last.nodes == nodes and self._cluster.clock() < last.bind_due
        rulings = last.rulings if last and just_filtered else await self._judge.rulings(pod, nodes)
        return await self._scorer.score(pod, nodes, rulings)

    async def _wait_for_last_choice(self) -> None:
        if self._last and self._cluster.clock() < self._last.bind_due:
            self._bind_came.clear()
            await wait_for(self._bind_came, self._last.bind_due - self._cluster.clock())
        self._last = None
        await self._volumes.wait_for_choices()

    def _uncrowded(self, nodes: list[str]) -> list[str]:
        crowded = {name for name in self._busy if len(self._cluster.nodes[name].queued) >= MAX_QUEUED}
        return [name for name in nodes if name not in crowded] if crowded else nodes

    def _last_hope(self, pod: WatchedPod, nodes: Sequence[str], began: float) -> float:
        """Tells until when it is worth waiting for the figures to show a pod's end on one of the nodes."""
        busy = self._busy.intersection(nodes) if self._busy else ()
        departures = {name: when for name in busy if (when := self._cluster.nodes[name].departed_since) is not None}
        waits = {pod.nominated: NOMINEE_RELEASE_SECONDS}
        hopes = (min(began, when) + waits.get(name, RELEASE_SECONDS) for name, when in departures.items())
        entry = self._waiting.by_uid.get(pod.uid)
        return max([entry.preempted_at + VICTIM_SECONDS if entry else began, *hopes])

    def _on_node(self, state: NodeState) -> None:
        self._node_changed.set()
        if state.name in self._cluster.nodes and (len(state.queued) >= MAX_QUEUED or state.departed_since is not None):
            self._busy.add(state.name)
        else:
            self._busy.discard(state.name)
