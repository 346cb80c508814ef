"""Where a pod in the cluster came from: its workload, and what it asked of its scheduler."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_SCHEDULING_FIELDS = ("schedulerName", "nodeSelector", "affinity", "tolerations")


class Origin(NamedTuple):
    """What a new pod like this one would bring to a scheduler."""

    spec: Mapping[str, Any]  # The fields that choose its scheduler and its node
    workload: str | None  # Such as `Deployment default/web`. None if it has no controller.


def parse_origin(body: Mapping[str, Any]) -> Origin:
    metadata, spec = body["metadata"], body["spec"]
    # A Binding leaves no trace in managedFields, so a nodeName that is listed there came with the pod.
    written = ((entry.get("fieldsV1") or {}).get("f:spec") or {} for entry in metadata.get("managedFields") or ())
    named = ("nodeName",) if any("f:nodeName" in fields for fields in written) else ()
    return Origin({key: spec[key] for key in (*_SCHEDULING_FIELDS, *named) if key in spec}, _workload(metadata))


def _workload(metadata: Mapping[str, Any]) -> str | None:
    owner = next((each for each in metadata.get("ownerReferences") or () if each.get("controller")), None)
    if owner is None:
        return None
    revision = (metadata.get("labels") or {}).get("pod-template-hash")
    if owner["kind"] == "ReplicaSet" and revision:
        return f"Deployment {metadata['namespace']}/{owner['name'].removesuffix(f'-{revision}')}"
    return f"{owner['kind']} {metadata['namespace']}/{owner['name']}"
