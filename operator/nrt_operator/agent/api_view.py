"""What the agent sees through the API server: its node's pods, its Node and its own object."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, cast

from nrt_operator.agent.own_node import missing_node, parse_own_node
from nrt_operator.agent.refusals import Refusal
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.accounting.pods import Pod, parse_pod
from nrt_operator.core.accounting.snapshot import Node
from nrt_operator.core.admission.refusals import REFUSAL_REASONS
from nrt_operator.core.topology.schema import Document
from nrt_operator.core.values.names import API_VERSION, PLURAL
from nrt_operator.kube.watch_cache import WatchCache

# Up to 1.33 the kubelet lists a finished pod until it learns of its deletion, a moment after we do.
REMEMBER_DELETED_SECONDS = 10.0
MAX_UNCHECKED_REFUSALS = 32


class _WatchedPod(NamedTuple):
    pod: Pod
    refusal: Refusal | None  # Its reason is one of REFUSAL_REASONS.
    # Of each running container. One that ends may be a device plugin, which a large node's poll would notice late.
    container_ids: tuple[str, ...] = ()


class ApiView:
    """The agent's three watch caches. A change in any of them fires a trigger or a callback."""

    def __init__(
        self,
        settings: AgentSettings,
        triggers: Triggers,
        on_object: Callable[[Document | None], None],
        on_object_listed: Callable[[], None],
        on_refusal: Callable[[Refusal], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._name, self._triggers = settings.require_node_name(), triggers
        self._on_refusal, self._clock = on_refusal, clock
        self.refusals: deque[Refusal] = deque(maxlen=MAX_UNCHECKED_REFUSALS)  # For a scan to take and check
        self._deleted: list[tuple[float, Pod]] = []

        def node_and_figures(body: Mapping[str, Any]) -> tuple[Node, object]:
            # A change in the Node's figures is the only sign that a device plugin has died.
            return parse_own_node(body, settings.node_address), body.get("status", {}).get("allocatable")

        def on_object_change(old: Document | None, new: Document | None) -> None:
            if old is None and new is None:
                on_object_listed()
            on_object(self._object.newest)

        by_name = f"metadata.name={self._name}"
        self._pods = WatchCache("v1", "pods", f"spec.nodeName={self._name}", _watch_pod, self._on_pod)
        self._node = WatchCache("v1", "nodes", by_name, node_and_figures, lambda *_: triggers.fire(ask_kubelet=True))
        self._object = WatchCache(API_VERSION, PLURAL, by_name, lambda body: cast(Document, body), on_object_change)
        self.caches: list[WatchCache[Any]] = [self._pods, self._node]
        if settings.trial or not settings.no_publish:
            self.caches.append(self._object)

    @property
    def synced(self) -> bool:
        return all(cache.synced for cache in self.caches)

    def node(self) -> Node:
        """Raises while there is none, since the garbage collector would delete an object owned by it."""
        if (newest := self._node.newest) is None:
            raise missing_node(self._name)
        return newest[0]

    def pods(self) -> list[Pod]:
        self._forget_deleted()
        return [*(watched.pod for watched in self._pods.items.values()), *(pod for _, pod in self._deleted)]

    def refused_pods(self) -> list[Refusal]:
        return [watched.refusal for watched in self._pods.items.values() if watched.refusal]

    def _on_pod(self, old: _WatchedPod | None, new: _WatchedPod | None) -> None:
        if new is None and old and old.pod.finished:
            self._forget_deleted()
            self._deleted.append((self._clock() + REMEMBER_DELETED_SECONDS, replace(old.pod, deleted=True)))
        if new and new.refusal and not (old and old.refusal):
            self.refusals.append(new.refusal)
            if self._pods.synced:  # What the first list shows was counted before a restart.
                self._on_refusal(new.refusal)
        self._triggers.fire(ask_kubelet=False)

    def _forget_deleted(self) -> None:
        now = self._clock()
        self._deleted = [(until, pod) for until, pod in self._deleted if until > now]


def _watch_pod(body: Mapping[str, Any]) -> _WatchedPod:
    pod = parse_pod(body)
    reason = body["status"].get("reason", "") if pod.phase == "Failed" else ""
    if kind := next(filter(reason.startswith, REFUSAL_REASONS), None):
        seen = body["status"].get("startTime")
        return _WatchedPod(pod, Refusal(pod, kind, datetime.fromisoformat(seen).timestamp() if seen else 0))
    running = (each for each in body["status"].get("containerStatuses") or () if "running" in each.get("state", {}))
    return _WatchedPod(pod, None, tuple(each.get("containerID", "") for each in running))
