"""Splits held memory among NUMA nodes the way the kubelet's memory manager does.

A block on several nodes fills them in ascending order and is released in ascending order too, so
the split depends on history. Only the state file has it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from nrt_operator.core.accounting.snapshot import MemoryBlock, MemoryLedger

Bytes = Mapping[tuple[int, str], int]  # By NUMA node and resource


def held_memory(
    blocks: Iterable[MemoryBlock], allocatable: Bytes, ledger: MemoryLedger | None, *, totals_can_drift: bool
) -> Bytes:
    """Admission goes by the kubelet's totals, even where they have drifted from the sum of its blocks.

    They drift when a topology hint puts a block on one node of a group: a release then frees the wrong node.
    """
    live = _totals(blocks)
    if ledger is None:
        return _upper_bound(live)
    recorded = _totals(block for pod in ledger.pods.values() for grant in pod.values() for block in grant.memory)
    held = Counter(ledger.reserved)
    # Memory that a container takes over from an init container is in both entries until the next write.
    releasable = _by_resource(held) - _by_resource(recorded & live)
    # What the next admission will purge, in any order. Wide blocks first is the order that frees least.
    for (nodes, resource), size in sorted((recorded - live).items(), key=lambda each: -len(each[0][0])):
        releasable[resource] -= _release(held, nodes, resource, min(size, releasable[resource]))
    # What was granted after the file was read
    for (nodes, resource), size in sorted((live - recorded).items()):
        room = (max(0, allocatable.get((node, resource), 0) - held[node, resource]) for node in nodes)
        for node, part in zip(nodes, split_in_order(size, room), strict=True):
            held[node, resource] += part
    if not (ledger.balanced or totals_can_drift):
        _drop_surplus(held, live)
    return held


def memory_groups(blocks: Iterable[MemoryBlock]) -> Mapping[int, tuple[int, ...]]:
    """For each node that shares a block with others, all the nodes that it is tied to."""
    return {node: group for group in _groups({each.nodes for each in blocks if len(each.nodes) > 1}) for node in group}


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


def _by_resource(sizes: Mapping[tuple[Any, str], int]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for (_, resource), size in sizes.items():
        sums[resource] += size
    return sums


def _upper_bound(live: Mapping[tuple[tuple[int, ...], str], int]) -> Bytes:
    """Without the history, any node of a group may be the one that holds it all."""
    held: Counter[tuple[int, str]] = Counter()
    for (nodes, resource), size in live.items():
        for node in nodes:
            held[node, resource] += size
    return held


def _drop_surplus(held: Counter[tuple[int, str]], live: Mapping[tuple[tuple[int, ...], str], int]) -> None:
    """The totals and the entries are written one after the other. In between, a purged block would seem held again."""
    for group in _groups({nodes for nodes, _ in live} | {(node,) for node, _ in held}):
        for resource in {resource for _, resource in held}:
            wanted = sum(size for (nodes, name), size in live.items() if name == resource and nodes[0] in group)
            _release(held, group, resource, max(0, sum(held[node, resource] for node in group) - wanted))


def _groups(affinities: Iterable[Collection[int]]) -> set[tuple[int, ...]]:
    """Joins sets of nodes that overlap, which kubelets before 1.32 allowed."""
    group_of: dict[int, tuple[int, ...]] = {}
    for nodes in affinities:
        group = tuple(sorted({member for node in nodes for member in group_of.get(node, (node,))}))
        group_of.update(dict.fromkeys(group, group))
    return set(group_of.values())


def _release(held: Counter[tuple[int, str]], nodes: Sequence[int], resource: str, size: int) -> int:
    """Returns how much was there to release."""
    parts = split_in_order(size, (held[node, resource] for node in nodes))
    for node, part in zip(nodes, parts, strict=True):
        held[node, resource] -= part
    return sum(parts)
