"""What a pod counts for against its node, as the scheduler adds it up."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from nrt_operator.core.accounting.pods import Container, ContainerKind, Pod, parse_pod
from nrt_operator.core.values.names import CPU, is_device, is_memory
from nrt_operator.core.values.quantity import parse_amounts

Amounts = Mapping[str, int]
_Body = Mapping[str, Any]

PODS = "pods"  # Each pod takes one of these from its node.


@dataclass(frozen=True, slots=True)
class CountedPod:
    pod: Pod
    node: str | None
    requests: Amounts
    limits: Amounts
    overhead: Amounts  # Already part of the requests

    @property
    def name(self) -> str:
        return "/".join(self.pod.key)


def count_pod(body: _Body) -> CountedPod:
    """From a pod that the API server has validated and defaulted."""
    spec, status, pod = body["spec"], body.get("status") or {}, parse_pod(body)
    statuses = {
        each["name"]: each for key in ("initContainerStatuses", "containerStatuses") for each in status.get(key) or ()
    }
    bodies = (*(spec.get("initContainers") or ()), *spec["containers"])

    def whole(amounts: Callable[[_Body, _Body], Amounts]) -> dict[str, int]:
        """`amounts` reads a spec and its status. What the pod names as a whole replaces its containers' sum."""
        containers = (
            (each.kind, amounts(container, {} if each.kind == "init" else statuses.get(each.name, {})))
            for each, container in zip(pod.containers, bodies, strict=True)
        )
        pod_level = amounts(spec, status)
        return peak(containers) | {name: pod_level.get(name, 0) for name in amounts(spec, {})}

    requests = whole(partial(_requests, infeasible=_resize_is_infeasible(status)))
    overhead, limits = parse_amounts(spec.get("overhead")), whole(lambda owner, _: _amounts("limits", owner))
    return CountedPod(
        pod=pod,
        node=spec.get("nodeName"),
        requests=total([requests, overhead, {PODS: 1}]),
        limits={name: amount + overhead.get(name, 0) for name, amount in limits.items() if amount},
        overhead=overhead,
    )


def exclusive_requests(pod: Pod, container: Container) -> dict[str, int]:
    """What a kubelet with every manager on would set aside for the container."""
    pinned = pod.guaranteed and not pod.pod_level_resources
    return {
        name: amount
        for name, amount in container.requests.items()
        if is_device(name) or (pinned and (is_memory(name) or (name == CPU and container.whole_cpus)))
    }


def peak(containers: Iterable[tuple[ContainerKind, Amounts]]) -> dict[str, int]:
    """The most that is in use at once. An init container runs beside the sidecars that come before it."""
    running: dict[str, int] = {}
    moments = []
    for kind, amounts in containers:
        if kind == "init":
            moments.append(total([running, amounts]))
        else:
            running = total([running, amounts])
    return largest([running, *moments]) if moments else running


def total(parts: Iterable[Amounts]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(parts: Iterable[Amounts]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result


def _amounts(field: str, owner: _Body) -> dict[str, int]:
    return parse_amounts((owner.get("resources") or {}).get(field))


def _requests(spec: _Body, status: _Body, *, infeasible: bool) -> Amounts:
    """While a resize is under way, both the old size and the new must be there for it."""
    wanted = _amounts("requests", spec)
    if status.get("resources") is None:
        return wanted
    allocated = parse_amounts(status.get("allocatedResources"))
    return largest([_amounts("requests", status), allocated, {} if infeasible else wanted])


def _resize_is_infeasible(status: _Body) -> bool:
    conditions = status.get("conditions") or ()
    return status.get("resize") == "Infeasible" or any(  # The field became a condition in 1.33.
        each["type"] == "PodResizePending" and each.get("reason") == "Infeasible" for each in conditions
    )
