"""The kopf handlers of an operator that watches the whole cluster. `ClusterState` owns the caches in `memo`."""

from typing import Any

import kopf

from nrt_operator.core.values.names import API_VERSION, PLURAL
from nrt_operator.kube.kopf_runner import new_registry, relist_on_error

registry = new_registry()


@kopf.on.event(API_VERSION, PLURAL, registry=registry)
@relist_on_error
async def topology_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """New figures, which may cover a pod that was on its way or make room for one that waits."""
    memo.noderesourcetopologies.apply(event["type"], event["object"])


@kopf.on.event("v1", "nodes", registry=registry)
@relist_on_error
async def node_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """A Node gives its kubelet's version, its devices' health, and how long it has been without an agent."""
    memo.nodes.apply(event["type"], event["object"])


@kopf.on.event("v1", "pods", registry=registry)
@relist_on_error
async def pod_changed(event: kopf.RawEvent, memo: kopf.Memo, **_: Any) -> None:
    """A bound pod counts against its node until the object covers it, whichever scheduler placed it."""
    memo.pods.apply(event["type"], event["object"])
