"""Encodes which zone each exclusive container is in, for the scheduler's NUMA-aware preemption."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, pairwise
from typing import NamedTuple

from xxhash import xxh64_intdigest

from nrt_operator.core.accounting.holdings import Holding
from nrt_operator.core.accounting.pod_cache import PodCaches
from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import NOTHING, POD_LEVEL, Grant, Grants, Machine
from nrt_operator.core.topology.fingerprint import exclusive_containers
from nrt_operator.core.values.grouping import group_by

ContainerName = tuple[str, str, str]  # Namespace, pod and container

_LEB89 = [symbol for symbol in map(chr, range(0x21, 0x7F)) if symbol not in '"&<>\\']


class EncodedPlacement(NamedTuple):
    """The values of the object's placement attribute and of its zones'."""

    metadata: str
    vectors: Mapping[int, str]  # By zone. The busiest has none: it holds every container that is in no vector.


def locate_containers(
    pods: Iterable[Pod],
    holdings: Iterable[Holding],
    machine: Machine,
    zone_resources: Collection[str],
    caches: PodCaches,
) -> dict[ContainerName, int]:
    """The scheduler checks the number of containers, so those that hold nothing are put in zone 0."""
    held = {holding.pod.uid: holding.grants for holding in holdings if holding.pod}
    calls = ((pod.uid, (pod, held.get(pod.uid, {}), machine, zone_resources)) for pod in pods)
    return dict(chain.from_iterable(caches.map(_locate, calls)))


def encode_placement(containers: Mapping[ContainerName, int], zone_count: int) -> EncodedPlacement:
    keyed = sorted((xxh64_intdigest("\0".join(name).encode()), zone) for name, zone in containers.items())
    indexes = group_by(range(len(keyed)), lambda index: keyed[index][1])
    busiest = min(indexes, key=lambda zone: (-len(indexes[zone]), zone), default=0)
    return EncodedPlacement(
        f"npv0v001::ve=leb89::cc={len(keyed)}::nn={zone_count}::bn={busiest}",
        {
            zone: "".join(leb89(later - earlier) for earlier, later in pairwise([0, *members]))
            for zone, members in indexes.items()
            if zone != busiest
        },
    )


def leb89(value: int) -> str:
    if value < 64:
        return _LEB89[value]
    quotient, last = divmod(value - 64, 64)
    symbols = _LEB89[last]
    while True:
        quotient, digit = divmod(quotient, 25)
        symbols = _LEB89[64 + digit] + symbols
        if not quotient:
            return symbols


def _locate(
    pod: Pod, grants: Grants, machine: Machine, zone_resources: Collection[str]
) -> list[tuple[ContainerName, int]]:
    located = []
    for container in exclusive_containers(pod, zone_resources):
        grant = grants.get(container.name, NOTHING)
        zone = _zone_of(grants.get(POD_LEVEL, NOTHING) if grant == NOTHING else grant, machine)
        located.append(((pod.namespace, pod.name, container.name), zone))
    return located


def _zone_of(grant: Grant, machine: Machine) -> int:
    nodes: Iterable[int | None]
    if grant.cpus:
        nodes = [machine.node_of_cpu.get(min(grant.cpus))]
    elif grant.memory:
        nodes = grant.memory[0].nodes
    else:
        nodes = (part.node for part in grant.devices.parts)
    return min((machine.zone_of_node[node] for node in nodes if node in machine.zone_of_node), default=0)
