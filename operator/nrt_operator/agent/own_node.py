"""What the agent takes from its Node object."""

from collections.abc import Mapping
from typing import Any

from nrt_operator.core.accounting.snapshot import Node
from nrt_operator.core.values.errors import ApiError
from nrt_operator.kube.login import https_url

KUBELET_PORT = 10250


def parse_node(body: Mapping[str, Any], address: str | None = None) -> Node:
    """`address` replaces the one that the Node gives for its kubelet."""
    status = body.get("status") or {}
    addresses = sorted(status.get("addresses") or (), key=lambda each: each["type"] != "InternalIP")
    address = address or next((each["address"] for each in addresses), None)
    port = status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port") or KUBELET_PORT
    allocatable = status.get("allocatable") or {}
    return Node(
        name=body["metadata"]["name"],
        uid=body["metadata"]["uid"],
        resources=frozenset(allocatable),
        kubelet_url=https_url(address, port) if address else None,
    )


def missing_node(name: str) -> ApiError:
    return ApiError(f"there is no Node named {name}; wait for its kubelet to register, or check NODE_NAME", 404)
