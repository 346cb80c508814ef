"""What the kubelet's managers have to give, read from a node's object."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from nrt_operator.core.admission.masks import all_zones
from nrt_operator.core.admission.memory_manager import Bank, Memory
from nrt_operator.core.admission.pools import Pool, PoolNeed
from nrt_operator.core.admission.topology_manager import Hint
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.topology.reading import Topology, held
from nrt_operator.core.values.names import CPU, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI

_GUARDS_GROUPS_FROM = (1, 32)


class Stock(NamedTuple):
    """The state of the managers at one moment of an admission."""

    pools: tuple[Pool, ...]  # Devices, then CPUs: the order in which the kubelet asks its managers
    memory: Memory | None
    hint: Hint = Hint()  # Of the container being admitted

    def settled(self) -> "Stock":
        """As the next pod finds it."""
        return Stock(tuple([pool.settled() for pool in self.pools]), self.memory and self.memory.settled())

    def skip_ahead(self, earlier: "Stock", reserve: Mapping[str, int], most: int) -> tuple[int, "Stock"]:
        """Repeats the change from `earlier` to this stock, as often as every count that falls stays above its reserve.

        Until then no comparison with a request can turn out otherwise, so further copies of a pod go the same way.
        """
        now, before = self._free(), earlier._free()
        if self.memory and earlier.memory and self.memory.groups != earlier.memory.groups:
            return 0, self
        steps = {name: [old - new for old, new in zip(before[name], now[name], strict=True)] for name in now}
        falling = (
            (name, free, step) for name in now for free, step in zip(now[name], steps[name], strict=True) if step
        )
        times = min([most, *((free - reserve.get(name, 0)) // step for name, free, step in falling)])
        if times <= 0:
            return 0, self
        left = {
            name: tuple(free - times * step for free, step in zip(now[name], steps[name], strict=True)) for name in now
        }
        memory = self.memory and self.memory._replace(
            banks=tuple(bank._replace(free=left[bank.resource]) for bank in self.memory.banks)
        )
        return times, Stock(tuple(pool._replace(free=left[pool.resource]) for pool in self.pools), memory)

    def _free(self) -> dict[str, tuple[int, ...]]:
        banks = self.memory.banks if self.memory else ()
        return {pool.resource: pool.free for pool in self.pools} | {bank.resource: bank.free for bank in banks}


def has_unplaced_devices(resource: str, node: ClusterNode, topology: Topology) -> bool:
    """Whether the zones' counts don't add up to the node's, and the object doesn't say which devices cause that."""
    return (
        is_device(resource)
        and resource not in topology.devices
        and topology.total(resource).allocatable != node.allocatable.get(resource, 0)
    )


def possible_stocks(amounts: Mapping[str, Collection[int]], node: ClusterNode, topology: Topology) -> list[Stock]:
    """Of the resources in `amounts`, which has every size of request that will be made for each."""
    policy = topology.config and topology.config.topology_policy
    choices: list[list[Pool]] = []
    for name in sorted(amounts, key=lambda name: name == CPU):
        if is_memory(name):
            continue
        pool = _cpus(topology) if name == CPU else _devices(name, topology)
        if policy == "none":
            choices.append([Pool(name, (sum(pool.capacity),), (sum(pool.free),), (0,))])
        elif policy == "single-numa-node" or name == CPU:
            choices.append([pool])
        else:
            choices.append(list(_with_unseen_devices(pool, _unseen(pool, node, topology), amounts[name])))
    memory = _memory([name for name in amounts if is_memory(name)], node, topology)
    return [Stock(pools, memory) for pools in product(*choices)]


def _cpus(topology: Topology) -> Pool:
    figures = [zone.figures(CPU) for zone in topology.zones]
    capacity, free = (tuple(zone[field] // MILLI for zone in figures) for field in (0, 2))
    return Pool(CPU, capacity, free, (0,) * len(free))


def _devices(name: str, topology: Topology) -> Pool:
    figures = [zone.figures(name) for zone in topology.zones]
    if name not in topology.devices:
        free = tuple(zone.available for zone in figures)
        return Pool(name, tuple(zone.capacity for zone in figures), free, (0,) * len(free))
    groups = {
        sum(1 << zone for zone in group.zones): group for group in topology.devices[name] if group.zones is not None
    }
    others = tuple(mask for mask in groups if mask.bit_count() != 1)
    places = [groups.get(mask) for mask in (*(1 << zone for zone in range(len(figures))), *others)]
    counts = [group.free if group else 0 for group in places]
    for zone, offered in enumerate(figures):  # An estimate lowers a zone's figure without naming a device.
        shared = sum(groups[mask].free for mask in others if mask >> zone & 1)
        counts[zone] = max(0, min(counts[zone], offered.available - shared))
    return Pool(name, tuple(group.known if group else 0 for group in places), tuple(counts), (0,) * len(counts), others)


def _unseen(pool: Pool, node: ClusterNode, topology: Topology) -> int:
    """How many unhealthy devices there are whose zones the object doesn't give."""
    published = sum(group.known for group in topology.devices.get(pool.resource, ()) if group.zones is None)
    return max(published, node.capacity.get(pool.resource, 0) - sum(pool.capacity))


def _with_unseen_devices(pool: Pool, unseen: int, amounts: Collection[int]) -> Iterator[Pool]:
    """They can't be granted, but lower the fewest zones for a request. Gives a pool for each effect that they can have.

    At one end they are in no zone that matters, and at the other all in every zone.
    """
    yield pool
    if not unseen:
        return
    places = (*pool.other_places, all_zones(pool.zone_count))
    seen = {tuple(PoolNeed(pool, amount).width for amount in amounts)}
    for helping in range(1, min(unseen, max(amounts)) + 1):
        wider = Pool(pool.resource, (*pool.capacity, helping), (*pool.free, 0), (*pool.reusable, 0), places)
        if (widths := tuple(PoolNeed(wider, amount).width for amount in amounts)) not in seen:
            seen.add(widths)
            yield wider


def _memory(resources: Collection[str], node: ClusterNode, topology: Topology) -> Memory | None:
    if not resources:
        return None
    zones, banks = topology.zones, []
    for name in resources:
        figures = [zone.figures(name) for zone in zones]
        banks.append(Bank(name, tuple(zone.allocatable for zone in figures), tuple(zone.available for zone in figures)))
    bits = {zone.name: 1 << index for index, zone in enumerate(zones)}
    groups = tuple(
        sum(bits.get(name, 0) for name in set(zone.memory_group))
        or bits[zone.name] * any(held(figures) for name, figures in zone.resources.items() if is_memory(name))
        for zone in zones
    )
    return Memory(tuple(banks), groups, node.kubelet_version >= _GUARDS_GROUPS_FROM)
