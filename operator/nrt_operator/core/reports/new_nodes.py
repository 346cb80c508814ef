"""Nodes that aren't there yet: empty copies of one that is, and how many of them a workload needs."""

from dataclasses import replace
from typing import NamedTuple

from nrt_operator.core.cluster.nodes import HOSTNAME, INSTANCE_TYPE, ClusterNode
from nrt_operator.core.cluster.selection import Selection
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.planning.sets import Models, PodSet, place
from nrt_operator.core.values.names import is_memory

MAX_NEW_NODES = 5_000
POOLS_NAMED = 3
POOLS_TRIED = 20

_POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
    INSTANCE_TYPE,
)
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")


class NewNodes(NamedTuple):
    """How many more empty nodes of one pool would be enough."""

    nodes: int
    like: str  # A node of the pool
    pool: str | None  # Its label, as `key=value`. None if it has none that is known to name a pool.


def empty_copy(model: NodeModel, number: int) -> NodeModel:
    """A new node like this one, with only its DaemonSet and static pods."""
    empty = model.emptied()
    empty = replace(empty, node=_renamed(empty.node, number))
    for pod in model.node.live_pods:
        if pod.tied_to_node:
            empty = empty.with_admitted(pod) or empty
    return empty


def count_new_nodes(models: Models, pods: PodSet, placed: int, selection: Selection) -> list[NewNodes]:
    """Counts the new nodes that the rest of the set needs, in each pool that it may use. The fewest come first."""
    pools: dict[object, NodeModel] = {}
    for model in () if pods.per_node else models.values():
        sizes = frozenset(item for item in model.node.allocatable.items() if not is_memory(item[0]))
        pool = _pool(model.node) or (sizes, model.kubelet)
        if pool not in pools and len(pools) < POOLS_TRIED and not selection.obstacle(_renamed(model.node, 1)):
            pools[pool] = model
    counts = ((_count(models, pods, placed, like), like) for like in pools.values())
    return sorted(NewNodes(nodes, like.name, _pool(like.node)) for nodes, like in counts if nodes)[:POOLS_NAMED]


def _count(models: Models, pods: PodSet, placed: int, like: NodeModel) -> int:
    """How many copies of the node take the rest of the set, or 0 if none would."""
    if not pods.rollout.old:
        copies = pods.fit(empty_copy(like, 1), pods.count - placed).copies
        return copies and -(-(pods.count - placed) // copies)
    grown = dict(models)  # In a rollout, the old pods make room for most of the new ones.
    for number in range(1, MAX_NEW_NODES + 1):
        new = empty_copy(like, number)
        grown[new.name] = new
        if not (spots := place(grown, pods, [new.name], placed).spots):
            break
        if (placed := placed + len(spots)) == pods.count:
            return number
    return 0


def _renamed(node: ClusterNode, number: int) -> ClusterNode:
    """The Node under a new name, and without the signs of its present health."""
    name = f"new-{number}.like.{node.name}"
    taints = [taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS)]
    return replace(node, name=name, labels={**node.labels, HOSTNAME: name}, taints=taints, cordoned=False, ready="True")


def _pool(node: ClusterNode) -> str | None:
    return next((f"{key}={node.labels[key]}" for key in _POOL_LABELS if key in node.labels), None)
