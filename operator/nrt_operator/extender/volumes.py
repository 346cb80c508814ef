"""Learns which node the scheduler chose for a pod whose volumes it binds first.

That can take minutes, in which the bind verb isn't called, and a local volume stays where it was made. So the pod must
count against the node from the choice on. The choice shows on the pod's claims.
"""

import asyncio
from collections.abc import Collection

from nrt_operator.core.cluster.selection import parse_volume_selection
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.client import ApiServer
from nrt_operator.kube.paths import segment
from nrt_operator.live.cluster_state import ClusterState
from nrt_operator.live.node_state import Claim
from nrt_operator.live.pods import WatchedPod
from nrt_operator.service.health import Health

SELECTED_NODE = "volume.kubernetes.io/selected-node"
# The pauses before each look. With bound volumes, the bind comes before the first.
LOOK_AFTER_SECONDS = (0.03, 0.03, 0.06, 0.12, 0.25, 0.5, 1, 2, 4)
FILTER_WAIT_SECONDS = 1.0  # How long the next pod waits to learn the choice
CHOICE_SECONDS = 3600.0  # The scheduler gives up after ten minutes by default, and its next attempt ends the claim.


class VolumeWaits:
    """The pods that have passed the filter and have volumes, until their node is known."""

    def __init__(self, api: ApiServer, cluster: ClusterState, health: Health) -> None:
        self._api, self._cluster, self._health = api, cluster, health
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self._unawaited: set[asyncio.Task[None]] = set()
        cluster.on_synced.append(self._recover)
        cluster.on_pod.append(self._on_pod)

    def note_passed(self, pod: WatchedPod, nodes: Collection[str]) -> None:
        if not (pod.unbound and pod.unbound.volume_claims):
            return
        if len(nodes) == 1:
            self._claim(pod, *nodes)
        else:
            self._lookups[pod.uid] = task = asyncio.create_task(self._look_up(pod, frozenset(nodes)))
            self._unawaited.add(task)
            task.add_done_callback(self._unawaited.discard)

    def note_bind(self, uid: str) -> None:
        if task := self._lookups.pop(uid, None):
            task.cancel()

    def forget(self, uid: str) -> None:
        """Drops the last choice for a pod that the scheduler is trying again."""
        self.note_bind(uid)
        if (claim := self._cluster.claims.get(uid)) and claim.kind == "chosen":
            self._cluster.drop_claim(uid)

    async def wait_for_choices(self) -> None:
        if self._unawaited:
            tasks, self._unawaited = self._unawaited, set()
            await asyncio.wait(tasks, timeout=FILTER_WAIT_SECONDS)

    def _on_pod(self, old: WatchedPod | None, new: WatchedPod | None) -> None:
        """Notices an attempt that found no node, for which the filter isn't called."""
        if old and old.unbound and new and new.unbound and new.unbound.unschedulable and not old.unbound.unschedulable:
            self.forget(new.uid)

    def _recover(self) -> None:
        """Looks up the pods whose volumes the scheduler may have begun to bind before this process started."""
        for pod in self._cluster.pods.items.values():
            waits = pod.pinned and pod.unbound and pod.unbound.volume_claims and not pod.unbound.unschedulable
            if waits and pod.uid not in self._lookups and pod.uid not in self._cluster.claims:
                self.note_passed(pod, ())

    async def _look_up(self, pod: WatchedPod, nodes: Collection[str]) -> None:
        try:
            for seconds in LOOK_AFTER_SECONDS:
                await asyncio.sleep(seconds)
                if node := await self._find_choice(pod, nodes):
                    self._claim(pod, node)
                if node or not nodes:
                    break
            self._health.report("volumes", None)
        except ApiError as error:
            self._health.report("volumes", error, fails_readiness=False)
        self._lookups.pop(pod.uid, None)

    async def _find_choice(self, pod: WatchedPod, nodes: Collection[str]) -> str | None:
        """Reads the choice among the nodes that passed. They are none for a pod from before this process."""
        for name in pod.unbound.volume_claims if pod.unbound else ():
            path = f"/api/v1/namespaces/{segment(pod.namespace)}/persistentvolumeclaims/{segment(name)}"
            claim = await self._api.request("GET", path)
            volume = claim["spec"].get("volumeName")
            node = (claim["metadata"].get("annotations") or {}).get(SELECTED_NODE)
            if volume and nodes:  # A volume that was there already tells by its node affinity.
                body = await self._api.request("GET", f"/api/v1/persistentvolumes/{segment(volume)}")
                selection, states = parse_volume_selection(body["spec"]), map(self._cluster.nodes.get, nodes)
                homes = [each.name for each in states if each and each.node and not selection.mismatch(each.node.node)]
                if len(homes) == 1:
                    return homes[0]
            elif not volume and node in (nodes or self._cluster.nodes):
                return str(node)
        return None

    def _claim(self, pod: WatchedPod, node: str) -> None:
        if (current := self._cluster.pods.items.get(pod.uid, pod)).unbound and not current.terminating:
            self._cluster.claim(Claim(current, node, "chosen", self._cluster.clock() + CHOICE_SECONDS))
