"""Which pods wait on the scheduler's topology plugin."""

from collections.abc import Mapping
from typing import Any

_PLUGIN_MESSAGES = ("cannot align", "invalid node topology data")


def waits_on_topology(pod: Mapping[str, Any]) -> bool:
    if pod["spec"].get("nodeName") or "deletionTimestamp" in pod["metadata"]:
        return False
    return any(
        (condition.get("type"), condition.get("status")) == ("PodScheduled", "False")
        and any(message in condition.get("message", "") for message in _PLUGIN_MESSAGES)
        for condition in pod.get("status", {}).get("conditions") or ()
    )
