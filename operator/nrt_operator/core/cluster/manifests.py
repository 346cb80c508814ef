"""Finds the pods in manifests, and checks and defaults their resources as the API server would."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from nrt_operator.core.accounting.pods import parse_pod
from nrt_operator.core.cluster.requests import CountedPod, Version, count_pod, peak
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import parse_amounts, parse_quantity

_Fields = Mapping[str, Any]

KUBEVIRT_KINDS = ("VirtualMachine", "VirtualMachineInstance")

_PLACEMENT_FIELDS = ("nodeName", "nodeSelector", "affinity", "tolerations", "schedulerName")
_POD_FIELDS = ("containers", "initContainers", "overhead", "resources", "runtimeClassName", *_PLACEMENT_FIELDS)
_CONTAINER_FIELDS = ("name", "resources", "restartPolicy")
_RESOURCE_FIELDS = ("requests", "limits", "claims")
_DEFAULTS_POD_LIMITS_FROM = (1, 37)
# AddOrUpdateDaemonPodTolerations in pkg/controller/daemon/util/daemonset_util.go
_DAEMONS_TOLERATE = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


class Template(NamedTuple):
    """A pod to explain, or the pattern of a workload's pods."""

    title: str  # Such as `Deployment web`
    body: dict[str, Any]  # A Pod. From a manifest, it has only what bears on where it runs.
    replicas: int | None = None  # None for a single pod, and for a DaemonSet
    per_node: bool = False  # It is a DaemonSet's.
    running: Sequence[CountedPod] = ()  # The workload's pods that have a node
    guaranteed_by_newer_defaults: bool = False

    def counted(self, version: Version = ()) -> CountedPod:
        """As that version of Kubernetes defaults and counts it."""
        counted = count_pod(self.body, version)
        if self.guaranteed_by_newer_defaults and version >= _DEFAULTS_POD_LIMITS_FROM:
            return replace(counted, pod=replace(counted.pod, guaranteed=True))
        return counted


def find_templates(documents: Sequence[object], source: str) -> list[Template]:
    try:
        templates = [template for document in documents for template in _in_document(document)]
    except RecursionError as error:
        raise ParseError(f"{source} is nested too deeply") from error
    except ParseError as error:
        raise ParseError(f"{source}: {error}") from error
    if not templates:
        for document in documents:
            if isinstance(document, dict) and document.get("kind") in KUBEVIRT_KINDS:
                name = _name(document)
                raise ParseError(
                    f"{source} holds the {document['kind']} {name}, whose requests KubeVirt works out when it starts; "
                    f"start it, and explain its virt-launcher pod with `nrt explain vm/{name}`"
                )
        raise ParseError(f"{source} holds no Pod and nothing with a pod template (`spec.containers`)")
    return templates


def pod_specs(documents: Sequence[object], source: str) -> list[_Fields]:
    """As they were written, and unchecked."""
    try:
        return [spec for _, spec, _ in _pod_specs(list(documents), "", None)]
    except RecursionError as error:
        raise ParseError(f"{source} is nested too deeply") from error


def _in_document(document: object) -> Iterator[Template]:
    items = document.get("items") if isinstance(document, dict) else document
    if isinstance(items, list):
        for item in items:
            yield from _in_document(item)
    elif isinstance(document, dict):
        kind, name, specs = document.get("kind") or "Pod", _name(document), list(_pod_specs(document, "", None))
        title = f"{kind} {name}"
        if not specs and document.get("kind") == "Pod":
            raise ParseError(f"{title} has no `spec.containers`")
        for path, spec, owner in specs:
            try:
                template = _template(title if len(specs) == 1 else f"{title} ({path})", name, spec, path)
                if kind == "DaemonSet":
                    template = _for_every_node(template)
                elif owner is not None:
                    template = template._replace(replicas=_replicas(owner, document.get("status")))
            except ParseError as error:
                raise ParseError(f"{title}: {error}") from error
            yield template


def _name(document: Mapping[str, object]) -> str:
    metadata = _mapping(document.get("metadata"), "metadata")
    return str(metadata.get("name") or metadata.get("generateName") or "unnamed")


def _pod_specs(value: object, path: str, owner: _Fields | None) -> Iterator[tuple[str, _Fields, _Fields | None]]:
    """Every kind of workload, custom ones too, has a `spec` with `containers` somewhere inside.

    Each comes with its path and its owner: the mapping that holds its template, where the number of replicas is.
    """
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pod_specs(item, f"{path}[{index}]", owner)
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}".removeprefix(".")
            if key == "spec" and isinstance(item, dict) and "containers" in item:
                yield inner, item, owner
            else:
                yield from _pod_specs(item, inner, value)


def _replicas(owner: _Fields, status: object) -> int:
    """A Job runs `parallelism` pods at once, but no more than it has completions left."""
    counts = {key: owner[key] for key in ("replicas", "parallelism", "completions") if owner.get(key) is not None}
    for key, number in counts.items():
        if type(number) is not int or number < 0:
            raise ParseError(f"{key} must be a whole number, not {quote(number)}")
    wanted: int = counts.get("replicas", counts.get("parallelism", 1))
    succeeded = _mapping(status, "status").get("succeeded")
    left = counts.get("completions", wanted) - (succeeded if isinstance(succeeded, int) else 0)
    return max(0, min(wanted, left))


def _for_every_node(template: Template) -> Template:
    spec = template.body["spec"]
    added = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for key, effect in _DAEMONS_TOLERATE
    ]
    spec["tolerations"] = [*spec.get("tolerations", ()), *added]
    return template._replace(per_node=True)


def _template(title: str, name: str, given: _Fields, path: str) -> Template:
    _refuse_misspelt(given, _POD_FIELDS, path)
    spec: dict[str, Any] = {
        key: _containers(given.get(key), f"{path}.{key}") for key in ("initContainers", "containers")
    }
    if not spec["containers"]:
        raise ParseError(f"{path}.containers is empty")
    try:
        parse_selection(given)
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from error
    spec |= {key: given[key] for key in _PLACEMENT_FIELDS if given.get(key)}
    spec |= {key: str(given.get(key) or "") for key in ("runtimeClassName", "schedulerName")}
    spec["overhead"] = checked_quantities(given.get("overhead"), f"{path}.overhead")
    body = {"metadata": {"name": name}, "spec": spec}
    requests, limits = _resources(given.get("resources"), f"{path}.resources")
    if not (requests or limits):
        return Template(title, body)
    # At this level a missing request is that of the containers, and only then the limit.
    containers = parse_pod(body).containers
    inner = peak((container.kind, container.requests) for container in containers)
    implied = {key: f"{inner[key]}m" if key == CPU else inner[key] for key in (CPU, MEMORY) if key in inner}
    spec["resources"] = {"requests": limits | (implied if limits else {}) | requests, "limits": limits}
    asked, allowed = parse_amounts(spec["resources"]["requests"]), parse_amounts(limits)
    body["status"] = {"qosClass": "Guaranteed" if _is_guaranteed(asked, allowed) else "Burstable"}
    # From 1.37 a missing limit is that of the containers, if they all have one.
    by_newer_defaults = all(container.guaranteed for container in containers) and _is_guaranteed(
        inner | asked, inner | allowed
    )
    return Template(title, body, guaranteed_by_newer_defaults=by_newer_defaults)


def _is_guaranteed(requests: Mapping[str, int], limits: Mapping[str, int]) -> bool:
    return all(0 < limits.get(name, 0) == requests.get(name) for name in (CPU, MEMORY))


def _containers(given: object, path: str) -> list[dict[str, Any]]:
    if not isinstance(given, list | None):
        raise ParseError(f"{path} must be a list, not {quote(given)}")
    containers = []
    for index, item in enumerate(given or ()):
        where = f"{path}[{index}]"
        container = _mapping(item, where)
        _refuse_misspelt(container, _CONTAINER_FIELDS, where)
        if (restart := container.get("restartPolicy")) not in (None, "Always", "OnFailure", "Never"):
            raise ParseError(f"{where}.restartPolicy is {quote(restart)}; a sidecar has `Always`")
        requests, limits = _resources(container.get("resources"), f"{where}.resources")
        for name, amount in requests.items():
            if is_device(name) and parse_quantity(amount) != parse_quantity(limits.get(name, -1)):
                raise ParseError(f"{where}.resources needs a limit on {name} that equals its request")
        resources = {"requests": limits | requests, "limits": limits}
        containers.append({"name": str(container.get("name", index)), "restartPolicy": restart, "resources": resources})
    return containers


def _resources(given: object, path: str) -> tuple[dict[str, object], dict[str, object]]:
    resources = _mapping(given, path)
    for key in resources:
        if key not in _RESOURCE_FIELDS:
            raise ParseError(f"{path} has the key {quote(key)}; it takes `requests` and `limits`")
    requests, limits = (checked_quantities(resources.get(key), f"{path}.{key}") for key in ("requests", "limits"))
    for name in requests:
        if name in limits and parse_quantity(requests[name]) > parse_quantity(limits[name]):
            raise ParseError(f"{path} requests more {name} than its limit")
    return requests, limits


def checked_quantities(given: object, path: str) -> dict[str, object]:
    """A mapping from resources to amounts. `path` names it in an error."""
    quantities = _mapping(given, path)
    for name, value in quantities.items():
        known = isinstance(name, str) and (name in (CPU, "ephemeral-storage") or is_memory(name) or "/" in name)
        if not known or name != name.strip():
            raise ParseError(f"{path} names {quote(name)}, which is no resource such as cpu, memory or vendor.com/gpu")
        try:
            amount = parse_quantity(value)
        except ParseError as error:
            raise ParseError(f"{path}.{name}: {error}") from error
        if amount < 0 or (is_device(name) and amount.denominator != 1):
            raise ParseError(f"{path}.{name} can't be {quote(value)}")
    return quantities


def _mapping(value: object, path: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ParseError(f"{path} must hold `key: value` pairs, not {quote(value)}")
    return value or {}


def _refuse_misspelt(given: Mapping[Any, Any], fields: tuple[str, ...], path: str) -> None:
    """Other fields are ignored, and a misspelt one of these would silently change the answer."""
    for key in given:
        if key not in fields and (meant := _probably_meant(str(key), fields)):
            raise ParseError(f"{path} has the key {quote(key)}; did you mean `{meant}`?")


@lru_cache(maxsize=2048)
def _probably_meant(key: str, fields: tuple[str, ...]) -> str | None:
    spelling = {field.lower(): field for field in fields}
    close = difflib.get_close_matches(key.strip().lower(), spelling, 1, 0.9)
    return spelling[close[0]] if close else None
