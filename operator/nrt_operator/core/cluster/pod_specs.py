"""Checks and completes a pod spec from a manifest, as the API server would."""

import difflib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from nrt_operator.core.accounting.pods import is_guaranteed, parse_pod
from nrt_operator.core.cluster.requests import peak
from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import parse_amounts, parse_quantity

_Fields = Mapping[str, Any]

_PLACEMENT_FIELDS = ("nodeName", "nodeSelector", "affinity", "tolerations", "schedulerName")
_POD_FIELDS = ("containers", "initContainers", "overhead", "resources", "runtimeClassName", *_PLACEMENT_FIELDS)
_CONTAINER_FIELDS = ("name", "resources", "restartPolicy")
_RESOURCE_FIELDS = ("requests", "limits", "claims")


class PriorityClass(NamedTuple):
    """A PriorityClass."""

    name: str
    value: int
    policy: str  # `Never` if its pods don't preempt
    default: bool


def complete_pod(name: str, written: _Fields, path: str) -> tuple[dict[str, Any], bool]:
    """A Pod with the fields that bear on where it runs, and whether only the defaults of 1.37 make it Guaranteed."""
    given = _without_nulls(written)
    if "containers" not in given:
        raise ParseError(f"it has no `{path}.containers`")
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
    spec |= {key: str(given.get(key) or "") for key in ("runtimeClassName", "schedulerName", "priorityClassName")}
    spec["overhead"] = checked_quantities(given.get("overhead"), f"{path}.overhead")
    body = {"metadata": {"name": name}, "spec": spec}
    requests, limits = _resources(given.get("resources"), f"{path}.resources")
    if not (requests or limits):
        return body, False
    # At this level a missing request is that of the containers, and only then the limit.
    containers = parse_pod(body).containers
    inner = peak((container.kind, container.requests) for container in containers)
    implied = {key: f"{inner[key]}m" if key == CPU else inner[key] for key in (CPU, MEMORY) if key in inner}
    spec["resources"] = {"requests": limits | (implied if limits else {}) | requests, "limits": limits}
    asked, allowed = parse_amounts(spec["resources"]["requests"]), parse_amounts(limits)
    body["status"] = {"qosClass": "Guaranteed" if is_guaranteed(asked, allowed) else "Burstable"}
    # From 1.37 a missing limit is that of the containers, if they all have one.
    all_limited = all(container.guaranteed for container in containers)
    return body, all_limited and is_guaranteed(inner | asked, inner | allowed)


def parse_runtime_class(written: _Fields) -> dict[str, Any]:
    """The fields that a RuntimeClass adds to the spec of its pods."""
    body = _without_nulls(written)
    scheduling = checked_mapping(body.get("scheduling"), "scheduling")
    parse_selection(scheduling)
    overhead = checked_quantities(
        checked_mapping(body.get("overhead"), "overhead").get("podFixed"), "overhead.podFixed"
    )
    return {"overhead": overhead, "nodeSelector": {}, "tolerations": []} | scheduling


def with_runtime_class(spec: _Fields, added: _Fields) -> dict[str, Any]:
    """The spec as the API server's RuntimeClass admission plugin completes it."""
    return {
        **spec,
        "overhead": spec["overhead"] or added["overhead"],
        "nodeSelector": {**spec.get("nodeSelector", {}), **added["nodeSelector"]},
        "tolerations": [*spec.get("tolerations", ()), *added["tolerations"]],
    }


def parse_priority_class(body: _Fields) -> PriorityClass:
    if type(value := body.get("value") or 0) is not int:
        raise ParseError(f"value must be a whole number, not {quote(value)}")
    name = str(checked_mapping(body.get("metadata"), "metadata").get("name"))
    return PriorityClass(name, value, str(body.get("preemptionPolicy")), body.get("globalDefault") is True)


def with_priority(spec: _Fields, classes: Sequence[PriorityClass]) -> _Fields:
    """The spec with the priority of its class, or of the default one. It is left alone if neither is among them."""
    name = spec.get("priorityClassName")
    chosen = next((each for each in classes if (each.name == name if name else each.default)), None)
    return {"priority": chosen.value, "preemptionPolicy": chosen.policy, **spec} if chosen else spec


def _without_nulls(value: Any) -> Any:
    """Drops the keys whose value is null, as `kubectl apply` does."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _containers(given: object, path: str) -> list[dict[str, Any]]:
    if not isinstance(given, list | None):
        raise ParseError(f"{path} must be a list, not {quote(given)}")
    containers = []
    for index, item in enumerate(given or ()):
        where = f"{path}[{index}]"
        container = checked_mapping(item, where)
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
    resources = checked_mapping(given, path)
    for key in resources:
        if key not in _RESOURCE_FIELDS:
            raise ParseError(f"{path} has the key {quote(key)}; it takes `requests` and `limits`")
    requests, limits = (checked_quantities(resources.get(key), f"{path}.{key}") for key in ("requests", "limits"))
    for name in requests:
        if name in limits and parse_quantity(requests[name]) > parse_quantity(limits[name]):
            raise ParseError(f"{path} requests more {name} than its limit")
    return requests, limits


def checked_quantities(given: object, path: str) -> dict[str, object]:
    """Checks a mapping from resources to amounts. `path` names it in an error."""
    quantities = checked_mapping(given, path)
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


def checked_mapping(value: object, path: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ParseError(f"{path} must hold `key: value` pairs, not {quote(value)}")
    return value or {}


def _refuse_misspelt(given: Mapping[Any, Any], fields: tuple[str, ...], path: str) -> None:
    """Raises ParseError for a near miss of one of the fields, which would silently change the answer."""
    for key in given:
        if key not in fields and (meant := _probably_meant(str(key), fields)):
            raise ParseError(f"{path} has the key {quote(key)}; did you mean `{meant}`?")


@lru_cache(maxsize=2048)
def _probably_meant(key: str, fields: tuple[str, ...]) -> str | None:
    spelling = {field.lower(): field for field in fields}
    close = difflib.get_close_matches(key.strip().lower(), spelling, 1, 0.9)
    return spelling[close[0]] if close else None
