"""The agent's view of the cluster: its node's pods, its Node and its own object."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from nrt_operator.agent.own_node import missing_node, parse_node
from nrt_operator.agent.settings import AgentSettings
from nrt_operator.agent.triggers import Triggers
from nrt_operator.core.accounting.pods import Pod, parse_pod
from nrt_operator.core.accounting.snapshot import Node
from nrt_operator.core.topology.document import Document
from nrt_operator.core.values.names import API_VERSION, PLURAL
from nrt_operator.kube.watch_cache import WatchCache

# Up to 1.33 the kubelet lists a finished pod until it learns of its deletion, a moment after we do.
REMEMBER_DELETED_SECONDS = 10.0


class ApiView:
    def __init__(
        self, settings: AgentSettings, triggers: Triggers, on_object: Callable[[Document | None], None]
    ) -> None:
        self._name, self._triggers = settings.require_node_name(), triggers
        self._deleted: list[tuple[float, Pod]] = []

        def node_and_figures(body: Mapping[str, Any]) -> tuple[Node, object]:
            # A change in the Node's figures is the only sign that a device plugin has died.
            return parse_node(body, settings.node_address), body.get("status", {}).get("allocatable")

        def on_object_change(*_: object) -> None:
            on_object(self._object.newest)

        by_name = f"metadata.name={self._name}"
        self._pods = WatchCache("v1", "pods", f"spec.nodeName={self._name}", parse_pod, self._on_pod)
        self._node = WatchCache("v1", "nodes", by_name, node_and_figures, lambda *_: triggers.fire(ask_kubelet=True))
        self._object: WatchCache[Document] = WatchCache(API_VERSION, PLURAL, by_name, dict, on_object_change)
        self.mirrors: list[WatchCache[Any]] = [self._pods, self._node, *([] if settings.no_publish else [self._object])]

    @property
    def synced(self) -> bool:
        return all(mirror.synced for mirror in self.mirrors)

    def node(self) -> Node:
        """Raises while there is none, since the garbage collector would delete an object owned by it."""
        if (newest := self._node.newest) is None:
            raise missing_node(self._name)
        return newest[0]

    def pods(self) -> list[Pod]:
        self._forget_deleted()
        return [*self._pods.items.values(), *(pod for _, pod in self._deleted)]

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old and old.finished:
            self._forget_deleted()
            self._deleted.append((time.monotonic() + REMEMBER_DELETED_SECONDS, replace(old, deleted=True)))
        self._triggers.fire(ask_kubelet=False)

    def _forget_deleted(self) -> None:
        now = time.monotonic()
        self._deleted = [(until, pod) for until, pod in self._deleted if until > now]
