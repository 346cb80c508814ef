"""The controller's kopf handler, unless it watches the whole cluster. Its cache has the pods with no node yet."""

from typing import Any

import kopf

from nrt_operator.kube.kopf_runner import new_registry, relist_on_error

registry = new_registry()


@kopf.on.event("v1", "pods", registry=registry)
@relist_on_error
async def unbound_pod_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """A pod that the topology plugin has rejected starts the wake-ups, and the last one to be placed ends them."""
    memo.pods.apply(event["type"], event["object"])
