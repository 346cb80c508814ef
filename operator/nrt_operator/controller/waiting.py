"""Why pods wait, as their schedulers have written it into their status."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from prometheus_client import Gauge

from nrt_operator.core.values.names import PLUGIN_MESSAGES, REASON_PREFIX
from nrt_operator.core.values.shape import conditions_of
from nrt_operator.kube.watch_cache import WatchCache
from nrt_operator.service.health import Health

ZONE, VICTIMS = "zone", "victims"

# A complaint has a reason for each group of nodes. The first of these that it has is the pod's.
_REASONS = {
    ZONE: re.compile(f"cannot align|{REASON_PREFIX}(no aligned room|the kubelet |a kubelet restart)"),
    "turn": re.compile(f"{REASON_PREFIX}(the room is kept|it depends on pods)"),
    "cant_tell": re.compile(f"{REASON_PREFIX}can't tell"),
    "figures": re.compile(f"invalid node topology data|{REASON_PREFIX}"),
}


class Wait(NamedTuple):
    """Why one pod waits."""

    reason: str | None  # None if zones have nothing to do with it.
    on_plugin: bool


NO_WAIT = Wait(None, False)


def classify(complaint: str, *, nominated: bool) -> Wait:
    """`complaint` is the message of the pod's PodScheduled condition."""
    found = next((reason for reason, words in _REASONS.items() if words.search(complaint)), None)
    return Wait(VICTIMS if found and nominated else found, any(words in complaint for words in PLUGIN_MESSAGES))


class Queue:
    """The counts of waiting pods. It tells `on_plugin_change` whenever one begins or ceases to wait on the plugin."""

    def __init__(self, health: Health, on_plugin_change: Callable[[int], None]) -> None:
        self._on_plugin_change = on_plugin_change
        self._on_plugin = 0
        on_plugin = Gauge("nrt_controller_waiting_pods", "Pods that wait on the plugin.", registry=health.registry)
        on_plugin.set_function(lambda: self._on_plugin)
        self._gauge = Gauge("nrt_waiting_pods", "Pods that NUMA zones hold up.", ["reason"], registry=health.registry)
        for reason in (VICTIMS, *_REASONS):
            self._gauge.labels(reason)

    def note(self, old: Wait, new: Wait) -> None:
        if old.reason:
            self._gauge.labels(old.reason).dec()
        if new.reason:
            self._gauge.labels(new.reason).inc()
        if old.on_plugin != new.on_plugin:
            self._on_plugin += new.on_plugin - old.on_plugin
            self._on_plugin_change(self._on_plugin)


def watch_unbound_pods(queue: Queue, health: Health) -> WatchCache[Wait]:
    """Makes the one cache that a controller needs by default. A pod that is bound leaves it, as if it were deleted."""

    def on_change(old: Wait | None, new: Wait | None) -> None:
        health.started = True
        queue.note(old or NO_WAIT, new or NO_WAIT)

    return WatchCache("v1", "pods", "spec.nodeName=,status.phase=Pending", _parse_wait, on_change)


def _parse_wait(pod: Mapping[str, Any]) -> Wait:
    if pod["spec"].get("nodeName") or "deletionTimestamp" in pod["metadata"]:
        return NO_WAIT
    complaint = conditions_of(pod).get("PodScheduled", {}).get("message", "")
    return classify(complaint, nominated=bool((pod.get("status") or {}).get("nominatedNodeName")))
