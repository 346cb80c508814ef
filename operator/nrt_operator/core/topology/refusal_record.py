"""The record of what a node's zones had free when its kubelet refused a pod. The agent keeps it in an Event."""

import json
from collections.abc import Mapping
from typing import Any

from nrt_operator.core.values import shape
from nrt_operator.core.values.quantity import parse_amount

REASON = "ZonesAtRefusal"  # The chart's admission policy has it too.
ANNOTATION = "nrt-operator/available"

RefusalRecord = Mapping[str, Mapping[str, int]]  # By resource, and then by zone


def event_name(pod_uid: str) -> str:
    return f"refused-{pod_uid}"


def encode_record(quantities: Mapping[str, Mapping[str, str]]) -> str:
    return json.dumps(quantities, separators=(",", ":"))


def read_record(event: Mapping[str, Any]) -> RefusalRecord:
    text = event["metadata"]["annotations"][ANNOTATION]
    return {
        resource: {shape.text(zone): parse_amount(resource, value) for zone, value in shape.mapping(zones).items()}
        for resource, zones in shape.mapping(shape.decode_json(text)).items()
    }
