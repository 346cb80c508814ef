"""One pod's admission under one set of rules, container by container.

Follows Admit in pkg/kubelet/cm/topologymanager/scope_container.go and scope_pod.go. Where the kubelet has a choice that
the API doesn't show, every outcome is followed, and there is an answer only if they all agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.admission.budget import Budget
from nrt_operator.core.admission.cpu_manager import find_packing, require_whole_cores, split_by_zone, take_cpus
from nrt_operator.core.admission.demands import Demand, as_one, find_demands
from nrt_operator.core.admission.fit import Placement
from nrt_operator.core.admission.kubelet import Kubelet, Plugin
from nrt_operator.core.admission.masks import MAX_COMBINED_ZONES, Mask, zones_in
from nrt_operator.core.admission.memory_manager import MemoryNeed
from nrt_operator.core.admission.pools import Counts, Pool, PoolNeed
from nrt_operator.core.admission.refusals import NOT_ALLOCATED, RefusedError, UndecidedError
from nrt_operator.core.admission.rules import Rules
from nrt_operator.core.admission.state import State
from nrt_operator.core.admission.topology_manager import Hint, Need, align
from nrt_operator.core.cluster.requests import Amounts, total
from nrt_operator.core.values.names import CPU, is_memory

# Each manager lists every set of zones: IterateBitMasks in topologymanager/bitmask. Kubelet 1.34 was seen to do so
# without end on 34 zones.
_MOST_ZONES_LISTED_IN_TIME = 22
_ZONES_NEVER_LISTED = 32
_LAST_SEEN_TO_HANG = (1, 34)

_Step = tuple[State, Mask]  # A state with a container's hint, and the zones of that container's memory


class Replay:
    """The admission of one pod, which can be run again on what it left to admit copies."""

    def __init__(self, pod: Pod, rules: Rules, kubelet: Kubelet) -> None:
        self._rules, self._kubelet = rules, kubelet
        self.demands = find_demands(pod, rules, kubelet)
        self.whole = as_one(self.demands)
        self._cpu_sizes = [demand.amounts[CPU] for demand in self.demands if CPU in demand.amounts]
        self._totals = total(demand.amounts for demand in self.demands)
        self._packing = None
        if rules.packs_cpus and rules.policy in ("restricted", "best-effort") and self._cpu_sizes:
            self._packing = find_packing(kubelet.zone_cpus, kubelet.sockets, kubelet.threads_per_core)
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

    @property
    def compares_zones(self) -> bool:
        """Whether a container's CPUs can depend on which zone has fewer free, however many that is."""
        return self._packing is not None

    def reserve(self) -> dict[str, int]:
        """Gives amounts that are enough for every check in one admission."""
        siblings = sum(pool.siblings.total for pool in self._kubelet.empty_pools)
        return {name: amount + siblings * (name == CPU) for name, amount in self._totals.items()}

    def starts(self, states: Iterable[State]) -> Iterator[State]:
        """Cuts the states down to the pod's resources, with each effect that unseen devices can have."""
        for state in states:
            own = state.only(self._totals)
            yield from (State(pools, own.memory) for pools in product(*map(self._variants, own.pools)))

    def as_published(self, state: State) -> State:
        """Takes out the unseen devices that `starts` put in."""
        known = {pool.resource: pool for pool in self._kubelet.empty_pools}
        pools = (
            known[pool.resource]._replace(free=pool.free[: len(known[pool.resource].free)], siblings=pool.siblings)
            for pool in state.pools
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

    def run(
        self, states: Iterable[State], budget: Budget, *, answer_only: bool = False
    ) -> tuple[Iterable[State], list[Placement]]:
        """Admits the pod in each state, and returns the states left and the zones that each container gets.

        Raises RefusedError or UndecidedError. The states left are worked out lazily, as there can be too many.
        With `answer_only` they keep only what later containers depend on, which leaves far fewer to follow.
        """
        placements = []
        for position, demand in enumerate(self.demands):
            steps: Iterable[_Step] = self._admit_container(budget.distinct(states), position, budget)
            choices = {(self._span(state, demand) | memory_mask, state.hint.preferred) for state, memory_mask in steps}
            zones = zones_in(min(choices)[0]) if len(choices) == 1 else None
            aligned = all(preferred for _, preferred in choices)
            placements.append(Placement(demand.container.name, tuple(demand.amounts), zones, aligned))
            if answer_only:
                steps = self._cut_down(steps, position)
            states = self._grant(steps, position, budget)
        return states, placements

    def _admit_container(self, states: Sequence[State], position: int, budget: Budget) -> list[_Step]:
        """Aligns and checks one container in each state. Raises an error unless it passes in all of them."""
        demand, steps, refusals = self.demands[position], [], []
        cost = len(demand.amounts) * (2 + min(self._kubelet.zone_count, MAX_COMBINED_ZONES))
        for state in states:
            budget.spend(cost)
            try:
                hints = self._align(state, position)
            except RefusedError as refusal:
                hints = []
                refusals.append(refusal)
            for hint in hints:
                budget.spend(len(demand.amounts))
                aligned = State(state.pools, state.memory, hint)
                try:
                    steps.append((aligned, self._check(aligned, demand)))
                except RefusedError as refusal:
                    refusals.append(refusal)
        if not steps:
            raise _agreed(refusals)
        if refusals and not position:
            raise UndecidedError("it depends on the zones of unhealthy devices, or on what earlier pods are given")
        if refusals:
            name = demand.container.name
            raise UndecidedError(f"it depends on the CPUs or devices that are picked before container {name}")
        return steps

    def _require_an_end(self) -> None:
        kubelet = self._kubelet
        in_pools = {pool.resource: kubelet.zones_offered(pool).bit_count() for pool in kubelet.empty_pools}
        listed = max((in_pools.get(name, kubelet.zone_count) for name in self.whole), default=0)
        cause = f"it tries every set of the node's {listed} zones"
        if listed >= _ZONES_NEVER_LISTED and kubelet.version <= _LAST_SEEN_TO_HANG:
            raise RefusedError(None, f"the kubelet would never finish admitting it, because {cause}")
        if listed > _MOST_ZONES_LISTED_IN_TIME:
            raise UndecidedError(f"the kubelet may never finish admitting it, if {cause}")

    def _align(self, state: State, position: int) -> list[Hint]:
        rules = self._rules
        if rules.policy == "none" or (rules.pod_scope and position > 0):
            return [state.hint]
        demands = self.demands if rules.pod_scope else [self.demands[position]]
        amounts = self.whole if rules.pod_scope else demands[0].amounts
        needs: list[Need] = [
            PoolNeed(pool, amounts[pool.resource], self._kubelet.zones_offered(pool))
            for pool in state.pools
            if pool.resource in amounts
        ]
        memory = _memory_need(state, amounts)
        if memory and memory.satisfiable and not any(demand.container.fractional_bytes for demand in demands):
            needs.append(memory)
        who = "the pod" if rules.pod_scope else f"container {demands[0].container.name}"
        return align(rules.policy, needs, self._kubelet.zone_count, who, rules.layout)

    def _check(self, state: State, demand: Demand) -> Mask:
        """Goes through the managers in the kubelet's order, and returns the zones of the memory."""
        amounts, who = demand.amounts, f"container {demand.container.name}"
        for pool in state.pools:
            if pool.resource not in amounts:
                continue
            if (plugin := self._kubelet.plugins.get(pool.resource)) and not plugin.working:
                require_healthy_device(pool.resource, plugin, who, certain=bool(amounts[pool.resource]))
            if pool.resource == CPU and self._rules.full_cores:
                require_whole_cores(pool, amounts[CPU], self._kubelet.threads_per_core, who)
            pool.require(amounts[pool.resource], who)
        if not (memory := _memory_need(state, amounts)):
            return 0
        if demand.container.fractional_bytes:  # getRequestedResources in memorymanager/policy_static.go
            message = f"{who} asks for no whole number of bytes, which the memory manager refuses; write it in Mi"
            raise RefusedError(NOT_ALLOCATED, message)
        return memory.place(state.hint, who, self._kubelet.version)

    def _span(self, state: State, demand: Demand) -> Mask:
        mask = state.hint.mask or 0
        return self._rules.layout.whole_sockets(mask) if CPU in demand.amounts else mask

    def _cut_down(self, steps: Iterable[_Step], position: int) -> Iterator[_Step]:
        """Drops the pools that no later container asks for. Once a pod has its one hint, only their sums matter."""
        wanted = {name for demand in self.demands[position + 1 :] for name in demand.amounts}
        by_sums = self._rules.pod_scope and not self._rules.full_cores
        for state, memory_mask in steps:
            pools = (pool.without_zones() if by_sums else pool for pool in state.pools if pool.resource in wanted)
            yield state._replace(pools=tuple(pools)), memory_mask

    def _grant(self, steps: Iterable[_Step], position: int, budget: Budget) -> Iterator[State]:
        container, amounts = self.demands[position]
        for state, memory_mask in steps:
            memory = state.memory
            if memory and memory_mask:
                memory = memory.take(amounts, memory_mask, container.kind == "init")
            choices = (budget.distinct(self._take(pool, position, state.hint.mask)) for pool in state.pools)
            for left in product(*choices):
                yield State(left, memory, state.hint if self._rules.pod_scope else Hint())

    def _take(self, pool: Pool, position: int, mask: Mask | None) -> Iterator[Pool]:
        container, amounts = self.demands[position]
        amount, for_init = amounts.get(pool.resource), container.kind == "init"
        mask = mask if pool.zone_count > 1 else None
        if not amount:
            yield pool
        elif pool.resource != CPU:
            yield from pool.take_devices(amount, mask, for_init=for_init)
        else:
            cores_first = self._rules.packs_cpus and (self._kubelet.threads_per_core or 1) > 1
            within = mask and self._rules.layout.whole_sockets(mask)
            for taken in split_by_zone(pool, amount, within, self._packing):
                not_reused = self._cpus_not_reused(pool, position, taken) if any(pool.reusable) else 0
                yield from take_cpus(pool, taken, not_reused, for_init=for_init, cores_first=cores_first)

    def _cpus_not_reused(self, pool: Pool, position: int, taken: Counts) -> int:
        """Gives the most free CPUs that a container may get in one zone, in place of an init container's.

        Reusable CPUs have no priority. But takeByTopologyNUMAPacked in cpumanager/cpu_assignment.go goes through a
        zone's whole cores in one order, and through its single threads in another. So two requests differ only in the
        threads that make no whole core.
        """
        threads, sizes, any_number = self._kubelet.threads_per_core, self._cpu_sizes, sum(taken)
        if not self._rules.packs_cpus:
            return any_number
        if sum(bool(new or old) for new, old in zip(taken, pool.reusable, strict=True)) > 1:
            return self._packing.threads - 1 if self._packing else any_number
        if len(set(sizes)) == 1:
            return 0
        if threads is None or pool.zone_count < self._kubelet.zone_count:  # The policy `none` counts zones as one.
            return any_number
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


def _agreed(refusals: Sequence[RefusedError]) -> RefusedError:
    first = refusals[0]
    if all(refusal.reason == first.reason for refusal in refusals):
        return first
    return RefusedError(None, str(first), first.shortages)


def _memory_need(state: State, amounts: Amounts) -> MemoryNeed | None:
    sizes = {name: size for name, size in amounts.items() if is_memory(name)}
    return MemoryNeed(state.memory, sizes) if state.memory and sizes else None
