"""The agent's kopf handlers. Each watch is limited to this node: see `ApiView`, which owns the caches in `memo`.

A handler only updates its cache. A change there triggers the reconciler, which gets no event data.
"""

from typing import Any

import kopf

from nrt_operator.core.values.names import API_VERSION, PLURAL
from nrt_operator.kube.kopf_runner import new_registry, relist_on_error

registry = new_registry()


@kopf.on.event("v1", "pods", registry=registry)
@relist_on_error
async def pod_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """A pod that ends frees what it held long before the kubelet's state files say so."""
    memo.pods.apply(event["type"], event["object"])


@kopf.on.event("v1", "nodes", registry=registry)
@relist_on_error
async def node_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """The Node owns the object, and its status is the only sign that a device plugin has died."""
    memo.nodes.apply(event["type"], event["object"])


@kopf.on.event(API_VERSION, PLURAL, registry=registry)
@relist_on_error
async def topology_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """Mostly the echo of our own write. Someone else's edit, or a deletion, is repaired."""
    memo.noderesourcetopologies.apply(event["type"], event["object"])
