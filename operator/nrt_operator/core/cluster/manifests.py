"""Finds the pods in manifests, and checks and defaults their resources as the API server would."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nrt_operator.core.accounting.pods import parse_pod
from nrt_operator.core.cluster.requests import peak
from nrt_operator.core.values.errors import ParseError, quote
from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import parse_amounts, parse_quantity

_POD_FIELDS = ("containers", "initContainers", "overhead", "resources", "runtimeClassName")
_CONTAINER_FIELDS = ("name", "resources", "restartPolicy")
_RESOURCE_FIELDS = ("requests", "limits", "claims")


class Template(NamedTuple):
    title: str  # Such as `Deployment web`
    body: dict[str, Any]  # A Pod, with only what bears on its resources


def find_templates(documents: Sequence[object], source: str) -> list[Template]:
    try:
        templates = [template for document in documents for template in _in_document(document)]
    except RecursionError as error:
        raise ParseError(f"{source} is nested too deeply") from error
    except ParseError as error:
        raise ParseError(f"{source}: {error}") from error
    if not templates:
        raise ParseError(f"{source} holds no Pod and nothing with a pod template (`spec.containers`)")
    return templates


def _in_document(document: object) -> Iterator[Template]:
    items = document.get("items") if isinstance(document, dict) else document
    if isinstance(items, list):
        for item in items:
            yield from _in_document(item)
    elif isinstance(document, dict):
        metadata = _mapping(document.get("metadata"), "metadata")
        name = str(metadata.get("name") or metadata.get("generateName") or "unnamed")
        specs = list(_pod_specs(document, ""))
        title = f"{document.get('kind') or 'Pod'} {name}"
        if not specs and document.get("kind") == "Pod":
            raise ParseError(f"{title} has no `spec.containers`")
        for path, spec in specs:
            try:
                body = _default_pod(name, spec, path)
            except ParseError as error:
                raise ParseError(f"{title}: {error}") from error
            yield Template(title if len(specs) == 1 else f"{title} ({path})", body)


def _pod_specs(value: object, path: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Every kind of workload, custom ones too, has a `spec` with `containers` somewhere inside."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pod_specs(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}".removeprefix(".")
            if key == "spec" and isinstance(item, dict) and "containers" in item:
                yield inner, item
            else:
                yield from _pod_specs(item, inner)


def _default_pod(name: str, given: Mapping[str, Any], path: str) -> dict[str, Any]:
    _refuse_misspelt(given, _POD_FIELDS, path)
    spec: dict[str, Any] = {
        key: _containers(given.get(key), f"{path}.{key}") for key in ("initContainers", "containers")
    }
    if not spec["containers"]:
        raise ParseError(f"{path}.containers is empty")
    spec["overhead"] = _quantities(given.get("overhead"), f"{path}.overhead")
    spec["runtimeClassName"] = str(given.get("runtimeClassName") or "")
    body = {"metadata": {"name": name}, "spec": spec}
    requests, limits = _resources(given.get("resources"), f"{path}.resources")
    if requests or limits:
        # At this level a missing request is that of the containers, and only then the limit.
        inner = peak((each.kind, each.requests) for each in parse_pod(body).containers)
        implied = {key: f"{inner[key]}m" if key == CPU else inner[key] for key in (CPU, MEMORY) if key in inner}
        spec["resources"] = {"requests": limits | (implied if limits else {}) | requests, "limits": limits}
        asked, allowed = parse_amounts(spec["resources"]["requests"]), parse_amounts(limits)
        guaranteed = all(0 < allowed.get(key, 0) == asked.get(key) for key in (CPU, MEMORY))
        body["status"] = {"qosClass": "Guaranteed" if guaranteed else "Burstable"}
    return body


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
    requests, limits = (_quantities(resources.get(key), f"{path}.{key}") for key in ("requests", "limits"))
    for name in requests:
        if name in limits and parse_quantity(requests[name]) > parse_quantity(limits[name]):
            raise ParseError(f"{path} requests more {name} than its limit")
    return requests, limits


def _quantities(given: object, path: str) -> dict[str, object]:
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


def _refuse_misspelt(given: Mapping[Any, Any], fields: Sequence[str], path: str) -> None:
    """Other fields are ignored, and a misspelt one of these would silently change the answer."""
    spelling = {field.lower(): field for field in fields}
    for key in given:
        if key not in fields and (close := difflib.get_close_matches(str(key).strip().lower(), spelling, 1, 0.9)):
            raise ParseError(f"{path} has the key {quote(key)}; did you mean `{spelling[close[0]]}`?")
