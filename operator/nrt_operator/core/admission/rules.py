"""The settings by which a kubelet admits pods. Where the object doesn't give one, each value is a possibility."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from nrt_operator.core.accounting.feature_gates import POD_LEVEL_MANAGERS
from nrt_operator.core.accounting.pods import Pod
from nrt_operator.core.accounting.snapshot import SINGLE_NUMA_NODE, KubeletConfig
from nrt_operator.core.admission.cpu_manager import FULL_CORES
from nrt_operator.core.admission.kubelet import Kubelet
from nrt_operator.core.admission.masks import Mask
from nrt_operator.core.admission.refusals import UndecidedError
from nrt_operator.core.admission.topology_manager import Layout
from nrt_operator.core.cluster.requests import Version
from nrt_operator.core.values.wording import some

_BY_SOCKET = "align-by-socket"
_CLOSEST = "prefer-closest-numa-nodes"
_STRATEGY = "numa-allocation-strategy"
_TOPOLOGY_OPTIONS = frozenset({_CLOSEST, _STRATEGY, "max-allowable-numa-nodes"})
_PACKING_OPTIONS = frozenset({FULL_CORES, "strict-cpu-reservation", _BY_SOCKET})  # They keep the order of CPUs.
_OFF = ("0", "f", "false", "none")
_POD_LEVEL_MANAGERS_FROM = (1, 36)


class Rules(NamedTuple):
    """One way in which the kubelet may be set up."""

    policy: str
    pod_scope: bool
    full_cores: bool
    pins_pod_level: bool  # The feature gate PodLevelResourceManagers
    layout: Layout
    packs_cpus: bool  # It is known to take CPUs in the default order.


_SETTING_OF = (
    ("pod_scope", "the topology manager's scope"),
    ("full_cores", FULL_CORES),
    ("pins_pod_level", "the feature gate PodLevelResourceManagers"),
    ("layout", "the kubelet's policy options"),
)


def may_pin_pod_level(pod: Pod, version: Version) -> bool:
    return pod.pod_level_resources and pod.guaranteed and version >= _POD_LEVEL_MANAGERS_FROM


def possible_rules(pod: Pod, kubelet: Kubelet) -> list[Rules]:
    """Lists the ways in which the kubelet may be set up, the likeliest first. Raises UndecidedError if it can't."""
    if kubelet.config is None:
        raise UndecidedError("the object doesn't name the kubelet's topology policy")
    config, withheld = kubelet.config, kubelet.options_withheld
    policy, cpu_options = config.topology_policy, _switched_on(config.cpu_options)
    scopes = [config.topology_scope == "pod"] if config.scope_known else [False, True]
    full_cores = [False, True] if withheld else [FULL_CORES in cpu_options]
    gate = config.feature_gates.get(POD_LEVEL_MANAGERS) if may_pin_pod_level(pod, kubelet.version) else False
    pod_level = [False, True] if gate is None else [gate]
    packs_cpus = not withheld and cpu_options <= _PACKING_OPTIONS
    return [
        Rules(policy, *choice, packs_cpus)
        for choice in product(scopes, full_cores, pod_level, _layouts(config, pod, kubelet))
    ]


def unknown_settings(one: Rules, other: Rules) -> str:
    return " and ".join(setting for name, setting in _SETTING_OF if getattr(one, name) != getattr(other, name))


def _layouts(config: KubeletConfig, pod: Pod, kubelet: Kubelet) -> Sequence[Layout]:
    policy, options = config.topology_policy, _switched_on(config.topology_options)
    if policy != "none" and (strange := sorted(options - _TOPOLOGY_OPTIONS)):
        raise UndecidedError(f"the topology manager has the option {some(strange)}, which this version doesn't know")
    any_tie = _STRATEGY in options
    if policy in ("none", SINGLE_NUMA_NODE):  # Neither distances nor sockets have an effect there.
        return [Layout(any_tie=any_tie)]
    distances: list[tuple[tuple[int, ...], ...]] = [] if _CLOSEST in options else [()]
    if _CLOSEST in options or not config.options_known:  # Older objects don't give the topology manager's options.
        distances.append(_distances(kubelet))
    by_socket = _BY_SOCKET in _switched_on(config.cpu_options) and not kubelet.options_withheld
    sockets: list[tuple[Mask, ...]] = [] if by_socket else [()]
    if by_socket or kubelet.options_withheld:
        pins_cpus = pod.guaranteed and kubelet.pins_cpus and any(part.whole_cpus for part in pod.containers)
        sockets.append(_sockets(kubelet, certain=by_socket) if pins_cpus else ())
    return list(dict.fromkeys(Layout(*choice, any_tie) for choice in product(distances, sockets)))


def _distances(kubelet: Kubelet) -> tuple[tuple[int, ...], ...]:
    """Gives the zones' distances, or none where they can't change the choice because all are equally far apart."""
    if kubelet.zone_count <= 2:
        return ()
    if any(None in costs for costs in kubelet.distances):
        raise UndecidedError(f"the kubelet may have {_CLOSEST}, and the object doesn't give the distances")
    table = tuple(tuple(cost or 0 for cost in costs) for costs in kubelet.distances)
    kinds = {(row == column, cost) for row, costs in enumerate(table) for column, cost in enumerate(costs)}
    return table if len(kinds) > 2 else ()


def _sockets(kubelet: Kubelet, *, certain: bool) -> tuple[Mask, ...]:
    """Gives each zone's socket, or none where each zone is a socket, because the option then changes nothing."""
    ids = kubelet.sockets
    if len(ids) > 1 and None in ids:
        aligns = "aligns" if certain else "may align"
        raise UndecidedError(f"the kubelet {aligns} by socket, and the object doesn't show each zone's socket")
    if len(set(ids)) == len(ids):
        return ()
    return tuple(sum(1 << zone for zone, other in enumerate(ids) if other == socket) for socket in ids)


def _switched_on(options: Mapping[str, str]) -> frozenset[str]:
    return frozenset(name for name, value in options.items() if value.lower() not in _OFF)
