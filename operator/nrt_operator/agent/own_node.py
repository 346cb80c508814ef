"""What the agent takes from its Node object."""

import re
from collections.abc import Mapping
from typing import Any

from nrt_operator.core.accounting.snapshot import Node
from nrt_operator.core.values.errors import ApiError
from nrt_operator.core.values.names import CPU, is_device
from nrt_operator.core.values.quantity import MILLI, parse_amounts
from nrt_operator.kube.login import https_url

KUBELET_PORT = 10250


def parse_own_node(body: Mapping[str, Any], address: str | None = None) -> Node:
    """`address` replaces the one that the Node gives for its kubelet."""
    status = body.get("status") or {}
    addresses = sorted(status.get("addresses") or (), key=lambda entry: entry["type"] != "InternalIP")
    address = address or next((entry["address"] for entry in addresses), None)
    port = status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port") or KUBELET_PORT
    capacity, allocatable = parse_amounts(status.get("capacity")), parse_amounts(status.get("allocatable"))
    version = re.match(r"v?(\d{1,9})\.(\d{1,9})", status.get("nodeInfo", {}).get("kubeletVersion", ""))
    return Node(
        name=body["metadata"]["name"],
        uid=body["metadata"]["uid"],
        resources=frozenset(allocatable),
        kubelet_url=https_url(address, port) if address else None,
        device_capacity={name: count for name, count in capacity.items() if is_device(name)},
        exhausted_devices=frozenset(name for name, count in allocatable.items() if is_device(name) and not count),
        cpu_capacity=capacity.get(CPU, 0) // MILLI or None,
        kubelet_version=(int(version[1]), int(version[2])) if version else None,
    )


def missing_node(name: str) -> ApiError:
    return ApiError(f"there is no Node named {name}; wait for its kubelet to register, or check NODE_NAME", 404)
