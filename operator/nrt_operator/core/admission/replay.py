"""One pod's admission under one set of rules, container by container.

Follows Admit in pkg/kubelet/cm/topologymanager/scope_container.go and scope_pod.go. Where the kubelet has a choice that
the API doesn't show, every outcome is followed, and there is an answer only if they all agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.demands import Demand, as_one, find_demands
from nrt_operator.core.admission.fit import Placement, Shortage
from nrt_operator.core.admission.kubelet import Kubelet, Plugin
from nrt_operator.core.admission.masks import Mask, zones_in
from nrt_operator.core.admission.memory_manager import MemoryNeed
from nrt_operator.core.admission.pools import Pool, PoolNeed
from nrt_operator.core.admission.refusals import NOT_ALLOCATED, PARTIAL_CORE, RefusedError, UndecidedError
from nrt_operator.core.admission.rules import FULL_CORES, Rules
from nrt_operator.core.admission.state import State
from nrt_operator.core.admission.topology_manager import Hint, Need, align
from nrt_operator.core.cluster.requests import Amounts, total
from nrt_operator.core.values.names import CPU, is_memory
from nrt_operator.core.values.quantity import MILLI

MAX_OUTCOMES = 256

# Each manager lists every set of zones: IterateBitMasks in topologymanager/bitmask. Kubelet 1.34 was seen to do so
# without end on 34 zones.
_MOST_ZONES_LISTED_IN_TIME = 22
_ZONES_NEVER_LISTED = 32
_LAST_SEEN_TO_HANG = (1, 34)


class Replay:
    """The admission of one pod, which can be run again on what it left to admit copies."""

    def __init__(self, pod: Pod, rules: Rules, kubelet: Kubelet) -> None:
        self._rules, self._kubelet = rules, kubelet
        self.demands = find_demands(pod, rules, kubelet)
        self.whole = as_one(self.demands)
        self._cpu_sizes = [demand.amounts[CPU] for demand in self.demands if CPU in demand.amounts]
        self._unplaced = list(filter(kubelet.has_unplaced, self.whole))
        for name in self._unplaced:
            if rules.policy != SINGLE_NUMA_NODE or sum(name in demand.amounts for demand in self.demands) > 1:
                raise UndecidedError(f"some {name} devices are in several zones or in none")
        if rules.policy != "none" and kubelet.zone_count > _MOST_ZONES_LISTED_IN_TIME:
            self._require_an_end()

    @property
    def repeatable(self) -> bool:
        """Whether what it leaves is known."""
        return not self._unplaced

    def reserve(self) -> dict[str, int]:
        """Gives amounts that are enough for every check in one admission."""
        amounts = total(demand.amounts for demand in self.demands)
        if self._rules.full_cores and CPU in amounts:
            amounts[CPU] += self._kubelet.reserved_cpus * (self._kubelet.threads_per_core or 1)
        return amounts

    def starts(self, states: Iterable[State]) -> Iterator[State]:
        """Cuts the states down to the pod's resources, with each effect that unseen devices can have."""
        resources = total(demand.amounts for demand in self.demands)
        for state in states:
            own = state.only(resources)
            yield from (State(pools, own.memory) for pools in product(*map(self._variants, own.pools)))

    def as_published(self, state: State) -> State:
        """Takes out the unseen devices that `starts` put in."""
        known = {pool.resource: pool for pool in self._kubelet.empty_pools}
        pools = (
            known[pool.resource]._replace(free=pool.free[: len(known[pool.resource].free)]) for pool in state.pools
        )
        return State(tuple(pools), state.memory)

    def _variants(self, pool: Pool) -> Iterable[Pool]:
        plugin = self._kubelet.plugins.get(pool.resource)
        if not (plugin and plugin.unseen) or self._rules.policy in ("none", SINGLE_NUMA_NODE):
            return [pool]
        requests = (self.whole, *(demand.amounts for demand in self.demands))
        return pool.with_unseen_devices(
            plugin.unseen, {each[pool.resource] for each in requests if pool.resource in each}
        )

    def run(self, states: Iterable[State]) -> tuple[Iterable[State], list[Placement]]:
        """Admits the pod in each state, and returns the states left and the zones that each container gets.

        Raises RefusedError or UndecidedError. The states left are worked out lazily, as there can be too many.
        """
        placements = []
        for position, demand in enumerate(self.demands):
            steps, refusals = [], []
            for state in distinct(states):
                try:
                    state = self._align(state, position)
                    steps.append((state, self._check(state, demand)))
                except RefusedError as refusal:
                    refusals.append(refusal)
            if not steps:
                raise _agreed(refusals)
            if refusals and not position:
                raise UndecidedError("it depends on the zones of unhealthy devices, or on what earlier pods are given")
            if refusals:
                name = demand.container.name
                raise UndecidedError(f"it depends on the CPUs or devices that are picked before container {name}")
            choices = {(self._span(state, demand) | memory_mask, state.hint.preferred) for state, memory_mask in steps}
            zones = zones_in(min(choices)[0]) if len(choices) == 1 else None
            aligned = all(preferred for _, preferred in choices)
            placements.append(Placement(demand.container.name, tuple(demand.amounts), zones, aligned))
            states = self._grant(steps, position)
        return states, placements

    def _require_an_end(self) -> None:
        kubelet = self._kubelet
        with_cpus = sum(map(bool, kubelet.zone_cpus))
        listed = max((with_cpus if name == CPU else kubelet.zone_count for name in self.whole), default=0)
        cause = f"it tries every set of the node's {listed} zones"
        if listed >= _ZONES_NEVER_LISTED and kubelet.version <= _LAST_SEEN_TO_HANG:
            raise RefusedError(None, f"the kubelet would never finish admitting it, because {cause}")
        if listed > _MOST_ZONES_LISTED_IN_TIME:
            raise UndecidedError(f"the kubelet may never finish admitting it, if {cause}")

    def _align(self, state: State, position: int) -> State:
        rules = self._rules
        if rules.policy == "none" or (rules.pod_scope and position > 0):
            return state
        demands = self.demands if rules.pod_scope else [self.demands[position]]
        amounts = self.whole if rules.pod_scope else demands[0].amounts
        needs: list[Need] = [PoolNeed(pool, amounts[pool.resource]) for pool in state.pools if pool.resource in amounts]
        memory = _memory_need(state, amounts)
        if memory and memory.satisfiable and not any(demand.container.fractional_bytes for demand in demands):
            needs.append(memory)
        who = "the pod" if rules.pod_scope else f"container {demands[0].container.name}"
        hint = align(rules.policy, needs, self._kubelet.zone_count, who, rules.layout)
        return State(state.pools, state.memory, hint)

    def _check(self, state: State, demand: Demand) -> Mask:
        """Goes through the managers in the kubelet's order, and returns the zones of the memory."""
        amounts, who = demand.amounts, f"container {demand.container.name}"
        for pool in state.pools:
            if pool.resource not in amounts:
                continue
            if (plugin := self._kubelet.plugins.get(pool.resource)) and not plugin.working:
                require_healthy_device(pool.resource, plugin, who, certain=bool(amounts[pool.resource]))
            if pool.resource == CPU and self._rules.full_cores:
                self._require_whole_cores(pool, amounts[CPU], who)
            pool.require(amounts[pool.resource], who)
        if not (memory := _memory_need(state, amounts)):
            return 0
        if demand.container.fractional_bytes:  # getRequestedResources in memorymanager/policy_static.go
            message = f"{who} asks for no whole number of bytes, which the memory manager refuses; write it in Mi"
            raise RefusedError(NOT_ALLOCATED, message)
        return memory.place(state.hint, who, self._kubelet.version)

    def _require_whole_cores(self, pool: Pool, cpus: int, who: str) -> None:
        """Allocate in cpumanager/policy_static.go."""
        threads = self._kubelet.threads_per_core
        if threads is None:
            raise UndecidedError(f"the kubelet has {FULL_CORES}, and the object doesn't give the threads per core")
        if cpus % threads:
            message = f"{FULL_CORES} grants whole cores of {threads} CPUs, and {who} asks for {cpus}"
            raise RefusedError(PARTIAL_CORE, message)
        # The kubelet counts neither what an init container has nor the other threads of a reserved CPU.
        free = sum(pool.free)
        if cpus > free:
            shortage = Shortage(CPU, (), cpus * MILLI, (free - free % threads) * MILLI)
            raise RefusedError(PARTIAL_CORE, f"{FULL_CORES} finds too few free whole cores for {who}", [shortage])
        if cpus - threads >= free - self._kubelet.reserved_cpus * (threads - 1):
            raise UndecidedError("it needs the last free CPUs, which may share their cores with reserved ones")

    def _span(self, state: State, demand: Demand) -> Mask:
        mask = state.hint.mask or 0
        return self._rules.layout.whole_sockets(mask) if CPU in demand.amounts else mask

    def _grant(self, steps: Sequence[tuple[State, Mask]], position: int) -> Iterator[State]:
        container, amounts = self.demands[position]
        for state, memory_mask in steps:
            memory = state.memory
            if memory and memory_mask:
                memory = memory.take(amounts, memory_mask, container.kind == "init")
            for pools in self._take(state.pools, position, state.hint.mask):
                yield State(pools, memory, state.hint if self._rules.pod_scope else Hint())

    def _take(self, pools: Sequence[Pool], position: int, mask: Mask | None) -> Iterator[tuple[Pool, ...]]:
        if not pools:
            yield ()
            return
        pool, (container, amounts) = pools[0], self.demands[position]
        amount, within, slack = amounts.get(pool.resource, 0), mask, None
        if pool.resource == CPU:
            within = mask and self._rules.layout.whole_sockets(mask)
            slack = self._cpus_not_reused(pool, position, within) if any(pool.reusable) else 0
        for left in pool.take(
            amount, within, reuse_first=slack is not None, for_init=container.kind == "init", slack=slack or 0
        ):
            for others in self._take(pools[1:], position, mask):
                yield left, *others

    def _cpus_not_reused(self, pool: Pool, position: int, mask: Mask | None) -> int | None:
        """The most free CPUs that a container may get in place of an init container's. None for any number.

        Reusable CPUs have no priority. But takeByTopologyNUMAPacked in cpumanager/cpu_assignment.go goes through a
        zone's whole cores in one order, and through its single threads in another. So two requests differ only in the
        threads that make no whole core.
        """
        threads, sizes = self._kubelet.threads_per_core, self._cpu_sizes
        if not self._rules.packs_cpus or (mask is not None and mask.bit_count() > 1):
            return None
        if len(set(sizes)) == 1:
            return 0
        if threads is None or (mask is None and self._kubelet.zone_count > 1):
            return None
        if not any(size % threads for size in sizes):
            return 0
        earlier = (demand for demand in self.demands[:position] if demand.container.kind != "init")
        if threads != 2 or any(demand.amounts.get(CPU, 0) % 2 for demand in earlier):
            return threads - 1
        smaller, larger = sorted((self.demands[position].amounts.get(CPU, 0), sum(pool.reusable)))
        return int(smaller % 2 == 1 and larger % 2 == 0)


def require_healthy_device(resource: str, plugin: Plugin, who: str, *, certain: bool = False) -> None:
    """Refuses a resource with no healthy device: devicesToAllocate in devicemanager/manager.go ignores the amount.

    A few minutes after a plugin has gone the manager forgets the resource, while the Node goes on naming it.
    """
    if certain or plugin.registered:
        raise RefusedError(NOT_ALLOCATED, f"{who} names {resource}, and the node has no healthy device of it")
    raise UndecidedError(f"{who} names {resource}, which the kubelet refuses while it waits for that device plugin")


def distinct(states: Iterable[State]) -> list[State]:
    found = list(islice(states, 16 * MAX_OUTCOMES))
    different = list(dict.fromkeys(found)) if len(found) > 1 else found
    if len(found) == 16 * MAX_OUTCOMES or len(different) > MAX_OUTCOMES:
        raise UndecidedError("an earlier container's CPUs or devices can be spread over the zones in too many ways")
    return different


def _agreed(refusals: Sequence[RefusedError]) -> RefusedError:
    first = refusals[0]
    if all(refusal.reason == first.reason for refusal in refusals):
        return first
    return RefusedError(None, str(first), first.shortages)


def _memory_need(state: State, amounts: Amounts) -> MemoryNeed | None:
    sizes = {name: size for name, size in amounts.items() if is_memory(name)}
    return MemoryNeed(state.memory, sizes) if state.memory and sizes else None
