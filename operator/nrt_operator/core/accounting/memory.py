"""Splits held memory among NUMA nodes the way the kubelet's memory manager does.

A block on several nodes fills them in ascending order and is released in ascending order too, so
the split depends on history. Only the state file has it. See updateMachineState and releaseMemory in
memorymanager/policy_static.go.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from nrt_operator.core.accounting.snapshot import MemoryBlock, MemoryLedger

Bytes = Mapping[tuple[int, str], int]  # By NUMA node and resource
_Where = TypeVar("_Where")


def held_memory(
    blocks: Iterable[MemoryBlock], allocatable: Bytes, ledger: MemoryLedger | None, *, totals_can_drift: bool
) -> Bytes:
    """Admission goes by the kubelet's totals, even where they have drifted from the sum of its blocks.

    They drift when a topology hint puts a block on one node of a group: a release then frees the wrong node.
    """
    live = _totals(blocks)
    if ledger is None:
        return _upper_bound(live, allocatable if totals_can_drift else {})
    recorded = _totals(block for pod in ledger.pods.values() for grant in pod.values() for block in grant.memory)
    held = Counter(ledger.reserved)
    # Memory that a container takes over from an init container is in both entries until the next write.
    releasable = _by_resource(held) - _by_resource(recorded & live)
    # What the next admission will purge, in any order. Wide blocks first is the order that frees least.
    for (nodes, resource), size in sorted((recorded - live).items(), key=lambda item: -len(item[0][0])):
        releasable[resource] -= _release(held, nodes, resource, min(size, releasable[resource]))
    # What was granted after the file was read
    for (nodes, resource), size in sorted((live - recorded).items()):
        room = (max(0, allocatable.get((node, resource), 0) - held[node, resource]) for node in nodes)
        for node, part in zip(nodes, split_in_order(size, room), strict=True):
            held[node, resource] += part
    if not (ledger.balanced or totals_can_drift):
        _drop_surplus(held, live)
    return held


def memory_groups(blocks: Iterable[MemoryBlock], ledger: MemoryLedger | None) -> Mapping[int, tuple[int, ...]]:
    """For each node that a block on several nodes touches, the nodes that its memory is given out with.

    The kubelet records them as `cells`: those of the node's latest block, until its last block is released. So a
    pod that came and went can leave a node in another group than the live blocks suggest, or on its own.
    """
    live = {block.nodes for block in blocks}
    spanning = {nodes for nodes in live if len(nodes) > 1}
    if ledger is None or ledger.cells is None:
        return {node: group for group in _groups(spanning) for node in group}
    recorded = {block.nodes for pod in ledger.pods.values() for grant in pod.values() for block in grant.memory}
    cells = {**ledger.cells, **{node: nodes for nodes in sorted(live - recorded) for node in nodes}}
    touched = {node for nodes in spanning for node in nodes}
    groups = {node: cells.get(node, (node,)) for nodes in live for node in nodes}
    return {node: group for node, group in groups.items() if len(group) > 1 or node in touched}


def split_in_order(size: int, limits: Iterable[int]) -> list[int]:
    """Each node's part of a block: all that its limit allows, until nothing is left."""
    parts = []
    for limit in limits:
        parts.append(min(size, limit))
        size -= parts[-1]
    return parts


def _totals(blocks: Iterable[MemoryBlock]) -> Counter[tuple[tuple[int, ...], str]]:
    totals: Counter[tuple[tuple[int, ...], str]] = Counter()
    for resource, size, nodes in blocks:
        if nodes:
            totals[nodes, resource] += size
    return totals


def _by_resource(sizes: Mapping[tuple[_Where, str], int]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for (_, resource), size in sizes.items():
        sums[resource] += size
    return sums


def _upper_bound(live: Mapping[tuple[tuple[int, ...], str], int], may_have_drifted: Bytes) -> Bytes:
    """Without the history, any node of a group may be the one that holds it all.

    Where totals drift, a node can go on holding memory of blocks that are long gone, and nothing bounds that. Only
    the lowest node can't, because every release of a block that touches it begins there.
    """
    held: Counter[tuple[int, str]] = Counter()
    for (nodes, resource), size in live.items():
        for node in nodes:
            held[node, resource] += size
    lowest = min((node for node, _ in may_have_drifted), default=None)
    return {**held, **{key: size for key, size in may_have_drifted.items() if key[0] != lowest}}


def _drop_surplus(held: Counter[tuple[int, str]], live: Mapping[tuple[tuple[int, ...], str], int]) -> None:
    """The totals and the entries are written one after the other. In between, a purged block would seem held again."""
    groups = _groups({nodes for nodes, _ in live} | {(node,) for node, _ in held})
    group_of = {node: group for group in groups for node in group}
    surplus: Counter[tuple[int, str]] = Counter()  # By a group's lowest node
    for (node, resource), size in held.items():
        surplus[group_of[node][0], resource] += size
    for (nodes, resource), size in live.items():
        surplus[group_of[nodes[0]][0], resource] -= size
    for node, resource in sorted(held):
        key = group_of[node][0], resource
        surplus[key] -= _release(held, [node], resource, max(0, surplus[key]))


def _groups(affinities: Iterable[Collection[int]]) -> set[tuple[int, ...]]:
    """Joins sets of nodes that overlap, which kubelets before 1.32 allowed."""
    group_of: dict[int, tuple[int, ...]] = {}
    for nodes in affinities:
        parts = {part[0]: part for part in (group_of.setdefault(node, (node,)) for node in nodes)}
        if len(parts) > 1:
            group = tuple(sorted(member for part in parts.values() for member in part))
            group_of.update(dict.fromkeys(group, group))
    return set(group_of.values())


def _release(held: Counter[tuple[int, str]], nodes: Sequence[int], resource: str, size: int) -> int:
    """Returns how much was there to release."""
    parts = split_in_order(size, (held[node, resource] for node in nodes))
    for node, part in zip(nodes, parts, strict=True):
        held[node, resource] -= part
    return sum(parts)
