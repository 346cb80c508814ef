"""Which nodes have a pod of our agent, and which are meant to."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.selection import Selection, parse_selection
from nrt_operator.core.values.names import AGENT_POD_SELECTOR
from nrt_operator.core.values.shape import conditions_of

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


def parse_agent_pool(daemon_set: Mapping[str, Any]) -> Selection:
    """Reads which nodes one of the agents' DaemonSets selects."""
    return parse_selection(daemon_set["spec"]["template"]["spec"])


def is_meant_for_agent(node: ClusterNode, pools: Iterable[Selection]) -> bool:
    """Whether one of the DaemonSets selects the node. Taints that tell of its condition pass, so they don't count."""
    taints = [taint for taint in node.taints if not taint.key.startswith("node.kubernetes.io/")]
    healthy = replace(node, taints=taints, cordoned=False, ready="True")
    return any(pool.obstacle(healthy) is None for pool in pools)


def is_agent(labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in _LABELS)


def is_ready(pod: Mapping[str, Any]) -> bool:
    return conditions_of(pod).get("Ready", {}).get("status") == "True"


def _intended_node(spec: Mapping[str, Any]) -> str | None:
    """Until it is bound, a DaemonSet's pod names its node only in its affinity."""
    fields = (field for term in parse_selection(spec).terms or () for field in term.fields)
    return next((field.values[0] for field in fields if field.operator == "In"), None)
