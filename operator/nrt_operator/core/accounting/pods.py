"""What the accounting needs to know of a pod, as the API server shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI, is_fractional, parse_amounts

PodName = tuple[str, str]  # Namespace and name
ContainerKind = Literal["init", "sidecar", "app"]

STATIC_POD_UID = "kubernetes.io/config.hash"
MIRROR_POD = "kubernetes.io/config.mirror"


@dataclass(frozen=True, slots=True)
class Container:
    """One container of a pod, and what it requests."""

    name: str
    kind: ContainerKind
    requests: Mapping[str, int]  # cpu is in millicores.
    guaranteed: bool  # Its own cpu and memory requests equal its limits.
    fractional_bytes: bool = False  # It requests memory such as 1.1Gi, which the Static memory manager refuses.

    @property
    def whole_cpus(self) -> int:
        """What the CPU manager would pin in a Guaranteed pod: nothing if the request is fractional."""
        cpus, fraction = divmod(self.requests.get(CPU, 0), MILLI)
        return 0 if fraction else cpus


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod, cut down to what decides its grants."""

    namespace: str
    name: str
    uid: str  # As the kubelet knows it: a static pod's differs from that of its mirror in the API.
    containers: tuple[Container, ...]  # In the order of admission, so init containers come first.
    phase: str = "Running"
    guaranteed: bool = True
    admitted: bool = True  # The kubelet has reported on it.
    pod_level_resources: bool = False
    deleted: bool = False  # Gone from the API after it finished, though a kubelet may still list it.
    pod_level_requests: Mapping[str, int] = field(default_factory=dict)
    static: bool = False  # It is the mirror of a static pod.
    terminating: bool = False  # Set only for a mirror pod, whose deletion says nothing of its static pod.

    @property
    def key(self) -> PodName:
        return self.namespace, self.name

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def pins_containers(self) -> bool:
        """Whether the CPU and memory managers pin its containers. By default they skip a pod with pod-level resources.

        See guaranteedCPUs in cpumanager/policy_static.go and Allocate in memorymanager/policy_static.go.
        """
        return self.guaranteed and not self.pod_level_resources

    @property
    def init_requests(self) -> list[dict[str, int]]:
        """The exclusive requests of each ordinary init container."""
        return [exclusive_requests(self, container) for container in self.containers if container.kind == "init"]

    @property
    def outdated_mirror(self) -> bool:
        """A mirror pod that can't speak for its static pod, which may be gone, or back with the same UID."""
        return self.static and (self.terminating or self.finished)


def exclusive_requests(pod: Pod, container: Container) -> dict[str, int]:
    """Gives what a kubelet with every manager on would set aside for the container."""
    pinned = pod.pins_containers
    return {
        name: amount
        for name, amount in container.requests.items()
        if is_device(name) or (pinned and (is_memory(name) or (name == CPU and container.whole_cpus)))
    }


def is_guaranteed(requests: Mapping[str, int], limits: Mapping[str, int]) -> bool:
    return all(0 < limits.get(name, 0) == requests.get(name) for name in (CPU, MEMORY))


def is_static_uid(uid: str) -> bool:
    """A static pod's UID is a plain hash of its manifest (kubelet/config/common.go, applyDefaults)."""
    return "-" not in uid


def parse_pod(body: Mapping[str, Any]) -> Pod:
    """From a pod that the API server has validated and defaulted."""
    metadata, spec, status = body["metadata"], body["spec"], body.get("status") or {}
    annotations = metadata.get("annotations") or {}
    uid = metadata.get("uid", "")
    containers = (
        *(
            _container(container, "sidecar" if container.get("restartPolicy") == "Always" else "init")
            for container in spec.get("initContainers") or ()
        ),
        *(_container(container, "app") for container in spec["containers"]),
    )
    qos, pod_level, static = status.get("qosClass"), spec.get("resources") or {}, MIRROR_POD in annotations
    return Pod(
        namespace=metadata.get("namespace", "default"),
        name=metadata["name"],
        uid=annotations.get(STATIC_POD_UID, uid) if static else uid,
        containers=containers,
        phase=status.get("phase", "Pending"),
        guaranteed=qos == "Guaranteed" if qos else all(container.guaranteed for container in containers),
        admitted="startTime" in status,
        pod_level_resources=any(pod_level.values()),
        pod_level_requests=parse_amounts(pod_level.get("requests")),
        static=static,
        terminating=static and "deletionTimestamp" in metadata,
    )


def _container(body: Mapping[str, Any], kind: ContainerKind) -> Container:
    resources = body.get("resources") or {}
    requests, limits = parse_amounts(resources.get("requests")), parse_amounts(resources.get("limits"))
    fractional = any(is_fractional(resources["requests"][name]) for name in requests if is_memory(name))
    return Container(body["name"], kind, requests, is_guaranteed(requests, limits), fractional)
