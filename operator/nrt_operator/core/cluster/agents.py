"""Which nodes have a pod of our agent."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nrt_operator.core.cluster.selection import parse_selection
from nrt_operator.core.values.names import AGENT_POD_SELECTOR

_LABELS = tuple(label.split("=") for label in AGENT_POD_SELECTOR.split(","))


class AgentPod(NamedTuple):
    """A pod of the agent's DaemonSet."""

    namespace: str
    name: str
    node: str | None
    ready: bool


def parse_agent_pod(body: Mapping[str, Any]) -> AgentPod:
    metadata, spec = body["metadata"], body["spec"]
    return AgentPod(
        metadata["namespace"], metadata["name"], spec.get("nodeName") or _intended_node(spec), is_ready(body)
    )


def is_agent(labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in _LABELS)


def is_ready(pod: Mapping[str, Any]) -> bool:
    conditions = (pod.get("status") or {}).get("conditions") or ()
    return any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


def _intended_node(spec: Mapping[str, Any]) -> str | None:
    """Until it is bound, a DaemonSet's pod names its node only in its affinity."""
    fields = (field for term in parse_selection(spec).terms or () for field in term.fields)
    return next((field.values[0] for field in fields if field.operator == "In"), None)
