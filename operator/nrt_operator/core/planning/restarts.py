"""What a restart of the kubelet does to running pods.

The memory manager gives an init container's memory back once the pod runs. A restarted kubelet admits every pod again,
oldest first, and takes that memory anew beside what the pod still holds. If it has gone to others, the pod is killed.
"""

from collections.abc import Iterable, Iterator, Sequence

from nrt_operator.core.accounting.pods import Pod, exclusive_requests
from nrt_operator.core.admission.masks import mask_of, sum_in
from nrt_operator.core.admission.state import State
from nrt_operator.core.cluster.requests import Amounts, CountedPod, largest, total
from nrt_operator.core.topology.portions import Portion
from nrt_operator.core.values.grouping import group_by
from nrt_operator.core.values.names import CPU, is_memory


def has_init_memory(pod: Pod) -> bool:
    """Whether the pod has an init container whose memory a kubelet would pin."""
    return pod.pins_containers and any(part.kind == "init" for part in pod.containers)


def has_ample_memory(pods: Iterable[Pod], new: Amounts, states: Iterable[State]) -> bool:
    """Whether every zone has room for the `new` amounts beside all that the pods' init containers take again."""
    wanted = total([new, *(amounts for pod in pods for amounts in pod.init_requests)])
    return all(min(bank.free) >= wanted.get(bank.resource, 0) for state in states for bank in state.banks)


def killed_by_restart(oldest_first: Sequence[CountedPod], state: State, portions: Sequence[Portion]) -> Iterator[str]:
    """Names the pods whose init containers would not get their memory again."""
    banks, by_pod = {bank.resource: bank for bank in state.banks}, group_by(portions, lambda portion: portion.pod)
    for counted in oldest_first:
        if not has_init_memory(counted.pod):
            continue
        held = by_pod[counted.name]
        sizes = {name: size for name, size in _taken_again(counted.pod, held).items() if size > 0 and name in banks}
        masks = _places(counted.pod, held)
        if any(sum_in(mask, banks[name].free) < size for mask in masks for name, size in sizes.items()):
            yield counted.name
            continue
        for mask in masks:
            banks |= {name: banks[name].take(size, mask, for_init=False) for name, size in sizes.items()}


def _taken_again(pod: Pod, held: Sequence[Portion]) -> dict[str, int]:
    """Gives the largest init container's requests, less what the pod still holds for its init containers."""
    inits = largest(pod.init_requests)
    lasting = total(exclusive_requests(pod, part) for part in pod.containers if part.kind != "init")
    holds = total({portion.resource: portion.amount} for portion in held)
    return {
        name: size - max(0, holds.get(name, 0) - lasting.get(name, 0))
        for name, size in inits.items()
        if is_memory(name)
    }


def _places(pod: Pod, held: Sequence[Portion]) -> set[int]:
    """Gives the sets of zones that an init container may be tied to: those of the pod's memory, and of its CPUs."""
    masks = {mask_of(portion.zones) for portion in held if is_memory(portion.resource)}
    if any(part.kind == "init" and part.whole_cpus for part in pod.containers):
        cpus = mask_of({zone for portion in held if portion.resource == CPU for zone in portion.zones})
        if cpus and not any(cpus & mask for mask in masks):
            masks.add(cpus)
    return masks
