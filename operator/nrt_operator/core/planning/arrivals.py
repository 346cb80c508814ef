"""Whether several pods may be on their way to one node at once.

The kubelet admits them in any order, the figures may already show part of one, and any pod that ends meanwhile opens a
zone that was full. So replaying them proves nothing. Each must fit wherever the others land.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product

from nrt_operator.core.accounting.pods import exclusive_requests
from nrt_operator.core.admission.demands import overlooked_memory
from nrt_operator.core.admission.kubelet import Kubelet
from nrt_operator.core.cluster.requests import Amounts, CountedPod, exclusive_total, total
from nrt_operator.core.planning.model import NodeModel
from nrt_operator.core.values.quantity import scale_of

MAX_CASES = 32


def depends_on_free_room(pod: CountedPod, kubelet: Kubelet) -> bool:
    """Whether more room can get the pod refused: its first container may then go to a zone that a later one needs."""
    config = kubelet.config
    if config and config.scope_known and config.topology_scope == "pod":
        return bool(overlooked_memory([(part.kind, part.requests) for part in pod.pod.containers]))
    return sum(bool(exclusive_requests(pod.pod, container)) for container in pod.pod.containers) > 1


def fit_in_any_order(pods: Sequence[CountedPod], model: NodeModel) -> bool:
    """Whether the pods are proved to fit in whatever order they arrive. That takes containers that stay in one zone."""
    if (kubelet := model.kubelet) is None:
        return False
    demands = [_most_taken(pod, kubelet) for pod in pods]
    if not all(_has_one_zone_each(name, model, kubelet) for name in total(demands)):
        return False
    if model.may_endanger(pods):
        return False
    any_can_split = any(depends_on_free_room(pod, kubelet) for pod in pods)
    for position in {pod.shape: position for position, pod in enumerate(pods)}.values():
        pod, others = pods[position], demands[:position] + demands[position + 1 :]
        worst = model.with_less({name: [size] * kubelet.zone_count for name, size in total(others).items()})
        proved = _stays_in_one_zone(pod, worst, kubelet)
        if depends_on_free_room(pod, kubelet):
            proved = proved and _fits_every_zone(demands[position], worst)
        elif not proved and not any_can_split:
            proved = _fits_wherever_they_land(pod, others, model, kubelet)
        if not proved:
            return False
    return True


def fits_whoever_leaves(pod: CountedPod, leaving: Sequence[str], model: NodeModel) -> bool:
    """Whether a pod that fits now still does if any of the terminating pods have gone when it arrives."""
    if not (leaving and model.kubelet and depends_on_free_room(pod, model.kubelet)):
        return True
    unsure = model.topology and model.topology.portions_in_doubt
    if unsure or 2 ** len(leaving) > MAX_CASES:  # It then needs room wherever its first container goes.
        fits_anywhere = _fits_every_zone(_most_taken(pod, model.kubelet), model)
        return fits_anywhere and _stays_in_one_zone(pod, model, model.kubelet)
    choices = (names for size in range(len(leaving)) for names in combinations(leaving, size + 1))
    return all(model.without(names).admission(pod).answer == "yes" for names in choices)


def _most_taken(pod: CountedPod, kubelet: Kubelet) -> dict[str, int]:
    """Gives the whole CPUs, bytes and devices that the pod takes if no container reuses another's."""
    amounts = exclusive_total(pod.pod).items()
    return {name: size // scale_of(name) for name, size in amounts if size and kubelet.pins(name)}


def _fits_every_zone(demand: Amounts, model: NodeModel) -> bool:
    return all(min(model.available.get(name, [0])) >= size * scale_of(name) for name, size in demand.items())


def _fits_wherever_they_land(pod: CountedPod, others: Sequence[Amounts], model: NodeModel, kubelet: Kubelet) -> bool:
    if kubelet.policy == "none":  # Its CPUs and devices are in no one zone.
        return False
    cases = list(islice(_landings(others, kubelet.zone_count), MAX_CASES + 1))
    return len(cases) <= MAX_CASES and all(_stays_in_one_zone(pod, model.with_less(case), kubelet) for case in cases)


def _landings(demands: Sequence[Amounts], zone_count: int) -> Iterator[dict[str, list[int]]]:
    """Lists every way to put each demand in one zone, as what each zone loses. Equal demands are interchangeable."""
    alike = Counter(tuple(sorted(demand.items())) for demand in demands)
    spreads = [list(islice(_spreads(count, zone_count), MAX_CASES + 1)) for count in alike.values()]
    for counts in product(*spreads):
        losses = {name: [0] * zone_count for name in total(demands)}
        for demand, spread in zip(alike, counts, strict=True):
            for (name, size), zone in product(demand, range(zone_count)):
                losses[name][zone] += size * spread[zone]
        yield losses


def _spreads(count: int, zone_count: int) -> Iterator[tuple[int, ...]]:
    if zone_count == 1:
        yield (count,)
        return
    for first in range(count + 1):
        yield from ((first, *rest) for rest in _spreads(count - first, zone_count - 1))


def _stays_in_one_zone(pod: CountedPod, model: NodeModel, kubelet: Kubelet) -> bool:
    fit = model.admission(pod)
    needs_no_hint = kubelet.policy == "none"
    return fit.answer == "yes" and all(
        zones is not None and len(zones) <= 1 and (aligned or needs_no_hint) for _, _, zones, aligned in fit.placements
    )


def _has_one_zone_each(resource: str, model: NodeModel, kubelet: Kubelet) -> bool:
    pools = (pool for state in model.states for pool in state.pools if pool.resource == resource)
    return not kubelet.has_unplaced(resource) and not any(any(pool.free[pool.zone_count :]) for pool in pools)
