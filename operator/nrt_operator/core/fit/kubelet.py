"""The kubelet's admission, replayed container by container on a node's published figures.

Where the kubelet has a choice that the API doesn't show, every outcome is followed. There is an
answer only if they all agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE
from nrt_operator.core.cluster.nodes import ClusterNode
from nrt_operator.core.cluster.requests import Amounts, exclusive_requests, peak
from nrt_operator.core.cluster.topology import Topology, held
from nrt_operator.core.fit.alignment import Hint, Need, align
from nrt_operator.core.fit.masks import Mask, zones_in
from nrt_operator.core.fit.memory import Bank, Memory, MemoryNeed
from nrt_operator.core.fit.outcomes import PARTIAL_CORE, RefusedError, Shortage, UndecidedError
from nrt_operator.core.fit.pools import Pool, PoolNeed
from nrt_operator.core.values.names import CPU, MEMORY, is_device, is_memory
from nrt_operator.core.values.quantity import MILLI

MAX_OUTCOMES = 256

_FULL_CORES = "full-pcpus-only"
_ORDERLY_OPTIONS = {_FULL_CORES, "strict-cpu-reservation"}  # Those that don't change which CPUs are picked
_TRUE = ("1", "t", "true")


class Placement(NamedTuple):
    container: str
    resources: tuple[str, ...]  # Those that it gets for itself
    zones: tuple[int, ...] | None  # By position. None if the kubelet's choice can't be told.
    aligned: bool


class Admission(NamedTuple):
    placements: Sequence[Placement]
    copies: int  # How many such pods it admits one after the other, the first included
    copies_exact: bool  # False if it may admit more.


class _State(NamedTuple):
    pools: tuple[Pool, ...]
    memory: Memory | None
    hint: Hint = Hint()  # Of the container being admitted


def admit(pod: Pod, node: ClusterNode, topology: Topology | None, max_copies: int) -> Admission:
    """Raises RefusedError or UndecidedError. Node-wide requests are not looked at."""
    if not any(any(exclusive_requests(pod, each).values()) for each in pod.containers) and topology is None:
        return Admission([], max_copies, copies_exact=True)
    if topology is None:
        raise UndecidedError("the node has no NodeResourceTopology object")
    return _Kubelet(pod, node, topology).admit_copies(max_copies)


class _Kubelet:
    def __init__(self, pod: Pod, node: ClusterNode, topology: Topology) -> None:
        self.node, self.topology = node, topology
        config = topology.config
        self.policy = config.topology_policy if config else None
        self.pod_scope = bool(config and config.topology_scope == "pod")
        options = config.cpu_options if config else {}
        self.options = {name for name, value in options.items() if value.lower() in _TRUE}
        self.containers = [
            (each, wanted)
            for each in pod.containers
            if (wanted := {name: size for name, size in exclusive_requests(pod, each).items() if self._follows(name)})
        ]
        self.resources = sorted(
            {name for _, wanted in self.containers for name in wanted}, key=lambda name: name == CPU
        )
        self.cpu_sizes = {wanted[CPU] // MILLI for _, wanted in self.containers if CPU in wanted}

    def admit_copies(self, limit: int) -> Admission:
        if not self.containers:
            return Admission([], limit, copies_exact=True)
        self._require_known_rules()
        states, placements = self._admit_pod([self._initial_state()])
        if any(map(self._is_blurred, self.resources)):
            return Admission(placements, min(1, limit), copies_exact=limit <= 1)
        exact = True
        for copies in range(1, limit):
            try:
                states = _bounded(states)
                exact &= not any(bank.reusable for each in states if each.memory for bank in each.memory.banks)
                states, _ = self._admit_pod(map(_settled, states))
            except RefusedError:
                return Admission(placements, copies, exact)
            except UndecidedError:
                return Admission(placements, copies, copies_exact=False)
        return Admission(placements, limit, copies_exact=True)

    def _follows(self, resource: str) -> bool:
        """Without a policy a device's zone doesn't matter, and the node-wide count decides."""
        return self.topology.pins(resource) and not (self.policy == "none" and self._is_blurred(resource))

    def _is_blurred(self, resource: str) -> bool:
        """Some of its devices are in several zones, or in none, so the zones' counts don't add up."""
        return is_device(resource) and self.topology.total(resource).allocatable != self.node.allocatable.get(
            resource, 0
        )

    def _require_known_rules(self) -> None:
        if self.policy is None:
            raise UndecidedError("the object doesn't name the kubelet's topology policy")
        for name in self.resources:
            if name in (CPU, MEMORY) and not self.topology.lists(name):
                raise UndecidedError(f"the kubelet pins {name}, but the object leaves it out")
            askers = sum(name in wanted for _, wanted in self.containers)
            if self._is_blurred(name) and (askers > 1 or self.policy != SINGLE_NUMA_NODE):
                raise UndecidedError(f"some {name} devices are in several zones or in none")
        if self.cpu_sizes and "align-by-socket" in self.options and self.policy != "none":
            raise UndecidedError("the kubelet aligns by socket, and the object doesn't show sockets")

    def _initial_state(self) -> _State:
        zones = self.topology.zones
        pools, banks = [], []
        for name in self.resources:
            unit = MILLI if name == CPU else 1
            figures = zip(*(zone.figures(name) for zone in zones), strict=True)
            capacity, allocatable, free = (tuple(amount // unit for amount in each) for each in figures)
            if is_memory(name):
                banks.append(Bank(name, allocatable, free))
            elif self.policy == "none":
                pools.append(Pool(name, (sum(capacity),), (sum(free),), (0,)))
            else:
                pools.append(Pool(name, capacity, free, (0,) * len(zones)))
        bits = {zone.name: 1 << index for index, zone in enumerate(zones)}
        groups = tuple(
            sum(bits.get(name, 0) for name in set(zone.memory_group))
            or bits[zone.name] * any(held(each) for name, each in zone.resources.items() if is_memory(name))
            for zone in zones
        )
        memory = Memory(tuple(banks), groups, self.node.kubelet_version >= (1, 32)) if banks else None
        return _State(tuple(pools), memory)

    def _admit_pod(self, states: Iterable[_State]) -> tuple[Iterable[_State], list[Placement]]:
        """The states that it returns are worked out only when they are needed, as there can be too many."""
        placements = []
        for position, (container, wanted) in enumerate(self.containers):
            steps, refusals = [], []
            for state in _bounded(states):
                try:
                    state = self._align(state, position)
                    steps.append((state, self._check(state, wanted, f"container {container.name}")))
                except RefusedError as refusal:
                    refusals.append(refusal)
            if not steps:
                raise refusals[0]
            if refusals:
                raise UndecidedError(
                    f"it depends on the CPUs or devices that are picked before container {container.name}"
                )
            choices = {((state.hint.mask or 0) | memory_mask, state.hint.preferred) for state, memory_mask in steps}
            zones = zones_in(min(choices)[0]) if len(choices) == 1 else None
            placements.append(Placement(container.name, tuple(wanted), zones, all(each for _, each in choices)))
            states = self._grant(steps, wanted, container.kind == "init")
        return states, placements

    def _align(self, state: _State, position: int) -> _State:
        if self.policy in (None, "none") or (self.pod_scope and position > 0):
            return state
        container, wanted = self.containers[position]
        if self.pod_scope:
            wanted = peak((each.kind, amounts) for each, amounts in self.containers)
            # For a whole pod, the memory manager overlooks hugepages that no app container asks for.
            of_apps = {name for each, amounts in self.containers if each.kind == "app" for name in amounts}
            wanted = {name: amount for name, amount in wanted.items() if name in of_apps or not is_memory(name)}
        needs: list[Need] = [PoolNeed(pool, _units(pool, wanted)) for pool in state.pools if pool.resource in wanted]
        if (memory := _memory_need(state, wanted)) and memory.satisfiable:
            needs.append(memory)
        who = "the pod" if self.pod_scope else f"container {container.name}"
        return state._replace(hint=align(self.policy, needs, len(self.topology.zones), who))

    def _check(self, state: _State, wanted: Amounts, who: str) -> Mask:
        """Goes through the managers in the kubelet's order, and returns the zones of the memory."""
        for pool in state.pools:
            if pool.resource == CPU and CPU in wanted and _FULL_CORES in self.options:
                self._require_whole_cores(pool, _units(pool, wanted), who)
            pool.require(_units(pool, wanted), who)
        memory = _memory_need(state, wanted)
        return memory.place(state.hint, who) if memory else 0

    def _require_whole_cores(self, pool: Pool, cpus: int, who: str) -> None:
        threads = self.topology.threads_per_core
        if threads is None:
            raise UndecidedError(f"the kubelet has {_FULL_CORES}, and the object doesn't give the threads per core")
        if cpus % threads:
            message = f"{_FULL_CORES} grants whole cores of {threads} CPUs, and {who} asks for {cpus}"
            raise RefusedError(PARTIAL_CORE, message)
        # The kubelet counts neither what an init container has nor the other threads of a reserved CPU.
        free, total = sum(pool.free), self.topology.total(CPU)
        if cpus > free:
            shortage = Shortage(CPU, (), cpus * MILLI, (free - free % threads) * MILLI)
            raise RefusedError(PARTIAL_CORE, f"{_FULL_CORES} finds too few free whole cores for {who}", [shortage])
        if cpus - threads >= free - (total.capacity - total.allocatable) // MILLI * (threads - 1):
            raise UndecidedError("it needs the last free CPUs, which may share their cores with reserved ones")

    def _grant(self, steps: Sequence[tuple[_State, Mask]], wanted: Amounts, for_init: bool) -> Iterator[_State]:
        for state, memory_mask in steps:
            memory = state.memory.take(wanted, memory_mask, for_init) if state.memory and memory_mask else state.memory
            for pools in self._take(state.pools, wanted, state.hint.mask, for_init):
                yield _State(pools, memory, state.hint if self.pod_scope else Hint())

    def _take(
        self, pools: Sequence[Pool], wanted: Amounts, mask: Mask | None, for_init: bool
    ) -> Iterator[tuple[Pool, ...]]:
        if not pools:
            yield ()
            return
        reuse_first = self._reuses_cpus_first(mask)
        for first in pools[0].take(_units(pools[0], wanted), mask, reuse_first=reuse_first, for_init=for_init):
            for others in self._take(pools[1:], wanted, mask, for_init):
                yield first, *others

    def _reuses_cpus_first(self, mask: Mask | None) -> bool:
        """An init container's CPUs get no priority. But like requests pick alike, as do whole cores in one zone."""
        if not self.options <= _ORDERLY_OPTIONS:
            return False
        if mask is None:
            return len(self.cpu_sizes) == 1
        threads = self.topology.threads_per_core
        whole_cores = threads is not None and not any(size % threads for size in self.cpu_sizes)
        return mask.bit_count() == 1 and (whole_cores or len(self.cpu_sizes) == 1)


def _units(pool: Pool, wanted: Amounts) -> int:
    return wanted.get(pool.resource, 0) // (MILLI if pool.resource == CPU else 1)


def _memory_need(state: _State, wanted: Amounts) -> MemoryNeed | None:
    sizes = {name: size for name, size in wanted.items() if is_memory(name)}
    return MemoryNeed(state.memory, sizes) if state.memory and sizes else None


def _settled(state: _State) -> _State:
    return _State(tuple(pool.settled() for pool in state.pools), state.memory and state.memory.settled())


def _bounded(states: Iterable[_State]) -> list[_State]:
    found = list(islice(states, 16 * MAX_OUTCOMES))
    distinct = list(dict.fromkeys(found))
    if len(found) == 16 * MAX_OUTCOMES or len(distinct) > MAX_OUTCOMES:
        raise UndecidedError("an earlier container's CPUs or devices can be spread over the zones in too many ways")
    return distinct
