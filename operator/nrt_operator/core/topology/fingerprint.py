"""The pod-set fingerprint, by which a caching scheduler tells that the figures cover the pods it placed."""

import struct
from collections.abc import Collection, Iterable

from xxhash import xxh64_hexdigest, xxh64_intdigest

from nrt_operator.core.accounting.pods import Container, Pod, PodName
from nrt_operator.core.values.names import is_device, is_memory

INFORMER_MODES = ("Dedicated", "Shared")
METHODS = ("all", "with-exclusive-resources")
EXCLUSIVE_RULES = ("released", "head")


def fingerprint(pods: Iterable[PodName]) -> str:
    hashes = sorted(xxh64_intdigest(name.encode(), xxh64_intdigest(namespace.encode())) for namespace, name in pods)
    return "pfp0v001" + xxh64_hexdigest(struct.pack(f"<{len(hashes)}Q", *hashes))


def hashed_pods(
    pods: Iterable[Pod], informer_mode: str, method: str, rule: str, zone_resources: Collection[str]
) -> list[Pod]:
    """The pods that a scheduler with these settings hashes."""
    seen = [
        pod
        for pod in pods
        if not pod.deleted and (pod.phase == "Running" if informer_mode == "Shared" else pod.phase != "Pending")
    ]
    if method == "all":
        return seen
    if rule == "head":
        return [pod for pod in seen if exclusive_containers(pod, zone_resources)]
    return [pod for pod in seen if any(_is_exclusive(pod, container, None) for container in pod.containers)]


def exclusive_containers(pod: Pod, zone_resources: Collection[str]) -> list[Container]:
    """By the head rule, which leaves out ordinary init containers and devices that no zone lists."""
    return [
        container
        for container in pod.containers
        if container.kind != "init" and _is_exclusive(pod, container, zone_resources)
    ]


def _is_exclusive(pod: Pod, container: Container, devices: Collection[str] | None) -> bool:
    for name, amount in container.requests.items():
        if pod.guaranteed and amount > 0 and is_memory(name):
            return True
        if is_device(name) and (devices is None or name in devices):
            return True
    return pod.guaranteed and container.whole_cpus > 0
