"""What a kubelet's managers have to give at one moment."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nrt_operator.core.accounting.figures import Figures
from nrt_operator.core.admission.cpu_manager import FULL_CORES
from nrt_operator.core.admission.masks import mask_of, zones_in
from nrt_operator.core.admission.memory_manager import Bank, Memory
from nrt_operator.core.admission.pools import Pool, Siblings
from nrt_operator.core.admission.topology_manager import Hint
from nrt_operator.core.topology.portions import PORTIONS_PREFIX, Portion, zones_with_memory
from nrt_operator.core.topology.reading import Topology, held
from nrt_operator.core.values.names import CPU, MEMORY, POD_PORTIONS, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI


class State(NamedTuple):
    """The state of the CPU, device and memory managers. Amounts are whole CPUs, devices and bytes."""

    pools: tuple[Pool, ...]  # Devices, then CPUs: the order in which the kubelet asks its managers
    memory: Memory | None
    hint: Hint = Hint()  # Of the container being admitted

    @property
    def banks(self) -> tuple[Bank, ...]:
        return self.memory.banks if self.memory else ()

    def free(self) -> dict[str, tuple[int, ...]]:
        return {pool.resource: pool.free for pool in self.pools} | {bank.resource: bank.free for bank in self.banks}

    def only(self, resources: Collection[str]) -> "State":
        """Cuts it down to the resources that one pod asks for. Hugepages that no zone lists get an empty bank."""
        memory = None
        if self.memory and (wanted := list(filter(is_memory, resources))):
            by_name, nothing = {bank.resource: bank for bank in self.banks}, (0,) * len(self.memory.groups)
            banks = tuple(by_name.get(name) or Bank(name, nothing, nothing) for name in wanted)
            memory = Memory(banks, self.memory.groups)
        return State(tuple([pool for pool in self.pools if pool.resource in resources]), memory)

    def summary(self, limits: Mapping[str, int]) -> tuple[int, ...]:
        """Lists all that matters to requests within these limits, so states with equal summaries give one answer."""
        counts: list[int] = []
        for pool in self.pools:
            if limit := limits.get(pool.resource):
                counts += [count if count < limit else limit for count in pool.free]
                counts += pool.siblings
        if self.memory:
            for bank in self.memory.banks:
                if limit := limits.get(bank.resource):
                    counts += [size if size < limit else limit for size in bank.free + bank.allocatable]
            counts += self.memory.groups
        return tuple(counts)

    def settled(self) -> "State":
        """Returns it as the next pod finds it."""
        return State(tuple([pool.settled() for pool in self.pools]), self.memory and self.memory.settled())

    def with_free(self, free: Mapping[str, Sequence[int]]) -> "State":
        """Replaces the free counts of some resources."""
        pools = tuple(pool._replace(free=tuple(free.get(pool.resource, pool.free))) for pool in self.pools)
        banks = tuple(bank._replace(free=tuple(free.get(bank.resource, bank.free))) for bank in self.banks)
        return State(pools, self.memory and Memory(banks, self.memory.groups))

    def updated(self, part: "State") -> "State":
        """Takes over what became of a part that `only` cut out, as the next pod finds it."""
        pools = {pool.resource: pool.settled() for pool in part.pools}
        memory = self.with_free({bank.resource: bank.free for bank in part.banks}).memory
        if memory and part.memory:
            memory = memory._replace(groups=part.memory.groups)
        return State(tuple(pools.get(pool.resource, pool) for pool in self.pools), memory)

    def taken_since(self, before: "State", pod: str) -> Iterator[Portion]:
        """Lists what one pod's admission took. Call it before `settled`, which forgets what is an init container's."""
        free = before.free()
        for pool in self.pools:
            for place, had, has in zip(pool.places, free[pool.resource], pool.free, strict=True):
                if had > has:
                    yield Portion(pod, pool.resource, zones_in(place), had - has)
        for bank in self.banks:
            for group, taken in sorted(bank.taken):
                for_init = min(taken, bank.reusable_in(group))
                if for_init:
                    yield Portion(pod, bank.resource, zones_in(group), for_init, lasting=False)
                if taken > for_init:
                    yield Portion(pod, bank.resource, zones_in(group), taken - for_init)

    def released(self, leaving: Collection[Portion], staying: Iterable[Portion]) -> "State":
        """Gives the leaving portions back. A zone leaves its memory group with its last block."""
        pools = {pool.resource: pool for pool in self.pools}
        banks = {bank.resource: bank for bank in self.banks}
        for _, resource, zones, amount, _ in leaving:
            if resource in pools:
                pools[resource] = pools[resource].give_back(amount, mask_of(zones))
            elif resource in banks:
                banks[resource] = banks[resource].give_back(amount, mask_of(zones))
        if self.memory is None:
            return State(tuple(pools.values()), None)
        vacated = _memory_zones(leaving) - _memory_zones(staying)
        groups = tuple(0 if zone in vacated else group for zone, group in enumerate(self.memory.groups))
        return State(tuple(pools.values()), Memory(tuple(banks.values()), groups))

    def skip_ahead(self, earlier: "State", reserve: Mapping[str, int], most: int) -> tuple[int, "State"]:
        """Repeats the change from `earlier` to this state, as often as every count that falls stays above its reserve.

        Until then no comparison with a request can turn out otherwise, so further copies of a pod go the same way.
        """
        now, before = self.free(), earlier.free()
        if self.memory and earlier.memory and self.memory.groups != earlier.memory.groups:
            return 0, self
        if [pool.siblings for pool in self.pools] != [pool.siblings for pool in earlier.pools]:
            return 0, self
        steps = {name: [old - new for old, new in zip(before[name], now[name], strict=True)] for name in now}
        falling = (
            (name, free, step) for name in now for free, step in zip(now[name], steps[name], strict=True) if step
        )
        times = min([most, *((free - reserve.get(name, 0)) // step for name, free, step in falling)])
        if times <= 0:
            return 0, self
        left = {name: [free - times * step for free, step in zip(now[name], steps[name], strict=True)] for name in now}
        return times, self.with_free(left)


def read_state(topology: Topology, *, empty: bool = False) -> State:
    """Reads the state from a node's object. With `empty`, it is as it would be with no pod."""
    return State(read_pools(topology, empty=empty), _memory(topology, empty) if topology.pins(MEMORY) else None)


def read_pools(topology: Topology, *, empty: bool) -> tuple[Pool, ...]:
    pools = [_devices(name, topology, empty) for name in topology.resources if is_device(name)]
    if topology.pins(CPU):
        figures = [zone.figures(CPU) for zone in topology.zones]
        capacity = tuple(zone.capacity // MILLI for zone in figures)
        free = tuple(_free(zone, empty) // MILLI for zone in figures)
        pools.append(Pool(CPU, capacity, free, (0,) * len(figures), siblings=_siblings(topology, empty)))
    if topology.policy == "none":  # The managers then ignore zones.
        return tuple(pool.without_zones() for pool in pools)
    return tuple(pools)


def _siblings(topology: Topology, empty: bool) -> Siblings:
    reserved = [(zone.figures(CPU).capacity - zone.figures(CPU).allocatable) // MILLI for zone in topology.zones]
    zones = mask_of(zone for zone, cpus in enumerate(reserved) if cpus)
    if topology.reserved_siblings:
        total, free = topology.reserved_siblings
        return Siblings(zones, total, total, total) if empty else Siblings(zones, total, free, free)
    if topology.options_withheld or (topology.config and FULL_CORES in topology.config.cpu_options):
        most = sum(reserved) * ((topology.threads_per_core or 1) - 1)
        return Siblings(zones, most, 0, most)
    return Siblings()


def _devices(name: str, topology: Topology, empty: bool) -> Pool:
    figures = [zone.figures(name) for zone in topology.zones]
    offered = tuple(_free(zone, empty) for zone in figures)
    if name not in topology.devices:
        return Pool(name, tuple(zone.capacity for zone in figures), offered, (0,) * len(offered))
    groups = {mask_of(group.zones): group for group in topology.devices[name] if group.zones is not None}
    others = tuple(mask for mask in groups if mask.bit_count() != 1)
    places = (*(1 << zone for zone in range(len(figures))), *others)
    free = {mask: group.healthy if empty else group.free for mask, group in groups.items()}
    counts = [free.get(mask, 0) for mask in places]
    for zone, most in enumerate(offered):  # An estimate lowers a zone's figure without naming a device.
        shared = sum(free[mask] for mask in others if mask >> zone & 1)
        counts[zone] = max(0, min(counts[zone], most - shared))
    capacity = tuple(groups[mask].known if mask in groups else 0 for mask in places)
    return Pool(name, capacity, tuple(counts), (0,) * len(counts), others)


def _memory(topology: Topology, empty: bool) -> Memory:
    zones, banks = topology.zones, []
    for name in filter(is_memory, topology.resources):
        figures = [zone.figures(name) for zone in zones]
        free = tuple(_free(zone, empty) for zone in figures)
        banks.append(Bank(name, tuple(zone.allocatable for zone in figures), free))
    bits = {zone.name: 1 << index for index, zone in enumerate(zones)}
    in_use = _zones_in_use(topology)
    groups = tuple(
        sum(bits.get(name, 0) for name in set(zone.memory_group)) or bits[zone.name] * (index in in_use)
        for index, zone in enumerate(zones)
    )
    return Memory(tuple(banks), (0,) * len(zones) if empty else groups)


def _zones_in_use(topology: Topology) -> set[int]:
    """Gives the zones that have a block of memory. Where totals have drifted, one can lack memory and have none."""
    portions = topology.attributes.get(POD_PORTIONS, "")
    if portions.startswith(PORTIONS_PREFIX) and not topology.estimated:
        return zones_with_memory(portions)
    return {
        index
        for index, zone in enumerate(topology.zones)
        if any(held(figures) for name, figures in zone.resources.items() if is_memory(name))
    }


def _free(figures: Figures, empty: bool) -> int:
    return figures.allocatable if empty else figures.available


def _memory_zones(portions: Iterable[Portion]) -> set[int]:
    return {zone for portion in portions if is_memory(portion.resource) for zone in portion.zones}
