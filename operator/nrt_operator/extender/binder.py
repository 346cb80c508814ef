"""The bind verb. The scheduler binds in the background while it filters the next pod, so only this check is sure."""

import asyncio
from collections import defaultdict
from http import HTTPStatus
from typing import NamedTuple
from weakref import WeakValueDictionary

from nrt_operator.core.values.errors import ApiError, NrtError
from nrt_operator.core.values.names import REASON_PREFIX
from nrt_operator.extender.judge import Judge
from nrt_operator.kube.client import TIMEOUT, ApiServer
from nrt_operator.kube.paths import pod_path
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import NodeState
from nrt_operator.live.pods import WatchedPod

PATIENCE_SECONDS = 3.5  # Under the 5 s that a scheduler waits by default
IN_DOUBT_SECONDS = 5.0  # How long a Binding with no clear answer may still turn up
UNSEEN_SECONDS = 60.0  # By then a working watch has shown a bound pod, or it was deleted between two lists.
THROTTLED_SECONDS = (0.25, 0.5, 1.0)  # The pauses after each 429, unless the API server asks for longer
MAX_UNBOUND = 10_000


class BindingArgs(NamedTuple):
    """ExtenderBindingArgs, in k8s.io/kube-scheduler/extender/v1."""

    name: str
    namespace: str
    uid: str
    node: str


class NotBoundError(NrtError):
    """The pod was not bound. The scheduler tries it again after its back-off."""

    cause = "bind"


class Binder:
    """Posts each Binding once it is sure that the kubelet will admit the pod, and the pods that are on their way."""

    def __init__(self, api: ApiServer, cluster: ClusterState, judge: Judge) -> None:
        self._api, self._cluster, self._judge = api, cluster, judge
        self._unpinned: dict[str, None] = {}  # UIDs, oldest first
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._watched_for: dict[str, asyncio.Event] = defaultdict(asyncio.Event)
        cluster.on_pod.append(self._on_pod)

    def expect_unpinned(self, uid: str) -> None:
        """Notes a pod that needs no alignment, so that its bind needs no cache."""
        self._unpinned[uid] = None
        if len(self._unpinned) > MAX_UNBOUND:
            del self._unpinned[next(iter(self._unpinned))]

    def is_unpinned(self, uid: str) -> bool:
        return uid in self._unpinned

    async def bind(self, args: BindingArgs) -> None:
        if self.is_unpinned(args.uid):
            del self._unpinned[args.uid]
            return await self._post(args)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                pod = await self._find(args.uid)
                state = await self._take_place(pod, args.node) if pod.pinned else None
        except TimeoutError:
            raise NotBoundError(f"{REASON_PREFIX}the node's figures didn't catch up in time") from None
        seconds = UNSEEN_SECONDS
        try:
            await self._post(args)
        except ApiError as error:
            refused = error.status is not None and error.status < HTTPStatus.INTERNAL_SERVER_ERROR
            seconds = 0 if refused else IN_DOUBT_SECONDS
            raise
        finally:
            if state and pod.uid in state.reservations:
                self._cluster.reserve(state, pod, seconds)

    async def _find(self, uid: str) -> WatchedPod:
        """Waits for the watch to show the pod, and thereby that it has caught up with the scheduler's."""
        try:
            while (pod := self._cluster.pods.items.get(uid)) is None:
                await self._watched_for[uid].wait()
        finally:
            self._watched_for.pop(uid, None)
        return pod

    def _on_pod(self, _: WatchedPod | None, new: WatchedPod | None) -> None:
        if new and (event := self._watched_for.pop(new.uid, None)):
            event.set()

    async def _take_place(self, pod: WatchedPod, node: str) -> NodeState:
        cluster = self._cluster
        state = cluster.state(node)
        state.queued[pod.uid] = pod
        cluster.changed(state)
        try:
            async with self._turns.setdefault(node, asyncio.Lock()):  # In turn, which is what the filter assumed.
                while True:
                    cluster.expire()
                    rejection = self._judge.alone(pod, state).rejection
                    if rejection is None and self._judge.is_safe(pod, state):
                        cluster.reserve(state, pod, TIMEOUT + IN_DOUBT_SECONDS)
                        return state
                    if rejection and not state.is_catching_up(cluster.clock()):
                        raise NotBoundError(rejection)
                    await state.wait_for_change(0.25)  # Time alone can end a reservation.
        finally:
            state.queued.pop(pod.uid, None)
            cluster.changed(state)

    async def _post(self, args: BindingArgs) -> None:
        path = f"{pod_path(args.namespace, args.name)}/binding"
        binding = {"metadata": {"name": args.name, "uid": args.uid}, "target": {"kind": "Node", "name": args.node}}
        for pause in (*THROTTLED_SECONDS, None):
            try:
                await self._api.request("POST", path, binding)
            except ApiError as error:
                if error.status != HTTPStatus.TOO_MANY_REQUESTS or pause is None:
                    raise
                await asyncio.sleep(min(max(pause, error.retry_after), PATIENCE_SECONDS))
            else:
                return
