"""Which nodes have a pod of our agent."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class AgentPod(NamedTuple):
    namespace: str
    name: str
    node: str | None
    ready: bool


def parse_agent_pod(body: Mapping[str, Any]) -> AgentPod:
    conditions = (body.get("status") or {}).get("conditions") or ()
    return AgentPod(
        namespace=body["metadata"]["namespace"],
        name=body["metadata"]["name"],
        node=body["spec"].get("nodeName") or _intended_node(body["spec"]),
        ready=any(each["type"] == "Ready" and each["status"] == "True" for each in conditions),
    )


def _intended_node(spec: Mapping[str, Any]) -> str | None:
    """Until it is bound, a DaemonSet's pod names its node only in its affinity."""
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    terms = (affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get("nodeSelectorTerms") or ()
    fields = (field for term in terms for field in term.get("matchFields") or ())
    return next((field["values"][0] for field in fields if field["operator"] == "In"), None)
