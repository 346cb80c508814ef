"""Builds snapshots for tests of the core. By default: two zones of 8 CPUs and 100 bytes, and CPU 0 reserved."""

from collections import Counter

from nrt_operator.core.accounting.device_set import Device, DeviceSet
from nrt_operator.core.accounting.figures import account
from nrt_operator.core.accounting.pods import Container, Pod
from nrt_operator.core.accounting.snapshot import (
    Grant,
    KubeletConfig,
    Ledger,
    Ledgers,
    ListedPod,
    Machine,
    MemoryBlock,
    MemoryLedger,
    Node,
    NumaNode,
    Snapshot,
)
from nrt_operator.core.values.cpuset import parse_cpu_list

GPU = "example.com/gpu"


def machine(*cpu_lists, ids=None, memory=100):
    ids = ids or range(len(cpu_lists))
    return Machine(
        tuple(
            NumaNode(
                id_, parse_cpu_list(cpus), {"memory": memory}, {other: 10 if other == id_ else 20 for other in ids}
            )
            for id_, cpus in zip(ids, cpu_lists, strict=True)
        )
    )


def grant(cpus="", memory=None, gpus=None):
    """`memory` maps a node or a tuple of nodes to bytes, and `gpus` maps ids to nodes."""
    blocks = (
        MemoryBlock("memory", size, at if isinstance(at, tuple) else (at,)) for at, size in (memory or {}).items()
    )
    devices = (Device(GPU, id_, node) for id_, node in (gpus or {}).items())
    return Grant(parse_cpu_list(cpus), tuple(blocks), DeviceSet.of(devices))


def container(name="a", kind="app", cpus=1, memory=1, gpus=0, guaranteed=True):
    requests = {"cpu": int(1000 * cpus), "memory": memory} | ({GPU: gpus} if gpus else {})
    return Container(name, kind, requests, guaranteed)


def pod(name, *containers, **fields):
    return Pod("ns", name, fields.pop("uid", f"uid-{name}"), containers or (container(),), **fields)


def listed(name, **grants):
    return ListedPod(("ns", name), grants)


def ledgers(pods=None, reserved=None, balanced=True):
    """The three state files for grants by UID and container. Memory is on its first node unless `reserved` says."""
    pods = pods or {}

    def only(part):
        return {
            uid: {name: Grant(**{part: getattr(each, part)}) for name, each in grants.items() if getattr(each, part)}
            for uid, grants in pods.items()
        }

    if reserved is None:
        reserved = Counter()
        for block in (block for grants in pods.values() for each in grants.values() for block in each.memory):
            reserved[block.nodes[0]] += block.size
    totals = {(node, "memory"): reserved.get(node, 0) for node in (0, 1)}
    return Ledgers(
        Ledger(True, only("cpus")), MemoryLedger(True, only("memory"), totals, balanced), Ledger(True, only("devices"))
    )


def snapshot(**fields):
    defaults = {
        "node": Node("worker", "node-uid"),
        "machine": machine("0-7", "8-15"),
        "config": KubeletConfig("single-numa-node"),
        "allocatable": grant("1-15", {0: 100, 1: 100}, {"g0": 0, "g1": 0, "g2": 1, "g3": 1}),
    }
    return Snapshot(**defaults | fields)


def figures(state, resource, figure="available"):
    return [getattr(zone.resources[resource], figure) for zone in account(state).zones]
