"""Nodes that exist only in the API, with fake kubelets and agents. They are for hundreds of nodes.

Each has equal zones, CPU 0 reserved and no memory manager, and takes pods of one container.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from math import ceil
from typing import NamedTuple
from urllib.error import HTTPError

from nrt_operator.core.topology.coverage import encode_coverage

from .api import TOPOLOGIES, Api
from .pods import PODS, container, manifest
from .random_pods import GPU


class Size(NamedTuple):
    """Of a node or a pod."""

    cpus: int
    mib: int
    gpus: int = 0


@dataclass
class PaperNode:
    """One node, which admits pods as a kubelet under `restricted` or `single-numa-node` does."""

    name: str
    size: Size
    zones: int = 2
    policy: str = "restricted"
    labels: dict[str, str] = field(default_factory=dict)
    held: dict[str, dict[str, list[int]]] = field(default_factory=dict)  # By UID, resource and zone

    def __post_init__(self) -> None:
        gpus = [(self.size.gpus + self.zones - 1 - zone) // self.zones for zone in range(self.zones)]
        self.capacity = {"cpu": [self.size.cpus // self.zones] * self.zones} | ({GPU: gpus} if any(gpus) else {})
        self.allocatable = self.capacity | {"cpu": [self.capacity["cpu"][0] - 1, *self.capacity["cpu"][1:]]}

    def free(self, resource: str) -> list[int]:
        parts = [held[resource] for held in self.held.values() if resource in held]
        return [whole - sum(taken) for whole, *taken in zip(self.allocatable[resource], *parts, strict=True)]

    def zones_for(self, pod: Size) -> tuple[int, ...] | None:
        """The lowest zones that hold the pod, if its CPUs and its GPUs take as many zones as each other."""
        if pod.mib > self.size.mib or pod.gpus > self.size.gpus:
            return None
        width, *others = {ceil(amount / self.capacity[name][0]) for name, amount in _pinned(pod).items()}
        if others or (width > 1 and self.policy == "single-numa-node"):
            return None
        for zones in sorted(combinations(range(self.zones), width), key=lambda zones: zones[::-1]):
            if all(sum(self.free(name)[zone] for zone in zones) >= amount for name, amount in _pinned(pod).items()):
                return zones
        return None

    def admit(self, uid: str, pod: Size) -> bool:
        if (zones := self.zones_for(pod)) is None:
            return False
        held = {name: [0] * self.zones for name in _pinned(pod)}
        for name, amount in _pinned(pod).items():
            for zone in sorted(zones, key=self.free(name).__getitem__):
                held[name][zone] = min(self.free(name)[zone], amount - sum(held[name]))
        self.held[uid] = held
        return True

    def node(self) -> dict:
        totals = {name: str(sum(amounts)) for name, amounts in self.allocatable.items()}
        totals |= {"memory": f"{self.size.mib}Mi", "pods": "110"}
        status = {"capacity": totals, "allocatable": totals, "conditions": [{"type": "Ready", "status": "True"}]}
        metadata = {"name": self.name, "labels": {"kubernetes.io/hostname": self.name} | self.labels}
        return {"metadata": metadata, "status": status | {"nodeInfo": {"kubeletVersion": "v1.34.3"}}}

    def topology(self) -> dict:
        attributes = {
            "topologyManagerPolicy": self.policy,
            "topologyManagerScope": "container",
            "policyOptions": "known",
            "cpuManagerPolicy": "static",
            "memoryManagerPolicy": "None",
            "threadsPerCore": "2",
            "coveredPods": encode_coverage(self.held),
        }
        figures = {"capacity": self.capacity, "allocatable": self.allocatable}
        figures["available"] = {name: self.free(name) for name in self.capacity}
        zones = [
            {
                "name": f"node-{zone}",
                "type": "Node",
                "attributes": [{"name": "socketId", "value": str(zone)}],
                "resources": [
                    {"name": name} | {key: str(amounts[name][zone]) for key, amounts in figures.items()}
                    for name in self.capacity
                ],
            }
            for zone in range(self.zones)
        ]
        return {"attributes": [{"name": name, "value": value} for name, value in attributes.items()], "zones": zones}


class PaperFleet:
    """Puts the nodes into the API, and from then on admits the pods that are bound to them."""

    def __init__(self, api: Api, nodes: list[PaperNode]) -> None:
        self.api, self.nodes = api, {node.name: node for node in nodes}
        self.sizes: dict[str, Size] = {}  # Of the pinned pods that exist, by name
        self.placed: dict[str, str] = {}  # Each bound pod's node
        self.refused: set[str] = set()
        self.decided: set[str] = set()  # Bound, or found unschedulable
        head = {"apiVersion": "topology.node.k8s.io/v1alpha2", "kind": "NodeResourceTopology"}
        for node in nodes:
            api.create("/api/v1/nodes", node.node())
            api.patch(f"/api/v1/nodes/{node.name}", {"spec": {"taints": None}})
            api.create(TOPOLOGIES, head | {"metadata": {"name": node.name}} | node.topology())
        self._closed = False
        threading.Thread(target=self._follow, daemon=True).start()

    def submit(self, name: str, size: Size, labels: dict | None = None, **spec: object) -> None:
        self.sizes[name] = size
        app = container("app", size.cpus, f"{size.mib}Mi", {GPU: size.gpus} if size.gpus else {})
        pod = manifest(name, app, nodeName=None, **spec)
        self.api.create(PODS, pod | {"metadata": {"name": name, "labels": labels}})

    def remove(self, name: str) -> None:
        self.api.delete(f"{PODS}/{name}?gracePeriodSeconds=0")
        del self.sizes[name]

    def close(self) -> None:
        self._closed = True

    def _follow(self) -> None:
        for event in self.api.watch(PODS):
            if self._closed:
                return
            with suppress(HTTPError):  # The pod has gone meanwhile.
                self._see(event["type"], event["object"])

    def _see(self, kind: str, pod: dict) -> None:
        name, uid, node = pod["metadata"]["name"], pod["metadata"]["uid"], self.nodes.get(pod["spec"].get("nodeName"))
        if node and kind == "DELETED" and node.held.pop(uid, None):
            self.api.patch(f"{TOPOLOGIES}/{node.name}", node.topology())
        elif node and name not in self.placed:
            if (size := self.sizes.get(name)) and node.admit(uid, size):
                self.api.patch(f"{TOPOLOGIES}/{node.name}", node.topology())
            elif size:
                self.refused.add(name)
                self.api.patch(f"{PODS}/{name}/status", {"status": {"phase": "Failed"}})
            self.placed[name] = node.name
        if node or any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ())):
            self.decided.add(name)


def _pinned(pod: Size) -> dict[str, int]:
    return {"cpu": pod.cpus} | ({GPU: pod.gpus} if pod.gpus else {})
