"""What the accounting needs to know of a pod, as the API server shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from nrt_operator.core.values.names import CPU, MEMORY
from nrt_operator.core.values.quantity import MILLI, parse_amounts

PodName = tuple[str, str]  # Namespace and name
ContainerKind = Literal["init", "sidecar", "app"]

STATIC_POD_UID = "kubernetes.io/config.hash"
MIRROR_POD = "kubernetes.io/config.mirror"


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    kind: ContainerKind
    requests: Mapping[str, int]  # cpu is in millicores.
    guaranteed: bool  # Its own cpu and memory requests equal its limits.

    @property
    def whole_cpus(self) -> int:
        """What the CPU manager would pin in a Guaranteed pod: nothing if the request is fractional."""
        cpus, fraction = divmod(self.requests.get(CPU, 0), MILLI)
        return 0 if fraction else cpus


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str  # As the kubelet knows it: a static pod's differs from that of its mirror in the API.
    containers: tuple[Container, ...]  # In the order of admission, so init containers come first.
    phase: str = "Running"
    guaranteed: bool = True
    admitted: bool = True  # The kubelet has reported on it.
    pod_level_resources: bool = False
    deleted: bool = False  # Gone from the API after it finished, though a kubelet may still list it.

    @property
    def key(self) -> PodName:
        return self.namespace, self.name

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")


def parse_pod(body: Mapping[str, Any]) -> Pod:
    """From a pod that the API server has validated and defaulted."""
    metadata, spec, status = body["metadata"], body["spec"], body.get("status") or {}
    annotations = metadata.get("annotations") or {}
    uid = metadata.get("uid", "")
    containers = (
        *(
            _container(each, "sidecar" if each.get("restartPolicy") == "Always" else "init")
            for each in spec.get("initContainers") or ()
        ),
        *(_container(each, "app") for each in spec["containers"]),
    )
    qos = status.get("qosClass")
    return Pod(
        namespace=metadata.get("namespace", "default"),
        name=metadata["name"],
        uid=annotations.get(STATIC_POD_UID, uid) if MIRROR_POD in annotations else uid,
        containers=containers,
        phase=status.get("phase", "Pending"),
        guaranteed=qos == "Guaranteed" if qos else all(each.guaranteed for each in containers),
        admitted="startTime" in status,
        pod_level_resources=any((spec.get("resources") or {}).values()),
    )


def _container(body: Mapping[str, Any], kind: ContainerKind) -> Container:
    resources = body.get("resources") or {}
    requests, limits = parse_amounts(resources.get("requests")), parse_amounts(resources.get("limits"))
    guaranteed = all(0 < limits.get(name, 0) == requests.get(name) for name in (CPU, MEMORY))
    return Container(body["name"], kind, requests, guaranteed)
