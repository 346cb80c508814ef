"""Has the scheduler retry a rejected pod when room appears.

The stock scheduler doesn't watch our objects, and would let such a pod wait for five minutes. It does retry a pod that
is updated, so this sets a timestamp on the pod.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote
from weakref import WeakValueDictionary

from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import WAKE_ANNOTATION
from nrt_operator.extender.judge import Judge
from nrt_operator.extender.metrics import Metrics
from nrt_operator.kube.client import MERGE_PATCH, ApiServer, format_timestamp
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pods import WatchedPod
from nrt_operator.service.health import Health

GATHER_SECONDS = 0.02  # The scheduler often retries by itself in this time.
LOOK_AGAIN_SECONDS = 1.0
MAX_WAKEUPS = 3  # For one rejection. A pod that doesn't come back is held up by the scheduler's own filters.

logger = logging.getLogger(__name__)


@dataclass
class _Waiting:
    pod: WatchedPod
    nodes: frozenset[str] | None  # That the scheduler offered and we rejected. None for any, after a restart.
    wakeups: int = 0
    not_before: float = 0


class Waker:
    """The pods that every node was rejected for, and a loop that wakes one for each node that would now take it."""

    def __init__(self, api: ApiServer, cluster: ClusterState, judge: Judge, health: Health, metrics: Metrics) -> None:
        self._api, self._cluster, self._judge, self._health, self._metrics = api, cluster, judge, health, metrics
        self._waiting: dict[str, _Waiting] = {}
        self._node_sets: WeakValueDictionary[int, frozenset[str]] = WeakValueDictionary()
        self._to_look_at: set[str] = set()  # Nodes
        self._changed = asyncio.Event()
        metrics.waiting_pods.set_function(lambda: len(self._waiting))
        cluster.on_node.append(self._on_node)
        cluster.on_pod.append(self._on_pod)
        cluster.on_synced.append(self._changed.set)

    def note_rejected(self, pod: WatchedPod, nodes: Collection[str], timed: Collection[str]) -> None:
        """`timed` has those of the nodes whose answer will change with time alone."""
        offered = frozenset(nodes)
        shared = self._node_sets.setdefault(hash(offered), offered)  # Thousands of pods can wait on thousands of nodes.
        self._waiting[pod.uid] = _Waiting(pod, shared if shared == offered else offered)
        self._to_look_at.update(timed)
        self._changed.set()

    def note_passed(self, uid: str) -> None:
        self._waiting.pop(uid, None)

    async def run(self) -> None:
        while True:
            self._changed.clear()
            requeue_after = await self.reconcile()
            with suppress(TimeoutError):
                async with asyncio.timeout(requeue_after):
                    await self._changed.wait()
            await asyncio.sleep(GATHER_SECONDS)

    async def reconcile(self) -> float | None:
        """Returns the seconds until it should look again even if nothing changes."""
        if self._cluster.synced:
            await asyncio.gather(*map(self._wake, list(self._choose())))
        return LOOK_AGAIN_SECONDS if self._waiting else None

    def _choose(self) -> Iterator[_Waiting]:
        """In the scheduler's own order. A pod that is bound changes its node, and so brings the next one's turn."""
        now, nodes, self._to_look_at = self._cluster.clock(), list(self._to_look_at), set()
        open_to: dict[tuple[str, str | None], list[str]] = {}
        taken: set[str] = set()
        self._cluster.expire_reservations()
        for waiting in sorted(self._waiting.values(), key=lambda waiting: (-waiting.pod.priority, waiting.pod.created)):
            pod = self._cluster.pods.items.get(waiting.pod.uid, waiting.pod)
            if not (nodes and pod.shape):
                continue
            if (key := (pod.shape.key, pod.nominated and pod.uid)) not in open_to:
                answers = list(zip(nodes, self._judge.answers(pod, pod.shape, nodes), strict=True))
                open_to[key] = [name for name, answer in answers if answer.rejection is None]
                self._to_look_at.update(open_to[key], (name for name, answer in answers if answer.is_timed))
            if waiting.not_before > now:
                continue
            offered = waiting.nodes
            if node := next(
                (name for name in open_to[key] if name not in taken and (not offered or name in offered)), None
            ):
                taken.add(node)
                waiting.wakeups += 1
                waiting.not_before = now + 2**waiting.wakeups
                if waiting.wakeups >= MAX_WAKEUPS:
                    del self._waiting[pod.uid]
                yield waiting

    async def _wake(self, waiting: _Waiting) -> None:
        pod = waiting.pod
        path = f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}"
        patch = {"metadata": {"annotations": {WAKE_ANNOTATION: format_timestamp(time.time())}}}
        try:
            await self._api.request("PATCH", path, patch, MERGE_PATCH)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                self._waiting.pop(pod.uid, None)
            else:
                self._health.report("wake", error, fails_readiness=False)
        else:
            self._health.report("wake", None)
            self._metrics.wakeups.inc()
            logger.debug("woke a pod", extra={"pod": f"{pod.namespace}/{pod.name}"})

    def _on_node(self, state: NodeState) -> None:
        if self._waiting or not self._cluster.synced:
            self._to_look_at.add(state.name)
            self._changed.set()

    def _on_pod(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        if (pod := new or old) and (new is None or new.node or new.terminating):
            self._waiting.pop(pod.uid, None)
        elif new and new.rejected_here and not self._cluster.pods.synced:  # It was rejected before we started.
            self._waiting[new.uid] = _Waiting(new, None)
