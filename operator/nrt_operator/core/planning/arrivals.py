"""Whether several pods may be on their way to one node at once.

The kubelet admits them in any order, the figures may already show part of one, and any pod that ends meanwhile opens a
zone that was full. So replaying them proves nothing. Each must fit wherever the others land.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.admission.kubelet import admit
from nrt_operator.core.admission.refusals import RefusedError, UndecidedError
from nrt_operator.core.admission.state import has_unplaced_devices
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import Amounts, exclusive_requests, total
from nrt_operator.core.planning.victims import without_pods
from nrt_operator.core.topology.reading import Topology

MAX_CASES = 32


def pinned_total(pod: Pod, topology: Topology) -> dict[str, int]:
    """The most that the pod can take from the node's zones, which is when no container reuses another's."""
    amounts = total(exclusive_requests(pod, container) for container in pod.containers)
    return {name: amount for name, amount in amounts.items() if amount and topology.pins(name)}


def depends_on_free_room(pod: Pod, topology: Topology) -> bool:
    """Whether more room can get it refused: its first container then goes to a zone that suits a later one less."""
    pod_scope = topology.config and topology.config.scope_known and topology.config.topology_scope == "pod"
    return not pod_scope and sum(bool(exclusive_requests(pod, container)) for container in pod.containers) > 1


def fit_in_any_order(pods: Sequence[Pod], node: ClusterNode, topology: Topology) -> bool:
    """False unless it is proved, which it can be only for pods that stay in one zone with each container."""
    demands = [pinned_total(pod, topology) for pod in pods]
    if not all(_has_one_zone_each(name, node, topology) for name in total(demands)):
        return False
    judged: list[object] = []
    for position, pod in enumerate(pods):
        if pod.containers in judged and not pod.pod_level_resources:
            continue
        judged.append(pod.containers)
        others = demands[:position] + demands[position + 1 :]
        worst = _less(topology, [total(others)] * len(topology.zones))
        if depends_on_free_room(pod, topology):
            roomy = all(
                zone.figures(name).available >= size for zone in worst.zones for name, size in demands[position].items()
            )
            proved = roomy and _stays_in_one_zone(pod, node, worst)
        else:
            proved = _stays_in_one_zone(pod, node, worst) or _fits_wherever_they_land(pod, pods, others, node, topology)
        if not proved:
            return False
    return True


def fits_whoever_leaves(pod: Pod, leaving: Sequence[str], node: ClusterNode, topology: Topology) -> bool:
    """For a pod that fits now. `leaving` has the terminating pods, any of which may be gone when it arrives."""
    if not depends_on_free_room(pod, topology):
        return True
    choices = (names for size in range(len(leaving)) for names in combinations(leaving, size + 1))
    try:
        for names in (*islice(choices, MAX_CASES), leaving) if leaving else ():
            admit(pod, *without_pods(node, topology, names), 1)
    except (RefusedError, UndecidedError):
        return False
    return True


def _fits_wherever_they_land(
    pod: Pod, everyone: Sequence[Pod], others: Sequence[Amounts], node: ClusterNode, topology: Topology
) -> bool:
    if any(depends_on_free_room(other, topology) for other in everyone):  # Such a pod can land in several zones.
        return False
    cases = list(islice(_landings(others, len(topology.zones)), MAX_CASES + 1))
    return len(cases) <= MAX_CASES and all(_stays_in_one_zone(pod, node, _less(topology, case)) for case in cases)


def _landings(demands: Sequence[Amounts], zone_count: int) -> Iterator[list[Amounts]]:
    """Every way to put each demand in one zone, as what each zone loses. Equal demands are interchangeable."""
    alike = Counter(tuple(sorted(demand.items())) for demand in demands)
    spreads = [list(islice(_spreads(count, zone_count), MAX_CASES + 1)) for count in alike.values()]
    for counts in product(*spreads):
        yield [
            total(
                {name: size * spread[zone] for name, size in kind} for kind, spread in zip(alike, counts, strict=True)
            )
            for zone in range(zone_count)
        ]


def _spreads(count: int, zone_count: int) -> Iterator[tuple[int, ...]]:
    if zone_count == 1:
        yield (count,)
        return
    for first in range(count + 1):
        yield from ((first, *rest) for rest in _spreads(count - first, zone_count - 1))


def _less(topology: Topology, losses: Sequence[Amounts]) -> Topology:
    """What a zone can't give is taken from all the others too, since with no policy the managers spill over."""
    spilled = total(
        {name: max(0, size - zone.figures(name).available) for name, size in loss.items()}
        for zone, loss in zip(topology.zones, losses, strict=True)
    )
    if not (topology.config and topology.config.topology_policy == "none"):
        spilled = {}
    zones = []
    for zone, loss in zip(topology.zones, losses, strict=True):
        left = {
            name: figures._replace(available=max(0, figures.available - loss.get(name, 0) - spilled.get(name, 0)))
            for name, figures in zone.resources.items()
        }
        zones.append(replace(zone, resources=left))
    return replace(topology, zones=tuple(zones))


def _stays_in_one_zone(pod: Pod, node: ClusterNode, topology: Topology) -> bool:
    try:
        placements = admit(pod, node, topology, 1).placements
    except (RefusedError, UndecidedError):
        return False
    needs_no_hint = topology.config and topology.config.topology_policy == "none"
    return all(
        zones is not None and len(zones) <= 1 and (aligned or needs_no_hint) for _, _, zones, aligned in placements
    )


def _has_one_zone_each(resource: str, node: ClusterNode, topology: Topology) -> bool:
    groups = (group for group in topology.devices.get(resource, ()) if group.free)
    return not has_unplaced_devices(resource, node, topology) and all(len(group.zones or ()) == 1 for group in groups)
