"""The writes of a preemption, as prepareCandidate in pkg/scheduler/framework/preemption makes them."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from itertools import compress

from nrt_operator.core.cluster.requests import DEFAULT_SCHEDULER
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import PREEMPTED_REASON
from nrt_operator.kube.client import OVERTAKEN, STRATEGIC_MERGE, ApiServer, ignoring
from nrt_operator.kube.events import event_time
from nrt_operator.kube.paths import pod_path, segment
from nrt_operator.live.pods import WatchedPod

EVENT_DELAY_SECONDS = 0.1

_JSON_PATCH = "application/json-patch+json"
_OVERTAKEN = (*OVERTAKEN, HTTPStatus.UNPROCESSABLE_ENTITY)  # Another pod has the name, or a patch's test has failed.


async def evict(api: ApiServer, victims: Sequence[WatchedPod], preemptor: WatchedPod) -> list[WatchedPod]:
    """Deletes the victims, and returns those that were still there.

    It marks them all first, so that the next process can finish what this one began.
    """
    await asyncio.gather(*(_mark(api, victim, preemptor) for victim in victims))
    return list(compress(victims, await asyncio.gather(*(_delete(api, victim) for victim in victims))))


async def record(api: ApiServer, victims: Sequence[WatchedPod], preemptor: WatchedPod) -> None:
    """Leaves an Event on each victim, after the writes that the preemptor waits for. Losing one does no harm."""
    await asyncio.sleep(EVENT_DELAY_SECONDS)
    for victim in victims:
        path = f"/apis/events.k8s.io/v1/namespaces/{segment(victim.namespace)}/events"
        with suppress(ApiError):
            await api.request("POST", path, _event(victim, preemptor))


async def nominate(api: ApiServer, pod: WatchedPod, node: str) -> None:
    """Sets `nominatedNodeName`, unless the pod has been bound meanwhile."""
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": pod.uid},
        {"op": "test", "path": "/spec/nodeName", "value": None},
        {"op": "add", "path": "/status/nominatedNodeName", "value": node},
    ]
    with ignoring(*_OVERTAKEN):
        await api.request("PATCH", f"{pod_path(pod.namespace, pod.name)}/status", patch, _JSON_PATCH)


async def _mark(api: ApiServer, victim: WatchedPod, preemptor: WatchedPod) -> None:
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": PREEMPTED_REASON,
        "message": f"{_scheduler(preemptor)}: preempting to accommodate a higher priority pod (pod {preemptor.uid})",
        "lastTransitionTime": event_time(time.time()),
    }
    patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
    with ignoring(*_OVERTAKEN):
        await api.request("PATCH", f"{pod_path(victim.namespace, victim.name)}/status", patch, STRATEGIC_MERGE)


async def _delete(api: ApiServer, victim: WatchedPod) -> bool:
    """Deletes it with its own grace period, and returns whether it was still there."""
    with ignoring(*_OVERTAKEN):
        await api.request("DELETE", pod_path(victim.namespace, victim.name), {"preconditions": {"uid": victim.uid}})
        return True
    return False


def _event(victim: WatchedPod, preemptor: WatchedPod) -> dict[str, object]:
    return {
        "metadata": {"name": f"{victim.name[:236].rstrip('-.')}.{time.time_ns():x}"},
        "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "type": "Normal",
        "reason": "Preempted",
        "action": "Preempting",
        "note": f"Preempted by pod {preemptor.uid} on node {victim.node}",
        "regarding": _reference(victim),
        "related": _reference(preemptor),
        "reportingController": _scheduler(preemptor),
        "reportingInstance": f"{_scheduler(preemptor)}-extender"[:128],
    }


def _scheduler(pod: WatchedPod) -> str:
    return pod.unbound.scheduler if pod.unbound else DEFAULT_SCHEDULER


def _reference(pod: WatchedPod) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
